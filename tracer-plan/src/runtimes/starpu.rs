//! StarPU exports an accessor for most fields, and those show its layout. Steals, copies and
//! dependencies are recognised by the calls that the library makes to itself.

use super::evidence::{arg, body, entry, explore, is_field, learn, offset_in, only, returned};
use super::evidence::{some, unknown};
use crate::arch::{self, Accessor, Binary, Body, Instruction, Machine, Placement, TrackedArgument};
use crate::expr::{Atom, Expr, Int};
use crate::refusal::Result;

/// How many instructions may lie between the two calls that mark a steal.
const STEAL_WINDOW: usize = 12;

pub fn value(binary: &Binary, name: &str) -> Result<Expr> {
    match name {
        // It returns the task's own name, else the model's symbol, else the codelet's name, which
        // lie behind one, three and two pointers.
        "task_name" => returned(binary, "starpu_task_get_name", Some(1)),
        "codelet_name" => returned(binary, "starpu_task_get_name", Some(2)),
        "model_symbol" => returned(binary, "starpu_task_get_name", Some(3)),
        "codelet" => pointer_behind(&value(binary, "codelet_name")?),
        "job_task" => job_task(binary),
        "task_priority" => task_priority(binary),
        "tag_state" => tag_state(binary).map(|(_, state)| state),
        // It lies just before the state, after a lock whose size varies.
        "tag_id" => Ok(arg(0).field(tag_state(binary)?.0 - 8, Int::U64)),

        "worker_id" => worker_id(binary),
        "worker_count" => returned(binary, "starpu_worker_get_count", Some(1)),
        "worker_kind" => returned(binary, "starpu_worker_get_type", Some(1)),
        "worker_device" => returned(binary, "starpu_worker_get_devid", Some(1)),
        "worker_node" => returned(binary, "starpu_worker_get_memory_node", Some(1)),
        "worker_cpu" => returned(binary, "starpu_worker_get_bindid", Some(1)),

        "node_count" => returned(binary, "starpu_memory_nodes_get_count", None),
        "node_kind" => returned(binary, "starpu_node_get_kind", None),
        "node_device" => node_device(binary),

        "context_count" => context_count(binary),
        "context_policy" => returned(binary, "starpu_sched_ctx_get_sched_policy", Some(1)),
        "policy_name" => policy_name(binary),
        // The numbers of the kinds of worker and of node changed with these counters.
        "version" if entry(binary, "starpu_perf_counter_nb").is_ok() => Ok(14.into()),
        "version" => Ok(13.into()),
        _ => unknown(name),
    }
}

pub fn sites(binary: &Binary, name: &str) -> Result<Vec<Placement>> {
    match name {
        "steal" => steal_sites(binary),
        "copy" => copy_sites(binary),
        "dependency" => dependency_sites(binary),
        _ => unknown(name),
    }
}

/// Finds `p` in `*(p + offset)`.
fn pointer_behind(field: &Expr) -> Result<Expr> {
    let pointer = field.as_load().and_then(|(_, at)| at.first_atom().cloned());
    Ok(pointer.ok_or("a field is not behind a pointer")?.into())
}

/// The job's field through which the function that starts it reaches the codelet.
fn job_task(binary: &Binary) -> Result<Expr> {
    const FUNCTION: &str = "_starpu_driver_start_job";
    let (codelet, loads) = (value(binary, "codelet")?, explore(binary, FUNCTION)?.loads);
    let leads_to_codelet = |task: &&Expr| loads.contains(&codelet.substitute(&Atom::Arg(0), task));
    let tasks = loads.iter().filter(leads_to_codelet);
    let offset = only(FUNCTION, tasks.filter_map(|task| offset_in(task, &arg(1))))?;
    Ok(arg(0).field(offset, Int::U64))
}

/// Two functions pass it on to another, and each version has at least one of them in plain form.
fn task_priority(binary: &Binary) -> Result<Expr> {
    const PUSH: &str = "starpu_task_prio_list_push_back";
    const PREFETCH: &str = "starpu_prefetch_task_input_on_node";
    let passed_on = |function, task, callee: &str, position| {
        let passed = |code: Accessor| code.passed_to(callee, position);
        let in_task = |priority| offset_in(&priority, &arg(task));
        learn(binary, function, passed, in_task)
    };
    let offset = passed_on(PUSH, 1, "starpu_task_prio_list_add", 1)
        .or_else(|_| passed_on(PREFETCH, 0, "starpu_prefetch_task_input_on_node_prio", 2))?;
    Ok(arg(0).field(offset, Int::I32))
}

/// The offset of the field that marks a tag as done, and the field.
fn tag_state(binary: &Binary) -> Result<(i64, Expr)> {
    const FUNCTION: &str = "_starpu_notify_tag_dependencies";
    const DONE: u64 = 4;
    let marks_done = |(field, value): (Expr, Expr)| {
        (value == DONE.into()).then_some((offset_in(&field, &arg(0))?, field))
    };
    learn(binary, FUNCTION, |code| code.stores, marks_done)
}

/// The accessor gets its worker from `pthread_getspecific`, where a probe gets an argument.
fn worker_id(binary: &Binary) -> Result<Expr> {
    let in_worker = |id: Expr| {
        let field = id.replace(|atom| matches!(atom, Atom::Opaque(_)).then(|| arg(0)));
        (id.is_opaque() && is_field(&field)).then(|| field.cast(Int::I32))
    };
    learn(
        binary,
        "starpu_worker_get_id",
        |code| code.returns,
        in_worker,
    )
}

/// A node's name is made from two arrays: that of its kind, and the one sought.
fn node_device(binary: &Binary) -> Result<Expr> {
    const FUNCTION: &str = "starpu_memory_node_get_name";
    let kind = value(binary, "node_kind")?;
    let in_other_array = |load| (offset_in(&load, kind.as_load()?.1)? != 0).then_some(load);
    learn(binary, FUNCTION, |code| code.loads, in_other_array)
}

/// The accessor asserts its bound. Where assertions are compiled out, only the first is certain.
fn context_count(binary: &Binary) -> Result<Expr> {
    let id = arg(0).cast(Int::U32);
    let bounds = explore(binary, "starpu_sched_ctx_get_sched_policy")?.bounds;
    let bound = bounds.into_iter().find(|(value, _)| *value == id);
    Ok(bound.map_or(1, |(_, limit)| limit).into())
}

/// No accessor returns it, but the policy that every version exports points to its known name.
fn policy_name(binary: &Binary) -> Result<Expr> {
    const POLICY: &str = "_starpu_sched_dmda_policy";
    let text_behind = |field| binary.constant_string(binary.pointer_at(field)?);
    let offsets = binary.symbols().named(POLICY).flat_map(|policy| {
        let fields = policy.range().step_by(8).take(1024);
        let names = fields.filter(|field| text_behind(*field) == Some(b"dmda"));
        names.map(|field| field - policy.address)
    });
    Ok((arg(0) + only(POLICY, offsets)?.into()).load(Int::U64))
}

/// Only on a steal does `ws` or `lws` call `starpu_sched_task_break(task)` and then
/// `starpu_sched_ctx_list_task_counters_decrement(context, victim)`. Other schedulers make either
/// call for other reasons, so the probe goes on this one call rather than on a function.
fn steal_sites(binary: &Binary) -> Result<Vec<Placement>> {
    let decrements = binary.calls_of("starpu_sched_ctx_list_task_counters_decrement");
    let site = |first: Instruction| {
        let mut machine = Machine::mid_function();
        machine.skip_call();
        let second = machine.run_to_branch(binary, first.next_ip(), STEAL_WINDOW)?;
        let is_steal =
            arch::is_direct_call(&first) && decrements.iter().any(|call| call.ip() == second.ip());
        is_steal.then(|| Placement::at(first.ip(), [arch::argument(0), machine.argument(1)]))
    };
    let breaks = binary.calls_of("starpu_sched_task_break").into_iter();
    some(breaks.filter_map(site), "a worker steals", binary)
}

/// Finds the calls that feed the bus statistics, with the source, the destination and the size;
/// then, where it is known, the replicate that is being filled. The function has no cheap
/// instruction, but it is internal, so the library's own calls are all that there are.
fn copy_sites(binary: &Binary) -> Result<Vec<Placement>> {
    let mut calls = binary.calls_of("_starpu_bus_update_profiling_info");
    if calls.is_empty() {
        calls.extend(binary.branches_to(hidden_bus_update(binary)?));
    }
    let copier = body(binary, "_starpu_driver_copy_data_1_to_1").ok();
    let replicate = copier.as_ref().map(|body| TrackedArgument::follow(body, 2));
    let site = |call: &Instruction| {
        let mut site = Placement::at(call.ip(), [0, 1, 2].map(arch::argument));
        (site.values).extend(replicate.iter().filter_map(|arg| arg.read_at(call)));
        site
    };
    some(calls.iter().map(site), "data is copied", binary)
}

/// Of the functions that use the table which the public accessor reads, this is the one that adds
/// its third argument there.
fn hidden_bus_update(binary: &Binary) -> Result<u64> {
    const READER: &str = "starpu_bus_get_profiling_info";
    let reader = body(binary, READER)?;
    let tables = reader.instructions.iter().filter_map(arch::global_operand);
    let takers = tables.flat_map(|table| binary.branches().takers(table));
    let users = takers.filter_map(|taker| Some(binary.function_range(taker)?.start));
    let adds_size = |user: &u64| {
        let mut stores = binary.accessor(*user).stores.into_iter();
        stores.any(|(field, value)| value == field + arg(2))
    };
    only(READER, users.filter(adds_size))
}

/// Finds each edge between two jobs, the successor first; then whether the application declared it.
fn dependency_sites(binary: &Binary) -> Result<Vec<Placement>> {
    let edges = binary.calls_of("_starpu_bound_task_dep");
    let head = body(binary, "_starpu_task_declare_deps_array")?;
    // The compiler may have split off all but the first test, and jump there with the arguments.
    let in_head = TrackedArgument::follow(&head, 3);
    let tail = head.instructions.iter().find_map(|jump| {
        let keeps_argument = in_head.read_at(jump) == Some(arch::argument(3));
        let target = arch::jump_target(jump).filter(|_| keeps_argument)?;
        let tail = Body::decode(binary, target).ok()?;
        let has_edge = edges.iter().any(|edge| tail.range.contains(&edge.ip()));
        (tail.range.start == target && has_edge).then_some(tail)
    });
    let is_declared = TrackedArgument::follow(tail.as_ref().unwrap_or(&head), 3);
    let sites = edges.iter().filter_map(|call| {
        let [after, before] = [0, 1].map(arch::argument);
        let args = [after, before, is_declared.read_at(call)?];
        Some(Placement::at(call.ip(), args))
    });
    some(sites, "a dependency is declared", binary)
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
        let codelet = || arg(0).field(72, Int::U64);
        for (name, expected) in [
            ("task_name", arg(0).field(40, Int::U64)),
            ("codelet", codelet()),
            ("codelet_name", codelet().field(2000, Int::U64)),
            (
                "model_symbol",
                codelet().field(1000, Int::U64).field(56, Int::U64),
            ),
            ("worker_id", arg(0).field(116, Int::I32)),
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
                .to_string()
                .contains("does not show the layout")
        );
        assert!(
            value(&binary, "worker_node")
                .unwrap_err()
                .to_string()
                .contains("has no function")
        );
        assert!(sites(&binary, "steal").is_err());
    }
}
