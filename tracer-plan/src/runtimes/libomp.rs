//! LLVM's OpenMP runtime exports few of its functions. The others are found by the trace messages
//! that builds with assertions, such as Debian's, keep in them.

use super::evidence::{after, arg, entry, offset_in, only, some, unknown};
use crate::arch::{self, Binary, Body, Machine, Placement};
use crate::elf::Symbol;
use crate::expr::Expr;
use crate::refusal::Result;

/// The compiler puts the routine at this offset in a task, so it is part of the ABI.
const ROUTINE: i64 = 8;

/// How many instructions a trace message may take to set up.
const MESSAGE_WINDOW: usize = 16;

/// It prints the thread and the task's record.
const PUSH_MESSAGE: &str = "__kmp_push_task: T#%d trying to push task %p";
/// It prints the thief, the task's record and the victim.
const STEAL_MESSAGE: &str = "__kmp_steal_task(exit #5): T#%d stole task %p from T#%d";

pub fn value(binary: &Binary, name: &str) -> Result<Expr> {
    match name {
        "task_of_record" => Ok(arg(0) + record_size(binary)?.into()),
        _ => unknown(name),
    }
}

pub fn sites(binary: &Binary, name: &str) -> Result<Vec<Placement>> {
    match name {
        "call" => task_calls(binary),
        "return" => Ok(after(task_calls(binary)?, binary)),
        "push" => traced(binary, PUSH_MESSAGE, "a task is queued"),
        "steal" => traced(binary, STEAL_MESSAGE, "a thread steals"),
        _ => unknown(name),
    }
}

/// The runtime's record of a task lies just before the task, and submitting one steps back to it.
fn record_size(binary: &Binary) -> Result<u64> {
    const FUNCTION: &str = "__kmpc_omp_task";
    let (mut machine, task) = (Machine::at_entry(), arch::argument(2));
    machine.run_to_branch(binary, entry(binary, FUNCTION)?, usize::MAX);
    let distances = (machine.registers.iter()).filter_map(|held| task.offset_from(held));
    only(FUNCTION, distances.filter(|distance| *distance > 0)).map(i64::cast_unsigned)
}

/// Finds the calls of a task's routine, with the task and the thread's number. A task that GCC
/// compiled has a call of its own, which passes neither, just beside the other.
fn task_calls(binary: &Binary) -> Result<Vec<Placement>> {
    const INVOKER: &str = "__kmp_invoke_task";
    let is_invoker = |symbol: &&Symbol| {
        symbol.linker_name.contains(INVOKER) && symbol.name().readable() == INVOKER
    };
    let by_symbol = binary.symbols().all().iter().filter(is_invoker);
    let mut invokers = binary.uses_of_string("__kmp_invoke_task(enter)");
    invokers.extend(by_symbol.map(|symbol| symbol.address));
    let mut sites = Vec::new();
    for address in invokers {
        let body = Body::decode(binary, address)?;
        let calls = Vec::from_iter(body.indirect_calls().filter_map(|call| {
            let (start, machine) = body.lead_up(call);
            Some((call.ip(), (start, machine.target(call)?), machine))
        }));
        for (_, routine, machine) in &calls {
            let args = [1, 0].map(|n| machine.argument(n));
            if offset_in(&routine.1, &args[0]) != Some(ROUTINE) {
                continue;
            }
            for (address, _, machine) in calls.iter().filter(|(_, other, _)| other == routine) {
                let args: Option<Vec<_>> = args.iter().map(|arg| machine.recover(arg)).collect();
                let args = args.ok_or("a task's thread is out of reach where it is called")?;
                sites.push(Placement::at(*address, args));
            }
        }
    }
    sites.sort_by_key(|site| site.address);
    sites.dedup_by_key(|site| site.address);
    some(sites, "a task is called", binary)
}

/// Finds the instruction just after each use of a trace message, with the values that it would
/// print. The message is switched off, so each value must be one that is at hand without it.
fn traced(binary: &Binary, message: &str, what: &str) -> Result<Vec<Placement>> {
    let count = message.matches('%').count() as u8;
    let site = |usage| {
        let mut window = arch::instructions(binary, usage).take(MESSAGE_WINDOW);
        let print = window.find(arch::is_direct_call)?;
        let mut machine = Body::decode(binary, usage).ok()?.block_up_to(&print);
        let args = Vec::from_iter((1..=count).map(|n| machine.argument(n)));
        machine.skip_call();

        // A message that was placed apart ends with a jump back.
        let next = arch::instruction_at(binary, print.next_ip())?;
        let is_apart =
            arch::taken(&next) == Ok(None) && !binary.branches().enters(next.ip()..=next.ip());
        let jump_back = arch::jump_target(&next).filter(|_| is_apart);
        let rejoined = jump_back.unwrap_or(next.ip());
        // Only the jump over the message, and the message, may lead there.
        let is_exclusive = binary.branches().sources(rejoined).count() == 1;
        let is_at_hand = args.iter().all(|arg| machine.keeps_registers_of(arg));
        (is_exclusive && is_at_hand).then(|| Placement::at(rejoined, args))
    };
    let uses = binary.uses_of_string(message);
    let sites: Option<Vec<_>> = uses.into_iter().map(site).collect();
    some(sites.unwrap_or_default(), what, binary)
}
