//! GCC's OpenMP runtime. Tasks and regions are plain calls through a pointer, which are recognised
//! by where the pointer comes from.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::{FoundSite, Layout, after, entry, offset_in, only, some, unknown};
use crate::arch::x86_64::{self, ArgumentHomes, Body, Machine};
use crate::elf::Binary;
use crate::expr::{Condition, Expr, Int};

pub const LAYOUT: Layout = Layout {
    value: |_, name| unknown(name),
    sites,
};

const TASK_MAKERS: [&str; 3] = ["GOMP_task", "GOMP_taskloop", "GOMP_taskloop_ull"];

/// These two run queued tasks by themselves, and so show how one is called.
const TASK_WAITERS: [&str; 2] = ["GOMP_taskwait", "GOMP_taskgroup_end"];

/// In the flags of `GOMP_task`, its first argument on the stack: part of the ABI.
const HAS_DEPENDENCIES: u64 = 8;

fn sites(binary: &Binary, name: &str) -> Result<Vec<FoundSite>, String> {
    let task_calls = || Ok([queued_calls(binary)?, immediate_calls(binary)?]);
    match name {
        "create" => creations(binary, false),
        "ready" => creations(binary, true),
        "queued_call" => queued_calls(binary),
        "immediate_call" => immediate_calls(binary),
        "return" => task_calls().map(|it| after(it.into_iter().flatten().collect(), binary)),
        "region_call" => region_calls(binary),
        "region_return" => region_calls(binary).map(|it| after(it, binary)),
        _ => unknown(name),
    }
}

/// For a call of `task->function(task->data)`: the address of the function's field, which
/// identifies the task, and that field's offset.
fn queued_call(binary: &Binary, body: &Body, call: &Instruction) -> Option<(Expr, i64)> {
    let (_, mut machine) = body.lead_up(binary, call);
    let function = machine.operand(call, 0)?;
    let field = function.as_load()?.1;
    offset_in(&machine.resolve(&x86_64::argument(0)), field).filter(|it| *it == 8)?;
    let offset = (0..16).find_map(|slot| field.offset_from(&Expr::register(slot)))?;
    Some((x86_64::recover(&machine, field)?, offset))
}

fn function_offset(binary: &Binary) -> Result<i64, String> {
    let mut offsets = Vec::new();
    for waiter in TASK_WAITERS {
        let body = Body::decode(binary, entry(binary, waiter)?)?;
        offsets.extend(
            body.indirect_calls()
                .filter_map(|it| queued_call(binary, &body, it))
                .map(|(_, offset)| offset),
        );
    }
    only(TASK_WAITERS[0], offsets)
}

/// The function, and the task. Barriers and waits for dependencies run tasks too, and have no names.
fn queued_calls(binary: &Binary) -> Result<Vec<FoundSite>, String> {
    let offset = function_offset(binary)?;
    let mut sites = Vec::new();
    for body in binary
        .function_starts()
        .filter_map(|it| Body::decode(binary, it).ok())
    {
        for call in body.indirect_calls() {
            if let Some((task, _)) = queued_call(binary, &body, call).filter(|it| it.1 == offset) {
                sites.extend(
                    target(call).map(|function| FoundSite::new(call.ip(), [function, task])),
                );
            }
        }
    }
    some(sites, "a queued task is called", binary)
}

/// A task that is not deferred runs inside the function that makes it.
fn immediate_calls(binary: &Binary) -> Result<Vec<FoundSite>, String> {
    let mut sites = Vec::new();
    for maker in TASK_MAKERS {
        sites.extend(some(
            calls_of_first_argument(binary, entry(binary, maker)?)?,
            "an undeferred task is called",
            binary,
        )?);
    }
    Ok(sites)
}

/// Where a deferred task is given its data. One with dependencies is not ready there, and the
/// moment when it is cannot be seen.
fn creations(binary: &Binary, only_if_ready: bool) -> Result<Vec<FoundSite>, String> {
    let data_offset = function_offset(binary)?.cast_unsigned() + 8;
    let mut sites = Vec::new();
    for maker in TASK_MAKERS {
        let body = Body::decode(binary, entry(binary, maker)?)?;
        let site = |store: &Instruction| {
            let place = Machine::mid_function().place(store)?;
            let flags = binary.frame_base(store.ip())?.load(Int::U32);
            let when = Condition {
                value: flags.and(HAS_DEPENDENCIES),
                wants_zero: true,
            };
            let when = (only_if_ready && maker == TASK_MAKERS[0]).then_some(when);
            Some(FoundSite {
                when,
                ..FoundSite::new(store.ip(), [place.as_load()?.1.clone() - 8.into()])
            })
        };
        let is_data_store = |it: &&Instruction| {
            it.mnemonic() == Mnemonic::Mov
                && it.op0_kind() == OpKind::Memory
                && it.op1_register().is_gpr64()
                && it.memory_displacement64() == data_offset
                && !matches!(it.memory_base(), iced_x86::Register::RSP)
        };
        sites.extend(some(
            body.instructions
                .iter()
                .filter(is_data_store)
                .filter_map(site)
                .collect(),
            "a task is made",
            binary,
        )?);
    }
    Ok(sites)
}

/// The first thread of a team calls the region from `GOMP_parallel` or one of its kin, and the
/// others from the function that they were started with.
fn region_calls(binary: &Binary) -> Result<Vec<FoundSite>, String> {
    let starters = binary
        .symbols()
        .all()
        .iter()
        .filter(|it| it.linker_name.starts_with("GOMP_parallel"));
    let mut entries: Vec<_> = starters.map(|it| it.address).collect();
    entries.dedup();
    let mut sites = Vec::new();
    for entry in entries {
        sites.extend(calls_of_first_argument(binary, entry)?);
    }

    let mut of_others = Vec::new();
    for creation in binary.calls_of("pthread_create") {
        let (_, machine) = Body::decode(binary, creation.ip())?.lead_up(binary, &creation);
        if let Some(start) = machine.resolve(&x86_64::argument(2)).as_address() {
            of_others.extend(
                Body::decode(binary, start)?
                    .indirect_calls()
                    .filter_map(with_target),
            );
        }
    }
    sites = some(sites, "a region is called", binary)?;
    sites.extend(some(of_others, "a team's threads call a region", binary)?);
    Ok(sites)
}

fn calls_of_first_argument(binary: &Binary, entry: u64) -> Result<Vec<FoundSite>, String> {
    let body = Body::decode(binary, entry)?;
    Ok(ArgumentHomes::follow(binary, &body, 0)
        .calls()
        .filter_map(with_target)
        .collect())
}

fn with_target(call: &Instruction) -> Option<FoundSite> {
    Some(FoundSite::new(call.ip(), [target(call)?]))
}

fn target(call: &Instruction) -> Option<Expr> {
    Machine::mid_function().operand(call, 0)
}
