//! StarPU's layout, read from its accessor functions.

use iced_x86::{FlowControl, Instruction};

use super::{
    FoundSite, Layout, arg, entry, explore, field, is_field, offset_in, only, returned,
    returned_field, some, unknown,
};
use crate::arch::x86_64::{self, ArgumentHomes, Body, Machine};
use crate::elf::Binary;
use crate::expr::{Atom, Expr, Int};

pub const LAYOUT: Layout = Layout { value, sites };

/// How many instructions may lie between the two calls that mark a steal.
const STEAL_WINDOW: usize = 12;

fn value(binary: &Binary, name: &str) -> Result<Expr, String> {
    match name {
        // It returns the task's own name, else the model's symbol, else the codelet's name, which
        // lie behind one, three and two pointers.
        "task_name" => returned(binary, "starpu_task_get_name", 1),
        "codelet_name" => returned(binary, "starpu_task_get_name", 2),
        "model_symbol" => returned(binary, "starpu_task_get_name", 3),
        "codelet" => pointer_behind(&value(binary, "codelet_name")?),
        "job_task" => job_task(binary),
        "task_priority" => task_priority(binary),
        "tag_state" => tag_state(binary),
        // It lies just before the state, after a lock whose size varies.
        "tag_id" => Ok(field(
            arg(0),
            offset_in(&tag_state(binary)?, &arg(0)).unwrap_or(0) - 8,
            Int::U64,
        )),

        "worker_id" => worker_id(binary),
        "worker_count" => returned(binary, "starpu_worker_get_count", 1),
        "worker_kind" => returned(binary, "starpu_worker_get_type", 1),
        "worker_device" => returned(binary, "starpu_worker_get_devid", 1),
        "worker_node" => returned(binary, "starpu_worker_get_memory_node", 1),
        "worker_cpu" => returned(binary, "starpu_worker_get_bindid", 1),

        "node_count" => returned_field(binary, "starpu_memory_nodes_get_count"),
        "node_kind" => returned_field(binary, "starpu_node_get_kind"),
        "node_device" => node_device(binary),

        "context_count" => context_count(binary),
        "context_policy" => returned(binary, "starpu_sched_ctx_get_sched_policy", 1),
        "policy_name" => policy_name(binary),
        // The numbers of the kinds of worker and of node changed with these counters.
        "version" => Ok(entry(binary, "starpu_perf_counter_nb")
            .map_or(13, |_| 14)
            .into()),
        _ => unknown(name),
    }
}

fn sites(binary: &Binary, name: &str) -> Result<Vec<FoundSite>, String> {
    match name {
        "steal" => steal_sites(binary),
        "copy" => copy_sites(binary),
        "dependency" => dependency_sites(binary),
        _ => unknown(name),
    }
}

/// `p`, given `*(p + offset)`.
fn pointer_behind(field: &Expr) -> Result<Expr, String> {
    let mut pointers = Vec::new();
    if let Some((_, address)) = field.as_load() {
        address.visit(&mut |atom| pointers.push(Expr::from(atom.clone())));
    }
    pointers
        .into_iter()
        .next()
        .ok_or_else(|| "a field is not behind a pointer".to_owned())
}

/// The job's field through which the function that starts it reaches the codelet.
fn job_task(binary: &Binary) -> Result<Expr, String> {
    const FUNCTION: &str = "_starpu_driver_start_job";
    let (codelet, loads) = (value(binary, "codelet")?, explore(binary, FUNCTION)?.loads);
    let leads_to_codelet = |task: &&Expr| {
        loads.contains(&codelet.replace(|it| (*it == Atom::Arg(0)).then(|| (*task).clone())))
    };
    let offset = only(
        FUNCTION,
        loads
            .iter()
            .filter(leads_to_codelet)
            .filter_map(|it| offset_in(it, &arg(1))),
    )?;
    Ok(field(arg(0), offset, Int::U64))
}

/// Two functions pass it on to another, and each version has at least one of them in plain form.
fn task_priority(binary: &Binary) -> Result<Expr, String> {
    let passed_on = |function, task, callee: &str, position: usize| {
        let calls = explore(binary, function)?
            .calls
            .into_iter()
            .filter(|(name, _)| name == callee);
        only(
            function,
            calls.filter_map(|(_, args)| offset_in(&args[position], &arg(task))),
        )
    };
    let offset = passed_on(
        "starpu_task_prio_list_push_back",
        1,
        "starpu_task_prio_list_add",
        1,
    )
    .or_else(|_| {
        passed_on(
            "starpu_prefetch_task_input_on_node",
            0,
            "starpu_prefetch_task_input_on_node_prio",
            2,
        )
    })?;
    Ok(field(arg(0), offset, Int::I32))
}

fn tag_state(binary: &Binary) -> Result<Expr, String> {
    const FUNCTION: &str = "_starpu_notify_tag_dependencies";
    const DONE: u64 = 4;
    let stores = explore(binary, FUNCTION)?.stores.into_iter();
    only(
        FUNCTION,
        stores
            .filter(|(place, value)| *value == DONE.into() && offset_in(place, &arg(0)).is_some())
            .map(|(place, _)| place),
    )
}

/// The accessor gets its worker from `pthread_getspecific`, where a probe gets an argument.
fn worker_id(binary: &Binary) -> Result<Expr, String> {
    const FUNCTION: &str = "starpu_worker_get_id";
    let of_argument = |value: &Expr| {
        value.replace(|it| matches!(it, Atom::Opaque(_)).then(|| Atom::Arg(0).into()))
    };
    let returns = explore(binary, FUNCTION)?.returns;
    let fields = returns
        .iter()
        .filter(|it| it.is_opaque())
        .map(of_argument)
        .filter(is_field);
    only(FUNCTION, fields.map(|it| it.cast(Int::I32)))
}

/// A node's name is made from two arrays: that of its kind, and the one sought.
fn node_device(binary: &Binary) -> Result<Expr, String> {
    const FUNCTION: &str = "starpu_memory_node_get_name";
    let kind = value(binary, "node_kind")?;
    let is_other_array = |load: &Expr| match (load.as_load(), kind.as_load()) {
        (Some((_, it)), Some((_, kind))) => it.offset_from(kind).is_some_and(|offset| offset != 0),
        _ => false,
    };
    only(
        FUNCTION,
        explore(binary, FUNCTION)?
            .loads
            .into_iter()
            .filter(is_other_array),
    )
}

/// The accessor asserts its bound. Where assertions are compiled out, only the first is certain.
fn context_count(binary: &Binary) -> Result<Expr, String> {
    let id = arg(0).cast(Int::U32);
    let bounds = explore(binary, "starpu_sched_ctx_get_sched_policy")?.bounds;
    let limit = bounds
        .into_iter()
        .find_map(|(value, limit)| (value == id).then_some(limit));
    Ok(limit.unwrap_or(1).into())
}

/// No accessor returns it, but the policy that every version exports points to its known name.
fn policy_name(binary: &Binary) -> Result<Expr, String> {
    const POLICY: &str = "_starpu_sched_dmda_policy";
    let is_name = |at: &u64| {
        binary
            .pointer_at(*at)
            .and_then(|it| binary.constant_string(it))
            == Some(b"dmda")
    };
    let offsets = binary.symbols().named(POLICY).flat_map(|policy| {
        let fields = policy.range().step_by(8).take(1024);
        fields.filter(is_name).map(|at| at - policy.address)
    });
    Ok((arg(0) + only(POLICY, offsets)?.into()).load(Int::U64))
}

/// Only on a steal does `ws` or `lws` call `starpu_sched_task_break(task)` and then
/// `starpu_sched_ctx_list_task_counters_decrement(context, victim)`. Other schedulers make either
/// call for other reasons, so the probe goes on this one call rather than on a function.
fn steal_sites(binary: &Binary) -> Result<Vec<FoundSite>, String> {
    let decrements = binary.calls_of("starpu_sched_ctx_list_task_counters_decrement");
    let mut sites = Vec::new();
    for first in binary.calls_of("starpu_sched_task_break") {
        let mut machine = Machine::mid_function();
        machine.skip_call();
        for next in binary.instructions(first.next_ip()).take(STEAL_WINDOW) {
            if first.is_call_near() && decrements.iter().any(|it| it.ip() == next.ip()) {
                let victim = machine.resolve(&x86_64::argument(1));
                sites.push(FoundSite::new(first.ip(), [x86_64::argument(0), victim]));
            }
            if next.flow_control() != FlowControl::Next {
                break;
            }
            machine.step(&next);
        }
    }
    some(sites, "a worker steals", binary)
}

/// The calls that feed the bus statistics, with the source, the destination and the size; then,
/// where it is known, the replicate that is being filled. The function has no cheap instruction,
/// but it is internal, so the library's own calls are all that there are.
fn copy_sites(binary: &Binary) -> Result<Vec<FoundSite>, String> {
    let mut calls = binary.calls_of("_starpu_bus_update_profiling_info");
    if calls.is_empty() {
        let sources = binary.branches().sources(hidden_bus_update(binary)?);
        calls.extend(sources.filter_map(|it| binary.instruction_at(it)));
    }
    let site = |call: &Instruction| {
        let copier = entry(binary, "_starpu_driver_copy_data_1_to_1")
            .and_then(|it| Body::decode(binary, it));
        let replicate = copier
            .ok()
            .and_then(|body| ArgumentHomes::follow(binary, &body, 2).read_at(call));
        FoundSite::new(
            call.ip(),
            Vec::from_iter((0..3).map(x86_64::argument).chain(replicate)),
        )
    };
    some(calls.iter().map(site).collect(), "data is copied", binary)
}

/// Of the functions that use the table which the public accessor reads, the one that adds its
/// third argument there.
fn hidden_bus_update(binary: &Binary) -> Result<u64, String> {
    const READER: &str = "starpu_bus_get_profiling_info";
    let reader = Body::decode(binary, entry(binary, READER)?)?;
    let tables = reader
        .instructions
        .iter()
        .filter(|it| it.is_ip_rel_memory_operand())
        .map(Instruction::ip_rel_memory_address);
    let users = tables
        .flat_map(|it| binary.branches().takers(it))
        .filter_map(|it| Some(binary.function_range(it)?.start));
    let adds_size = |entry: &u64| {
        binary
            .accessor(*entry)
            .stores
            .into_iter()
            .any(|(place, value)| value == place + arg(2))
    };
    only(READER, users.filter(adds_size))
}

/// Each edge between two jobs, the successor first; then whether the application declared it.
fn dependency_sites(binary: &Binary) -> Result<Vec<FoundSite>, String> {
    let edges = binary.calls_of("_starpu_bound_task_dep");
    let mut body = Body::decode(binary, entry(binary, "_starpu_task_declare_deps_array")?)?;
    // The compiler may have split off all but the first test, and jump there with the arguments.
    let homes = ArgumentHomes::follow(binary, &body, 3);
    let keeps_argument =
        |it: &&Instruction| !it.is_call_near() && homes.read_at(it) == Some(x86_64::argument(3));
    let jumps = body
        .instructions
        .iter()
        .filter(keeps_argument)
        .map(Instruction::near_branch_target);
    let has_edge = |part: &Body| edges.iter().any(|it| part.range.contains(&it.ip()));
    let rest = jumps
        .filter_map(|it| {
            Body::decode(binary, it)
                .ok()
                .filter(|part| part.range.start == it)
        })
        .find(has_edge);
    body = rest.unwrap_or(body);
    let is_declared = ArgumentHomes::follow(binary, &body, 3);
    let site = |call: Instruction| {
        Some(FoundSite::new(
            call.ip(),
            [
                x86_64::argument(0),
                x86_64::argument(1),
                is_declared.read_at(&call)?,
            ],
        ))
    };
    let sites = edges.into_iter().filter_map(site);
    some(sites.collect(), "a dependency is declared", binary)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::library;

    #[test]
    fn offsets_come_from_the_code_whatever_they_are() {
        let binary = library(&[
            (
                "starpu_task_get_name",
                "mov rax, [rdi+40]; test rax, rax; jz 1f; ret; 1: mov rdi, [rdi+72]; jmp model_name@plt",
            ),
            (
                // As an unoptimised build has it, by way of the stack.
                "model_name",
                "push rbp; mov rbp, rsp; mov [rbp-8], rdi; mov rax, [rbp-8]; mov rax, [rax+1000]; \
                 test rax, rax; jz 2f; mov rax, [rax+56]; jmp 3f; \
                 2: mov rax, [rbp-8]; mov rax, [rax+2000]; 3: leave; ret",
            ),
            (
                "starpu_worker_get_id",
                "call pthread_getspecific@plt; mov eax, [rax+116]; ret",
            ),
        ]);
        let codelet = || field(arg(0), 72, Int::U64);
        for (name, expected) in [
            ("task_name", field(arg(0), 40, Int::U64)),
            ("codelet", codelet()),
            ("codelet_name", field(codelet(), 2000, Int::U64)),
            (
                "model_symbol",
                field(field(codelet(), 1000, Int::U64), 56, Int::U64),
            ),
            ("worker_id", field(arg(0), 116, Int::I32)),
        ] {
            assert_eq!(value(&binary, name), Ok(expected), "{name}");
        }
    }

    #[test]
    fn an_unclear_layout_is_not_guessed() {
        let two_fields = "test esi, esi; jz 1f; mov eax, [rdi+4]; ret; 1: mov eax, [rdi+8]; ret";
        let binary = library(&[("starpu_worker_get_type", two_fields)]);
        assert!(
            value(&binary, "worker_kind")
                .unwrap_err()
                .contains("does not show the layout")
        );
        assert!(
            value(&binary, "worker_node")
                .unwrap_err()
                .contains("has no function")
        );
        assert!(sites(&binary, "steal").is_err());
    }
}
