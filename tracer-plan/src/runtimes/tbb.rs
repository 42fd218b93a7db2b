//! oneTBB's dispatch loops ask whether a task's group is cancelled, and then make one of two
//! virtual calls: `execute` or `cancel`. Intel's build has one call for both, which takes the
//! answer as an index.

use super::evidence::{arg, field_of_result, learn, offset_in, pointer_behind};
use super::evidence::{returned, some, unknown};
use crate::arch::{self, Binary, Body, Instruction, Machine, Placement};
use crate::expr::{Atom, Condition, Expr, Int};
use crate::refusal::Result;

const IS_CANCELLED: &str =
    "_ZN3tbb6detail2r128is_group_execution_cancelledERNS0_2d118task_group_contextE";
const EXECUTION_SLOT: &str = "_ZN3tbb6detail2r114execution_slotEPKNS0_2d114execution_dataE";
const ATTACH: &str = "_ZN3tbb6detail2r16attachERNS0_2d115task_arena_baseE";

/// Applications compile in these offsets in a task's virtual table, so they are part of the ABI.
const EXECUTE: u64 = 16;
const CANCEL: u64 = 24;

/// How many instructions may lie between the question and either call.
const WINDOW: usize = 10;

pub fn value(binary: &Binary, name: &str) -> Result<Expr> {
    match name {
        "slot" => returned(binary, EXECUTION_SLOT, Some(3)),
        "arena" => arena(binary),
        _ => unknown(name),
    }
}

/// The struct that holds a thread's slot holds its arena too, which `attach` copies out.
fn arena(binary: &Binary) -> Result<Expr> {
    let copied = |(field, value): (Expr, Expr)| {
        let arena = offset_in(&field, &arg(0)).and(field_of_result(&value))?;
        (arena == arg(0).field(offset_in(&arena, &arg(0))?, Int::U64)).then_some(arena)
    };
    let arena = learn(binary, ATTACH, |code| code.stores, copied)?;
    let thread = pointer_behind(&value(binary, "slot")?)?;
    Ok(arena.substitute(&Atom::Arg(0), &thread))
}

pub fn sites(binary: &Binary, name: &str) -> Result<Vec<Placement>> {
    let site: fn(Dispatch) -> Placement = match name {
        "execute" => |dispatch| dispatch.execute,
        "cancel" => |dispatch| dispatch.cancel,
        "return" => |dispatch| Placement::at(dispatch.after_execute, []),
        _ => return unknown(name),
    };
    let questions = binary.calls_of(IS_CANCELLED);
    let dispatch = |call| by_branch(binary, call).or_else(|| by_index(binary, call));
    let dispatches = questions.iter().filter_map(dispatch);
    let mut sites = some(dispatches.map(site), "a task is called", binary)?;
    if name == "return" {
        // A task that throws comes back to its loop's frame by way of a handler.
        let handlers = binary.calls_of("__cxa_begin_catch");
        sites.extend(handlers.iter().map(|call| Placement::at(call.ip(), [])));
    }
    Ok(sites)
}

/// Both calls are probed for the task and its execution data.
struct Dispatch {
    execute: Placement,
    cancel: Placement,
    after_execute: u64,
}

fn by_index(binary: &Binary, question: &Instruction) -> Option<Dispatch> {
    let mut machine = Machine::mid_function();
    let call = machine.run_to_branch(binary, question.next_ip(), WINDOW)?;
    let answer = arch::result().cast(Int::unsigned(1));
    let table = machine.argument(0).load(Int::U64);
    let method = table + EXECUTE.into() + answer.clone() * (CANCEL - EXECUTE);
    if arch::virtual_call_offset(&call).and(machine.target(&call))? != method.load(Int::U64) {
        return None;
    }
    let goes_ahead = Condition {
        value: machine.recover(&answer)?,
        wants_zero: true,
    };
    let site = |condition| Placement {
        condition: Some(condition),
        ..Placement::at(call.ip(), [0, 1].map(arch::argument))
    };
    Some(Dispatch {
        execute: site(goes_ahead.clone()),
        cancel: site(goes_ahead.negated()),
        after_execute: call.next_ip(),
    })
}

fn by_branch(binary: &Binary, question: &Instruction) -> Option<Dispatch> {
    let first_branch = |from| Machine::mid_function().run_to_branch(binary, from, WINDOW);
    let branch = first_branch(question.next_ip())?;
    let (taken, target) = (arch::taken(&branch).ok()??, arch::jump_target(&branch)?);
    let calls = [first_branch(branch.next_ip())?, first_branch(target)?];
    let call_of =
        |method| (calls.iter()).find(|call| arch::virtual_call_offset(call) == Some(method));
    let body = Body::decode(binary, branch.ip()).ok()?;
    let site = |call: &Instruction| {
        let mut site = Placement::at(call.ip(), [0, 1].map(arch::argument));
        // The branch is far cheaper to probe, and will do if it alone leads straight to the call.
        if call.ip() == target
            && body
                .only_way_to(call)
                .is_some_and(|way| way.ip() == branch.ip())
        {
            (site.address, site.condition) = (branch.ip(), Some(taken.clone()));
        }
        site
    };
    Some(Dispatch {
        execute: site(call_of(EXECUTE)?),
        cancel: site(call_of(CANCEL)?),
        after_execute: call_of(EXECUTE)?.next_ip(),
    })
}
