//! oneTBB. Its dispatch loops ask whether a task's group is cancelled, and then make one of two
//! virtual calls: `execute` or `cancel`.

use iced_x86::{FlowControl, Instruction, OpKind};

use super::{FoundSite, Layout, returned, some, unknown};
use crate::arch::x86_64::{self, Body};
use crate::elf::Binary;
use crate::expr::Expr;

pub const LAYOUT: Layout = Layout { value, sites };

const IS_CANCELLED: &str =
    "_ZN3tbb6detail2r128is_group_execution_cancelledERNS0_2d118task_group_contextE";
const EXECUTION_SLOT: &str = "_ZN3tbb6detail2r114execution_slotEPKNS0_2d114execution_dataE";

/// Offsets in a task's virtual table, which applications compile in: part of the ABI.
const EXECUTE: u64 = 16;
const CANCEL: u64 = 24;

/// How many instructions may lie between the question and either call.
const WINDOW: usize = 10;

fn value(binary: &Binary, name: &str) -> Result<Expr, String> {
    match name {
        "slot" => returned(binary, EXECUTION_SLOT, 3),
        _ => unknown(name),
    }
}

fn sites(binary: &Binary, name: &str) -> Result<Vec<FoundSite>, String> {
    let dispatches = binary
        .calls_of(IS_CANCELLED)
        .into_iter()
        .filter_map(|it| Dispatch::after(binary, &it));
    let mut sites: Vec<_> = match name {
        "execute" => dispatches.map(|it| it.site(&it.execute)).collect(),
        "cancel" => dispatches.map(|it| it.site(&it.cancel)).collect(),
        "return" => dispatches
            .map(|it| FoundSite::new(it.execute.next_ip(), []))
            .collect(),
        _ => return unknown(name),
    };
    sites = some(sites, "a task is called", binary)?;
    if name == "return" {
        // A task that throws comes back to its loop's frame by way of a handler.
        sites.extend(
            binary
                .calls_of("__cxa_begin_catch")
                .iter()
                .map(|it| FoundSite::new(it.ip(), [])),
        );
    }
    Ok(sites)
}

struct Dispatch {
    branch: Instruction,
    execute: Instruction,
    cancel: Instruction,
    /// Whether the branch leads straight to a call that nothing else leads to.
    owns_target: bool,
}

impl Dispatch {
    fn after(binary: &Binary, question: &Instruction) -> Option<Self> {
        let first_turn = |from| {
            binary
                .instructions(from)
                .take(WINDOW)
                .find(|it| it.flow_control() != FlowControl::Next)
        };
        let branch = first_turn(question.next_ip()).filter(|it| it.is_jcc_short_or_near())?;
        let ways = [
            first_turn(branch.next_ip())?,
            first_turn(branch.near_branch_target())?,
        ];
        let call_of = |method| {
            let is_it = |it: &Instruction| {
                it.is_call_near_indirect()
                    && it.op0_kind() == OpKind::Memory
                    && it.memory_displacement64() == method
            };
            ways.into_iter().find(is_it)
        };
        let way_in = Body::decode(binary, branch.ip())
            .ok()?
            .only_way_to(binary, &ways[1]);
        Some(Self {
            branch,
            execute: call_of(EXECUTE)?,
            cancel: call_of(CANCEL)?,
            owns_target: way_in.is_some_and(|it| it.ip() == branch.ip()),
        })
    }

    /// The task and its execution data. The branch is far cheaper to probe than the call.
    fn site(&self, call: &Instruction) -> FoundSite {
        let args = [0, 1].map(x86_64::argument);
        match x86_64::taken(&self.branch) {
            Ok(when) if self.owns_target && self.branch.near_branch_target() == call.ip() => {
                FoundSite {
                    when,
                    ..FoundSite::new(self.branch.ip(), args)
                }
            }
            _ => FoundSite::new(call.ip(), args),
        }
    }
}
