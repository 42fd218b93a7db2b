//! The instructions of one function, and those by which control leaves it.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::Machine;
use crate::elf::{Binary, limits};
use crate::expr::Condition;

/// How far before an indirect jump the reading of its table is looked for.
const SWITCH_WINDOW: usize = 6;

/// A function, or a part of one that the compiler placed apart.
pub struct Body {
    pub range: Range<u64>,
    pub instructions: Vec<Instruction>,
}

/// An instruction by which control may leave a [`Body`] for good.
pub enum Exit {
    Return,
    /// To other code, which will return in this function's place or jump back.
    Jump,
    /// Through a register or a table: it leaves when the condition holds.
    Computed(Condition),
}

impl Body {
    /// Decodes the code around `address`. Data among the instructions would make the result
    /// nonsense, and a probe there would corrupt the program, so any sign of that is an error.
    pub fn decode(binary: &Binary, address: u64) -> Result<Self, String> {
        let range = binary.function_range(address).filter(|it| !it.is_empty());
        let range = range.ok_or("neither a symbol nor unwind data gives the function's size")?;
        check_size(binary, &range)?;
        let instructions = binary
            .instructions(range.start)
            .take_while(|it| it.ip() < range.end);
        let body = Self {
            instructions: instructions.collect(),
            range,
        };

        let lands_well = |it: &Instruction| {
            let target = it.near_branch_target();
            // Some code jumps over a `lock` prefix when the process has one thread.
            let skips_lock = || {
                body.position(target.wrapping_sub(1))
                    .is_some_and(|at| body.instructions[at].has_lock_prefix())
            };
            !body.range.contains(&target) || body.position(target).is_some() || skips_lock()
        };
        let is_code = body
            .instructions
            .iter()
            .all(|it| !it.is_invalid() && lands_well(it))
            && body
                .instructions
                .last()
                .is_some_and(|it| it.next_ip() == body.range.end)
            && body.position(address).is_some();
        is_code
            .then_some(body)
            .ok_or_else(|| "the function does not disassemble cleanly".to_owned())
    }

    pub fn position(&self, address: u64) -> Option<usize> {
        self.instructions
            .binary_search_by_key(&address, Instruction::ip)
            .ok()
    }

    /// Whether a jump here may land on instructions that no branch names.
    pub fn has_computed_jump(&self) -> bool {
        self.computed_jumps().next().is_some()
    }

    pub fn computed_jumps(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions.iter().filter(|it| {
            it.flow_control() == FlowControl::IndirectBranch && !it.is_ip_rel_memory_operand()
        })
    }

    pub fn exits(&self, binary: &Binary) -> Vec<(Instruction, Exit)> {
        let exit = |(at, it): (usize, &Instruction)| Some((*it, self.exit(binary, at)?));
        self.instructions
            .iter()
            .enumerate()
            .filter_map(exit)
            .collect()
    }

    fn exit(&self, binary: &Binary, at: usize) -> Option<Exit> {
        let it = &self.instructions[at];
        match it.flow_control() {
            FlowControl::Return => Some(Exit::Return),
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                (!self.range.contains(&it.near_branch_target())).then_some(Exit::Jump)
            }
            FlowControl::IndirectBranch if it.is_ip_rel_memory_operand() => Some(Exit::Jump),
            FlowControl::IndirectBranch => {
                if binary.has_frame_at(it.ip()) == Some(true) || self.is_switch(binary, at) {
                    return None;
                }
                // Outside the range, the target's distances from both ends have the same sign.
                // A pointer to the first instruction makes a new call, so that counts as outside.
                let target = Machine::mid_function().operand(it, 0)?;
                let sign = |end| (target.clone() - crate::expr::Expr::address(end)).and(1 << 63);
                let value = sign(self.range.start + 1) + sign(self.range.end);
                Some(Exit::Computed(Condition {
                    value,
                    wants_zero: true,
                }))
            }
            _ => None,
        }
    }

    /// Knows the compilers' jump tables, so that a hot `switch` is not probed for nothing.
    fn is_switch(&self, binary: &Binary, at: usize) -> bool {
        let jump = &self.instructions[at];
        let is_untracked = jump.segment_prefix() == Register::DS;
        let has_table_of_addresses = jump.op0_kind() == OpKind::Memory
            && jump.memory_base() == Register::None
            && binary
                .pointer_at(jump.memory_displacement64())
                .is_some_and(|it| it != self.range.start && self.range.contains(&it));
        let before = &self.instructions[at.saturating_sub(SWITCH_WINDOW)..at];
        let writes_target = |it: &&Instruction| it.op0_register() == jump.op0_register();
        let has_table_of_offsets = jump.op0_kind() == OpKind::Register
            && before
                .iter()
                .rfind(writes_target)
                .is_some_and(|it| it.mnemonic() == Mnemonic::Add)
            && before
                .iter()
                .any(|it| it.mnemonic() == Mnemonic::Movsxd && it.memory_index_scale() == 4);
        is_untracked || has_table_of_addresses || has_table_of_offsets
    }
}

fn check_size(binary: &Binary, range: &Range<u64>) -> Result<(), String> {
    use limits::{FUNCTION_BYTES, INNER_FUNCTIONS};

    if range.end - range.start > FUNCTION_BYTES {
        return Err(format!("the function is over {} MiB", FUNCTION_BYTES >> 20));
    }
    let inside = range.start + 1;
    let first_too_many = [
        binary.frames().starts_from(inside).nth(INNER_FUNCTIONS),
        binary.symbols().starts_from(inside).nth(INNER_FUNCTIONS),
    ];
    if first_too_many.iter().flatten().any(|it| range.contains(it)) {
        return Err(format!("over {INNER_FUNCTIONS} functions begin inside it"));
    }
    Ok(())
}
