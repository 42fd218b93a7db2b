//! StarPU's layout, read from its accessor functions.

use iced_x86::FlowControl;

use super::{FoundSite, Layout, explore, only};
use crate::binary::Binary;
use crate::binary::x86_64::{self, Machine};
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
        "job_task" => pointer_behind(&returned(binary, "_starpu_job_get_task_name", 2)?),

        "worker_id" => worker_id(binary),
        "worker_count" => returned(binary, "starpu_worker_get_count", 1),
        "worker_kind" => returned(binary, "starpu_worker_get_type", 1),
        "worker_device" => returned(binary, "starpu_worker_get_devid", 1),
        "worker_node" => returned(binary, "starpu_worker_get_memory_node", 1),
        "worker_cpu" => returned(binary, "starpu_worker_get_bindid", 1),

        "node_count" => node_value(binary, "starpu_memory_nodes_get_count"),
        "node_kind" => node_value(binary, "starpu_node_get_kind"),
        "node_device" => node_device(binary),

        "context_count" => context_count(binary),
        "context_policy" => returned(binary, "starpu_sched_ctx_get_sched_policy", 1),
        "policy_name" => policy_name(binary),
        _ => Err(format!("StarPU's layout has no `${name}`")),
    }
}

fn sites(binary: &Binary, name: &str) -> Result<Vec<FoundSite>, String> {
    match name {
        "steal" => steal_sites(binary),
        _ => Err(format!("StarPU's layout has no site `{name}`")),
    }
}

/// What `function` returns on the paths where it makes this many `loads`.
fn returned(binary: &Binary, function: &str, loads: usize) -> Result<Expr, String> {
    let fits =
        |value: &Expr| is_field(value) && value.count(|it| matches!(it, Atom::Load(..))) == loads;
    only(
        function,
        explore(binary, function)?.returns.into_iter().filter(fits),
    )
}

/// Whether `value` is a load that a probe can repeat.
fn is_field(value: &Expr) -> bool {
    value.as_load().is_some()
        && !value.contains(|it| matches!(it, Atom::Opaque(_) | Atom::Register(_)))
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

/// The table of nodes is reached through a slot or directly, as the library was linked.
fn node_value(binary: &Binary, function: &str) -> Result<Expr, String> {
    only(
        function,
        explore(binary, function)?
            .returns
            .into_iter()
            .filter(is_field),
    )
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
    let id = Expr::from(Atom::Arg(0)).cast(Int::U32);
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
    Ok((Expr::from(Atom::Arg(0)) + only(POLICY, offsets)?.into()).load(Int::U64))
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
                sites.push(FoundSite {
                    address: first.ip(),
                    args: vec![x86_64::argument(0), victim],
                });
            }
            if next.flow_control() != FlowControl::Next {
                break;
            }
            machine.step(&next);
        }
    }
    if sites.is_empty() {
        return Err(format!(
            "the place where a worker steals was not found in {binary}"
        ));
    }
    Ok(sites)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::x86_64::testing::library;

    fn field(base: Expr, offset: u64, int: Int) -> Expr {
        (base + offset.into()).load(int)
    }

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
        let arg = || Expr::from(Atom::Arg(0));
        let codelet = || field(arg(), 72, Int::U64);
        for (name, expected) in [
            ("task_name", field(arg(), 40, Int::U64)),
            ("codelet", codelet()),
            ("codelet_name", field(codelet(), 2000, Int::U64)),
            (
                "model_symbol",
                field(field(codelet(), 1000, Int::U64), 56, Int::U64),
            ),
            ("worker_id", field(arg(), 116, Int::I32)),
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
