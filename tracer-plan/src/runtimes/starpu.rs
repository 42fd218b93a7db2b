//! StarPU exports an accessor for most fields, and those show its layout. Steals, copies and
//! dependencies are recognised by the calls that the library makes to itself.

use super::evidence::{arg, body, entry, explore, field_of_result, learn, offset_in, only};
use super::evidence::{pointer_behind, returned, some, unknown};
use crate::arch::{self, Accessor, Binary, Body, BranchTarget, Instruction};
use crate::arch::{Machine, Placement, TrackedArgument};
use crate::expr::{Atom, Expr, Int};
use crate::refusal::Result;

/// How many instructions may lie between the two calls that mark a steal.
const STEAL_WINDOW: usize = 12;

/// Every access to data that may imply a dependency passes through this function.
const ACCESS: &str = "_starpu_detect_implicit_data_deps_with_handle";

/// Where a codelet lists its functions for a CPU. No option of a build changes what lies before.
const CPU_FUNCTIONS: i64 = 48;

pub fn value(binary: &Binary, name: &str) -> Result<Expr> {
    match name {
        // It returns the task's own name, else the model's symbol, else the codelet's name, which
        // lie behind one, three and two pointers.
        "task_name" => returned(binary, "starpu_task_get_name", Some(1)),
        "codelet_name" => returned(binary, "starpu_task_get_name", Some(2)),
        "model_symbol" => returned(binary, "starpu_task_get_name", Some(3)),
        "codelet" => pointer_behind(&value(binary, "codelet_name")?),
        "codelet_function" => Ok(value(binary, "codelet")?.field(CPU_FUNCTIONS, Int::U64)),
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
        "push" => push_sites(binary),
        "steal" => steal_sites(binary),
        "copy" => copy_sites(binary),
        "dependency" => dependency_sites(binary),
        "access" => access_site(binary).map(|site| vec![site]),
        "discard" => Ok(discard_sites(binary)),
        _ => unknown(name),
    }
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

/// Two functions pass it on to another, and a shared library has at least one of them in plain
/// form. A static one inlines both, but has a queue that reads no other integer of a task.
fn task_priority(binary: &Binary) -> Result<Expr> {
    const PUSH: &str = "starpu_task_prio_list_push_back";
    const PREFETCH: &str = "starpu_prefetch_task_input_on_node";
    const QUEUE: &str = "starpu_st_prio_deque_push_back_task";
    let integer = |load: Expr| offset_in(&load, &arg(1)).filter(|_| is_int(&load));
    let passed_on = |function, task, callee: &str, position| {
        let passed = |code: Accessor| code.passed_to(callee, position);
        let in_task = |priority| offset_in(&priority, &arg(task));
        learn(binary, function, passed, in_task)
    };
    let offset = passed_on(PUSH, 1, "starpu_task_prio_list_add", 1)
        .or_else(|_| passed_on(PREFETCH, 0, "starpu_prefetch_task_input_on_node_prio", 2))
        .or_else(|_| learn(binary, QUEUE, |code| code.loads, integer))?;
    Ok(arg(0).field(offset, Int::I32))
}

fn is_int(load: &Expr) -> bool {
    load.as_load().is_some_and(|(int, _)| int.bytes == 4)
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
    let in_worker = |id: Expr| Some(field_of_result(&id)?.cast(Int::I32));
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

/// Finds where a task is handed to its scheduler, by the calls that stamp that time on it.
///
/// The public `starpu_push_task_end` will not do, since some schedulers call it only as the task
/// leaves their queue. But it calls a function that stamps `push_end_time`, whose twin stamps
/// `push_start_time`: the `timespec` just before that in a public struct.
fn push_sites(binary: &Binary) -> Result<Vec<Placement>> {
    const END: &str = "starpu_push_task_end";
    const TIMESPEC_BYTES: i64 = 16;
    let clock_calls = binary.calls_of("_starpu_clock_gettime");
    let stamps = Vec::from_iter(clock_calls.iter().filter_map(|call| stamp(binary, call)));
    let end = body(binary, END)?;
    let is_called = |stamp: &&Stamp| {
        let function = Some(BranchTarget::Address(stamp.function));
        (end.instructions.iter()).any(|call| arch::target(binary, call) == function)
    };
    let last = only(END, stamps.iter().filter(is_called))?;
    let is_twin = |stamp: &&Stamp| {
        (stamp.length, stamp.info, stamp.time + TIMESPEC_BYTES)
            == (last.length, last.info, last.time)
    };
    let first = only(END, stamps.iter().filter(is_twin))?;
    let calls = binary.branches_to(first.function);
    let sites = calls.map(|call| Placement::at(call.ip(), [arch::argument(0)]));
    some(sites, "a task is pushed", binary)
}

/// A function that reads the clock into a task's profiling information.
#[derive(PartialEq)]
struct Stamp {
    function: u64,
    /// The number of its instructions.
    length: usize,
    /// The offset of the information in the task, and that of the time in the information.
    info: i64,
    time: i64,
}

fn stamp(binary: &Binary, clock_call: &Instruction) -> Option<Stamp> {
    let body = Body::decode(binary, clock_call.ip()).ok()?;
    let time = body.lead_up(clock_call).1.argument(0);
    let info = Expr::from(time.first_atom()?.clone());
    Some(Stamp {
        function: body.range.start,
        length: body.instructions.len(),
        info: offset_in(&info, &pointer_behind(&info).ok()?)?,
        time: time.offset_from(&info)?,
    })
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

/// Gives the task that waits, the one that later accesses wait for, the handle, the mode, and
/// whether the application wants consistency. StarPU 1.4 has one more argument after the first, so
/// the rest are counted from the handle, which is the last that the code follows into memory.
fn access_site(binary: &Binary) -> Result<Placement> {
    let code = explore(binary, ACCESS)?;
    let tested = code
        .masks
        .iter()
        .chain(&code.bounds)
        .map(|(value, _)| value);
    let read = Vec::from_iter(code.loads.iter().chain(tested));
    let is_pointer = |n: &u8| read.iter().any(|load| offset_in(load, &arg(*n)).is_some());
    let handle = only(ACCESS, (3..=5).rfind(is_pointer))?;
    let args = [0, handle - 2, handle, handle + 1, handle + 2].map(arch::argument);
    Ok(Placement::at(entry(binary, ACCESS)?, args))
}

/// StarPU 1.4 makes a task for an access, and destroys it unsubmitted if it need not wait.
fn discard_sites(binary: &Binary) -> Vec<Placement> {
    let function = |call: &Instruction| binary.function_range(call.ip());
    let accessors = Vec::from_iter(binary.calls_of(ACCESS).iter().filter_map(function));
    let mut calls = binary.calls_of("starpu_task_destroy");
    calls.retain(|call| accessors.iter().any(|range| range.contains(&call.ip())));
    Vec::from_iter((calls.iter()).map(|call| Placement::at(call.ip(), [arch::argument(0)])))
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
    fn the_arguments_of_an_access_are_counted_from_its_handle() {
        for (code, arguments) in [
            ("test r8b, 4; mov eax, [rcx+900]; ret", [0, 1, 3, 4, 5]),
            (
                "test byte ptr [r8+900], 4; mov rax, [rcx+8]; ret",
                [0, 2, 4, 5, 6],
            ),
        ] {
            let site = access_site(&library(&[(ACCESS, code)])).unwrap();
            assert_eq!(site.values, arguments.map(arch::argument));
        }
        assert!(access_site(&library(&[(ACCESS, "ret")])).is_err());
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
