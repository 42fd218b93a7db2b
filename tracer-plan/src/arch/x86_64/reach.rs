//! Where the jumps of a function can lead.

use iced_x86::{FlowControl, Instruction};

use super::Body;
use crate::elf::Binary;
use crate::expr::{Atom, Expr, Int};

impl Body {
    /// Whether `branch`, once taken, may be reached again before the function is left.
    pub fn loops_through(&self, binary: &Binary, branch: &Instruction) -> bool {
        let mut is_seen = vec![false; self.instructions.len()];
        let mut waiting = vec![branch.near_branch_target()];
        let mut has_left = false;
        while let Some(address) = waiting.pop() {
            match self.position(address) {
                _ if address == branch.ip() => return true,
                Some(at) if !std::mem::replace(&mut is_seen[at], true) => {
                    let it = &self.instructions[at];
                    waiting.extend(binary.goes_on(it).then(|| it.next_ip()));
                    waiting.extend(is_direct_jump(it).then(|| it.near_branch_target()));
                }
                None if !std::mem::replace(&mut has_left, true) => {
                    waiting.extend(self.ways_back(binary));
                }
                _ => {}
            }
        }
        false
    }

    /// Whether a jump may land where neither a pointer nor a table that we have read leads.
    pub fn may_jump_anywhere(&self, binary: &Binary) -> bool {
        self.computed_jumps().any(|jump| {
            let target = self.lead_up(binary, jump).1.operand(jump, 0);
            !target.is_some_and(|it| is_pointer(&it) || is_row_of_table(&it))
        })
    }

    /// Where a cold part jumps back in.
    fn ways_back(&self, binary: &Binary) -> impl Iterator<Item = u64> {
        let inner = self.instructions.iter().skip(1).map(Instruction::ip);
        inner.filter(|address| {
            let mut sources = binary.branches().sources(*address);
            sources.any(|it| !self.range.contains(&it))
        })
    }
}

fn is_direct_jump(instruction: &Instruction) -> bool {
    matches!(
        instruction.flow_control(),
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch
    )
}

fn is_pointer(target: &Expr) -> bool {
    target.as_load().is_some_and(|(int, _)| int == Int::U64)
}

/// `table + table[index]`, as compilers write a `switch`. Rows that count from elsewhere are not read.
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
