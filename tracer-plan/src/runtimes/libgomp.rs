//! In GCC's OpenMP runtime, tasks and regions are plain calls through a pointer. They are
//! recognised by where the pointer comes from.

use super::evidence::{after, body, offset_in, only, some, unknown};
use crate::arch::{self, Binary, Body, Instruction, Machine, Placement, TrackedArgument};
use crate::expr::{Condition, Int};
use crate::refusal::Result;

const TASK_MAKERS: [&str; 3] = ["GOMP_task", "GOMP_taskloop", "GOMP_taskloop_ull"];

/// These two run queued tasks by themselves, and so show how one is called.
const TASK_WAITERS: [&str; 2] = ["GOMP_taskwait", "GOMP_taskgroup_end"];

/// The compiler sets this bit in this argument of `GOMP_task`, so both are part of the ABI.
const HAS_DEPENDENCIES: u64 = 8;
const FLAGS_ARGUMENT: u8 = 6;

pub fn sites(binary: &Binary, name: &str) -> Result<Vec<Placement>> {
    match name {
        "create" => creations(binary, false),
        "ready" => creations(binary, true),
        "queued_call" => queued_calls(binary),
        "immediate_call" => immediate_calls(binary),
        "return" => {
            let calls = [queued_calls(binary)?, immediate_calls(binary)?];
            Ok(after(calls.into_iter().flatten(), binary))
        }
        "region_call" => region_calls(binary),
        "region_return" => Ok(after(region_calls(binary)?, binary)),
        _ => unknown(name),
    }
}

/// Finds the calls of the form `task->function(task->data)`. Each comes with the offset of the
/// function's field, and reads the function and that field's address, which identifies the task.
fn calls_of_field(body: &Body<'_>) -> Vec<(i64, Placement)> {
    let recognise = |call| {
        let (_, machine) = body.lead_up(call);
        let function = machine.target(call)?;
        let (_, field) = function.as_load()?;
        offset_in(&machine.argument(0), field).filter(|distance| *distance == 8)?;
        let task = field
            .first_atom()
            .filter(|base| arch::is_general_register(base))?;
        let mut site = with_target(call)?;
        site.values.push(machine.recover(field)?);
        Some((field.offset_from(&task.clone().into())?, site))
    };
    body.indirect_calls().filter_map(recognise).collect()
}

fn function_offset(binary: &Binary) -> Result<i64> {
    let mut calls = Vec::new();
    for waiter in TASK_WAITERS {
        calls.extend(calls_of_field(&body(binary, waiter)?));
    }
    only(TASK_WAITERS[0], calls.iter().map(|(offset, _)| *offset))
}

/// Barriers and waits for dependencies run tasks too, and have no names, so all the code is
/// searched.
fn queued_calls(binary: &Binary) -> Result<Vec<Placement>> {
    let wanted = function_offset(binary)?;
    let starts = binary.unwind_index().starts_from(0);
    let bodies = starts.filter_map(|start| Body::decode(binary, start).ok());
    let calls = bodies.flat_map(|body| calls_of_field(&body));
    let sites = calls.filter_map(|(offset, site)| (offset == wanted).then_some(site));
    some(sites, "a queued task is called", binary)
}

/// A task that is not deferred runs inside the function that makes it.
fn immediate_calls(binary: &Binary) -> Result<Vec<Placement>> {
    let mut sites = Vec::new();
    for maker in TASK_MAKERS {
        let calls = calls_of_first_argument(&body(binary, maker)?);
        sites.extend(some(calls, "an undeferred task is called", binary)?);
    }
    Ok(sites)
}

/// Finds where a deferred task is given its data. One with dependencies is not ready there, and the
/// moment when it is cannot be seen.
fn creations(binary: &Binary, only_if_ready: bool) -> Result<Vec<Placement>> {
    let data_offset = function_offset(binary)?.cast_unsigned() + 8;
    let mut sites = Vec::new();
    for maker in TASK_MAKERS {
        let site = |store: Instruction| {
            let data = arch::stored_field(&store, data_offset)?;
            let flags = arch::argument_in_frame(binary, store.ip(), FLAGS_ARGUMENT)?;
            let mut site = Placement::at(store.ip(), [data - 8.into()]);
            site.condition = (only_if_ready && maker == "GOMP_task").then(|| Condition {
                value: flags.cast(Int::U32).and(HAS_DEPENDENCIES),
                wants_zero: true,
            });
            Some(site)
        };
        let code = body(binary, maker)?.instructions.into_iter();
        sites.extend(some(code.filter_map(site), "a task is made", binary)?);
    }
    Ok(sites)
}

/// The first thread of a team calls the region from `GOMP_parallel` or one of its kin, and the
/// others from the function that they were started with.
fn region_calls(binary: &Binary) -> Result<Vec<Placement>> {
    let mut starters = Vec::from_iter(binary.symbols().all());
    starters.retain(|symbol| symbol.linker_name.starts_with("GOMP_parallel"));
    starters.dedup_by_key(|symbol| symbol.address);
    let (mut of_first, mut of_others) = (Vec::new(), Vec::new());
    for starter in starters {
        let body = Body::decode(binary, starter.address)?;
        of_first.extend(calls_of_first_argument(&body));
    }
    for creation in binary.calls_of("pthread_create") {
        let (_, machine) = Body::decode(binary, creation.ip())?.lead_up(&creation);
        if let Some(start) = machine.argument(2).as_address() {
            let body = Body::decode(binary, start)?;
            of_others.extend(body.indirect_calls().filter_map(with_target));
        }
    }
    let mut sites = some(of_first, "a region is called", binary)?;
    sites.extend(some(of_others, "a team's threads call a region", binary)?);
    Ok(sites)
}

fn calls_of_first_argument(body: &Body<'_>) -> Vec<Placement> {
    let function = TrackedArgument::follow(body, 0);
    function.calls().filter_map(with_target).collect()
}

fn with_target(call: &Instruction) -> Option<Placement> {
    let function = Machine::mid_function().target(call)?;
    Some(Placement::at(call.ip(), [function]))
}
