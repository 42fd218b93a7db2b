//! The instructions of one function, and the paths between them.
//!
//! Data among the instructions would decode to nonsense, and a probe there would corrupt the
//! program. So a function is accepted only if it decodes exactly to its end, and each of its jumps
//! lands on the start of an instruction.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction};

use super::binary::Binary;
use super::decode::{goes_on, instructions, is_nop, jump_target};
use super::machine::Machine;
use crate::elf::limits::{FUNCTION_BYTES, INNER_FUNCTIONS};
use crate::expr::{Atom, Expr, Int};
use crate::refusal::{Result, refuse};

/// The most instructions in a lead-up.
const MAX_LEAD_UP: usize = 24;

/// A function, or a part of one that the compiler placed apart.
pub struct Body<'b> {
    pub binary: &'b Binary,
    pub range: Range<u64>,
    pub instructions: Vec<Instruction>,
}

impl<'b> Body<'b> {
    /// Decodes the function around `address`.
    pub fn decode(binary: &'b Binary, address: u64) -> Result<Self> {
        let range = binary.function_range(address).unwrap_or_default();
        if range.is_empty() {
            refuse!("neither a symbol nor unwind data gives the function's size");
        }
        if range.end - range.start > FUNCTION_BYTES {
            refuse!("the function is over {} MiB", FUNCTION_BYTES >> 20);
        }
        let inside = range.start + 1;
        let first_too_many = [
            (binary.unwind_index().starts_from(inside)).nth(INNER_FUNCTIONS),
            binary.symbols().starts_from(inside).nth(INNER_FUNCTIONS),
        ];
        if first_too_many.iter().flatten().any(|at| range.contains(at)) {
            refuse!("over {INNER_FUNCTIONS} functions begin inside it");
        }
        let decoded = instructions(binary, range.start).take_while(|next| next.ip() < range.end);
        let body = Self {
            binary,
            instructions: decoded.collect(),
            range,
        };
        if !body.is_clean() || body.position(address).is_none() {
            refuse!("the function does not disassemble cleanly");
        }
        Ok(body)
    }

    fn is_clean(&self) -> bool {
        let is_locked = |at: usize| self.instructions[at].has_lock_prefix();
        let is_sound = |instruction: &Instruction| {
            let target = instruction.near_branch_target();
            // Some code jumps over a `lock` prefix when the process has one thread.
            let lands_well = !self.range.contains(&target)
                || self.position(target).is_some()
                || self.position(target.wrapping_sub(1)).is_some_and(is_locked);
            lands_well && !instruction.is_invalid()
        };
        self.instructions.iter().all(is_sound)
            && self.instructions.last().map(Instruction::next_ip) == Some(self.range.end)
    }

    pub fn position(&self, address: u64) -> Option<usize> {
        let found = (self.instructions).binary_search_by_key(&address, Instruction::ip);
        found.ok()
    }

    /// The calls through a pointer, other than those of imported functions.
    pub fn indirect_calls(&self) -> impl Iterator<Item = &Instruction> {
        (self.instructions.iter())
            .filter(|call| call.is_call_near_indirect() && !call.is_ip_rel_memory_operand())
    }

    fn computed_jumps(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions.iter().filter(|jump| {
            jump.flow_control() == FlowControl::IndirectBranch && !jump.is_ip_rel_memory_operand()
        })
    }

    /// Whether a jump here may land on instructions that no branch names.
    pub fn has_computed_jump(&self) -> bool {
        self.computed_jumps().next().is_some()
    }

    /// Whether a jump may land where neither a pointer nor a table that we have read leads.
    pub fn may_jump_anywhere(&self) -> bool {
        let is_pointer = |target: &Expr| matches!(target.as_load(), Some((Int::U64, _)));
        self.computed_jumps().any(|jump| {
            let target = self.lead_up(jump).1.target(jump);
            !target.is_some_and(|target| is_pointer(&target) || is_row_of_table(&target))
        })
    }

    /// Whether `branch`, once taken, may be reached again before the function is left.
    pub fn loops_through(&self, branch: &Instruction) -> bool {
        let is_outside = |source| !self.range.contains(&source);
        let is_way_back = |address: &u64| self.binary.branches().sources(*address).any(is_outside);
        let mut is_seen = vec![false; self.instructions.len()];
        let mut waiting = vec![branch.near_branch_target()];
        let mut has_left = false;
        while let Some(address) = waiting.pop() {
            match self.position(address) {
                _ if address == branch.ip() => return true,
                Some(at) if !std::mem::replace(&mut is_seen[at], true) => {
                    let reached = &self.instructions[at];
                    waiting.extend(goes_on(self.binary, reached).then(|| reached.next_ip()));
                    waiting.extend(jump_target(reached));
                }
                // A cold part may jump back to anywhere that other code jumps to.
                None if !std::mem::replace(&mut has_left, true) => {
                    let inner = self.instructions.iter().skip(1).map(Instruction::ip);
                    waiting.extend(inner.filter(is_way_back));
                }
                _ => {}
            }
        }
        false
    }

    /// Runs what always comes just before `last`, back to the nearest call or meeting of paths.
    /// Returns where that begins, and the state as `last` is reached.
    pub fn lead_up(&self, last: &Instruction) -> (u64, Machine) {
        self.run_up_to(last, true)
    }

    /// Does the same, but only back to the nearest branch.
    pub fn block_up_to(&self, last: &Instruction) -> Machine {
        self.run_up_to(last, false).1
    }

    fn run_up_to(&self, last: &Instruction, crosses_jumps: bool) -> (u64, Machine) {
        let before = |instruction: &Instruction| {
            self.only_way_to(instruction).filter(|way| {
                way.flow_control() == FlowControl::Next
                    || crosses_jumps && jump_target(way).is_some()
            })
        };
        let path = Vec::from_iter(std::iter::successors(before(last), before).take(MAX_LEAD_UP));
        let mut machine = Machine::mid_function();
        for instruction in path.iter().rev() {
            machine.execute(instruction);
            // The question is which field is loaded, not what it holds.
            machine.forget_stores();
        }
        (path.last().unwrap_or(last).ip(), machine)
    }

    /// The instruction that runs before `instruction`, if there is just one.
    pub fn only_way_to(&self, instruction: &Instruction) -> Option<Instruction> {
        let mut ways = self.ways_to(instruction)?;
        ways.next().filter(|_| ways.next().is_none())
    }

    /// The instruction that falls into `instruction`, if any does, and the branches that name it.
    pub fn ways_to(&self, instruction: &Instruction) -> Option<impl Iterator<Item = Instruction>> {
        let before = &self.instructions[..self.position(instruction.ip())?];
        // Padding after a jump is never run.
        let last_real = before.iter().rfind(|previous| !is_nop(previous));
        let falls_in = last_real.is_some_and(|previous| goes_on(self.binary, previous));
        let falling = before.last().copied().filter(|_| falls_in);
        Some((falling.into_iter()).chain(self.binary.branches_to(instruction.ip())))
    }
}

/// Whether `target` is `table + table[index]`, as compilers write a `switch`. Rows that count from
/// elsewhere are not read.
fn is_row_of_table(target: &Expr) -> bool {
    target.contains(|atom| {
        let Atom::Load(Int::I32, address) = atom else {
            return false;
        };
        let table = target.clone() - atom.clone().into();
        let index = address.clone() - table;
        index.count(|_| true) < address.count(|_| true)
            && index.replace(|_| Some(0.into())).as_constant() == Some(0)
    })
}
