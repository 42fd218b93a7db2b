//! LLVM's OpenMP runtime. Its internal functions are found by the trace messages that builds with
//! assertions, such as Debian's, keep in them.

use iced_x86::{FlowControl, Instruction, Mnemonic};

use super::{FoundSite, Layout, after, arg, entry, offset_in, only, some, unknown};
use crate::arch::x86_64::{self, Body, Machine};
use crate::elf::Binary;
use crate::expr::{Atom, Expr};

pub const LAYOUT: Layout = Layout { value, sites };

/// Where the compiler puts the routine in a task: part of the ABI.
const ROUTINE: i64 = 8;

/// How many instructions a trace message may take to set up.
const MESSAGE_WINDOW: usize = 16;

fn value(binary: &Binary, name: &str) -> Result<Expr, String> {
    match name {
        "task_of_record" => Ok(arg(0) + record_size(binary)?.into()),
        _ => unknown(name),
    }
}

fn sites(binary: &Binary, name: &str) -> Result<Vec<FoundSite>, String> {
    match name {
        "call" => task_calls(binary),
        "return" => task_calls(binary).map(|it| after(it, binary)),
        // The thread and the task's record.
        "push" => traced(
            binary,
            "__kmp_push_task: T#%d trying to push task %p",
            2,
            "a task is queued",
        ),
        // The thief, the task's record and the victim.
        "steal" => traced(
            binary,
            "__kmp_steal_task(exit #5): T#%d stole task %p from T#%d",
            3,
            "a thread steals",
        ),
        _ => unknown(name),
    }
}

/// The runtime's record of a task lies just before the task, and submitting one steps back to it.
fn record_size(binary: &Binary) -> Result<u64, String> {
    const FUNCTION: &str = "__kmpc_omp_task";
    let mut machine = Machine::at_entry();
    let prologue = binary.instructions(entry(binary, FUNCTION)?);
    prologue
        .take_while(|it| it.flow_control() == FlowControl::Next)
        .for_each(|it| machine.step(&it));
    let distances =
        (0..16).filter_map(|slot| x86_64::argument(2).offset_from(machine.register(slot)));
    only(FUNCTION, distances.filter(|it| *it > 0)).map(i64::cast_unsigned)
}

/// The calls of a task's routine, with the task and the thread's number. A task that GCC compiled
/// has a call of its own, which passes neither, just beside the other.
fn task_calls(binary: &Binary) -> Result<Vec<FoundSite>, String> {
    let by_message = binary
        .uses_of_string("__kmp_invoke_task(enter)")
        .into_iter()
        .map(|it| it.ip());
    let by_symbol = binary.symbols().all().iter().filter(|it| {
        it.linker_name.contains("__kmp_invoke_task") && it.name().readable() == "__kmp_invoke_task"
    });
    let mut sites = Vec::new();
    for address in by_message.chain(by_symbol.map(|it| it.address)) {
        let body = Body::decode(binary, address)?;
        let calls = || {
            body.indirect_calls()
                .map(|call| (call, body.lead_up(binary, call)))
        };
        let routine = |call: &Instruction, machine: &Machine| machine.clone().operand(call, 0);
        for (call, (start, machine)) in calls() {
            let [thread, task] = [0, 1].map(|n| machine.resolve(&x86_64::argument(n)));
            let Some(target) =
                routine(call, &machine).filter(|it| offset_in(it, &task) == Some(ROUTINE))
            else {
                continue;
            };
            for (call, (_, machine)) in calls().filter(|(call, it)| {
                it.0 == start && routine(call, &it.1).as_ref() == Some(&target)
            }) {
                let args: Option<Vec<_>> = [&task, &thread]
                    .into_iter()
                    .map(|it| x86_64::recover(&machine, it))
                    .collect();
                sites.push(FoundSite::new(
                    call.ip(),
                    args.ok_or("a task's thread is out of reach where it is called")?,
                ));
            }
        }
    }
    sites.sort_by_key(|it| it.address);
    sites.dedup_by_key(|it| it.address);
    some(sites, "a task is called", binary)
}

/// The places just after a trace message, with the first `count` values that it would print. The
/// message is switched off, so each value must be one that is at hand without it.
fn traced(binary: &Binary, message: &str, count: u8, what: &str) -> Result<Vec<FoundSite>, String> {
    let site = |usage: &Instruction| {
        let body = Body::decode(binary, usage.ip()).ok()?;
        let print = binary
            .instructions(usage.ip())
            .take(MESSAGE_WINDOW)
            .find(Instruction::is_call_near)?;
        let mut machine = body.block_up_to(binary, &print);
        let args: Vec<_> = (1..=count)
            .map(|n| machine.resolve(&x86_64::argument(n)))
            .collect();
        machine.skip_call();
        let is_lost = |atom: &Atom| matches!(*atom, Atom::Register(slot @ 0..=15) if *machine.register(slot) != Expr::register(slot));

        let next = binary.instruction_at(print.next_ip())?;
        let is_apart =
            next.mnemonic() == Mnemonic::Jmp && !binary.branches().enters(next.ip()..=next.ip());
        let rejoined = if is_apart {
            next.near_branch_target()
        } else {
            next.ip()
        };
        // Only the jump over the message, and the message, may lead there.
        let is_exclusive = binary.branches().sources(rejoined).count() == 1;
        (is_exclusive && !args.iter().any(|it| it.contains(is_lost)))
            .then(|| FoundSite::new(rejoined, args))
    };
    let sites: Option<_> = binary.uses_of_string(message).iter().map(site).collect();
    some(sites.unwrap_or_default(), what, binary)
}
