//! Learns a struct's layout from a small function that reads it.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};

use super::{ARGUMENT_REGISTERS, Machine, RAX, Target};
use crate::binary::Binary;
use crate::expr::{Atom, Expr};

/// Bounds one path, which ends loops, and all paths together.
const MAX_PATH: u32 = 300;
const MAX_TOTAL: u32 = 50_000;

const NEVER_RETURN: [&str; 4] = ["__assert_fail", "__stack_chk_fail", "abort", "exit"];

/// What a function does on any of its paths, in terms of its arguments.
#[derive(Debug, Default)]
pub struct Accessor {
    pub returns: BTreeSet<Expr>,
    pub loads: BTreeSet<Expr>,
    /// Each value that is compared with a constant, and the constant.
    pub bounds: BTreeSet<(Expr, u64)>,
}

#[derive(Clone)]
struct Path {
    machine: Machine,
    address: u64,
    length: u32,
    calls: u32,
}

impl Accessor {
    pub fn explore(binary: &Binary, entry: u64) -> Self {
        let mut found = Self::default();
        let start = Path {
            machine: Machine::at_entry(),
            address: entry,
            length: 0,
            calls: 0,
        };
        let mut paths = vec![start];
        for _ in 0..MAX_TOTAL {
            let Some(mut path) = paths.pop() else { break };
            path.length += 1;
            if let Some(instruction) = binary
                .instruction_at(path.address)
                .filter(|_| path.length <= MAX_PATH)
            {
                path.address = instruction.next_ip();
                found.advance(binary, path, &instruction, &mut paths);
            }
        }
        found
    }

    fn advance(
        &mut self,
        binary: &Binary,
        mut path: Path,
        instruction: &Instruction,
        next: &mut Vec<Path>,
    ) {
        let jump = |path: &Path| {
            binary.local_target(instruction).map(|address| Path {
                address,
                ..path.clone()
            })
        };
        match instruction.flow_control() {
            FlowControl::Next => {
                self.note_operands(&mut path.machine, instruction);
                path.machine.step(instruction);
                next.push(path);
            }
            FlowControl::ConditionalBranch => next.extend(jump(&path).into_iter().chain([path])),
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                next.extend(jump(&path));
            }
            FlowControl::Call | FlowControl::IndirectCall => {
                // The callee may hold the answer or be beside the point, so both are tried.
                if let Some(mut inside) = jump(&path).filter(|_| path.calls < 3) {
                    inside.machine.push(Expr::address(path.address));
                    inside.calls += 1;
                    next.push(inside);
                }
                let never_returns = matches!(binary.target(instruction), Target::Import(name) if NEVER_RETURN.contains(&name))
                    || binary
                        .function_range(instruction.ip())
                        .is_some_and(|it| it.end == path.address);
                if !never_returns {
                    path.machine.skip_call();
                    next.push(path);
                }
            }
            FlowControl::Return if path.calls == 0 => {
                self.returns
                    .insert(in_arguments(path.machine.register(RAX)));
            }
            FlowControl::Return => {
                let address = path.machine.pop().as_address();
                next.extend(address.map(|address| Path {
                    address,
                    calls: path.calls - 1,
                    ..path
                }));
            }
            _ => {}
        }
    }

    fn note_operands(&mut self, machine: &mut Machine, instruction: &Instruction) {
        if instruction.op_count() != 2 || instruction.mnemonic() == Mnemonic::Lea {
            return;
        }
        let [first, second] = [0, 1].map(|operand| machine.operand(instruction, operand));
        let Some(second) = second else { return };
        if instruction.op1_kind() == OpKind::Memory {
            self.loads.insert(in_arguments(&second));
        }
        if let (Mnemonic::Cmp, Some(first), Some(bound)) =
            (instruction.mnemonic(), first, second.as_constant())
        {
            self.bounds.insert((in_arguments(&first), bound));
        }
    }
}

fn in_arguments(value: &Expr) -> Expr {
    value.replace(|atom| {
        let position = ARGUMENT_REGISTERS
            .iter()
            .position(|it| *atom == Atom::Register(*it))?;
        Some(Atom::Arg(position as u8).into())
    })
}
