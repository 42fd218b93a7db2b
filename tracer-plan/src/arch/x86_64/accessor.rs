//! Learns a struct's layout from a small function that reads it.

use std::collections::{BTreeSet, VecDeque};

use iced_x86::{CpuidFeature, FlowControl, Instruction, Mnemonic, OpKind};

use super::{ARGUMENT_REGISTERS, Machine, RAX, Target};
use crate::elf::Binary;
use crate::expr::{Atom, Expr};

/// Bounds one path, which ends loops, and all paths together.
const MAX_PATH: u32 = 300;
const MAX_TOTAL: u32 = 2_000;

/// What a function does on any of its paths, in terms of its arguments.
#[derive(Clone, Debug, Default)]
pub struct Accessor {
    pub returns: BTreeSet<Expr>,
    pub loads: BTreeSet<Expr>,
    /// Each value that is compared with a constant, and the constant.
    pub bounds: BTreeSet<(Expr, u64)>,
    /// Each value whose bits are tested, and the mask.
    pub masks: BTreeSet<(Expr, u64)>,
    /// Each place in memory that is written, as a load, and its new value.
    pub stores: BTreeSet<(Expr, Expr)>,
    /// Each named function that is called, with its first three arguments.
    pub calls: BTreeSet<(String, [Expr; 3])>,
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
        // Breadth first, so that the short paths are seen before the budget runs out.
        let mut paths = VecDeque::from([start]);
        for _ in 0..MAX_TOTAL {
            let Some(mut path) = paths.pop_front() else {
                break;
            };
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
        next: &mut VecDeque<Path>,
    ) {
        let jump = |path: &Path| {
            binary.local_target(instruction).map(|address| Path {
                address,
                ..path.clone()
            })
        };
        self.note_call(binary, &path.machine, instruction);
        match instruction.flow_control() {
            // A conditional move is a branch in all but name.
            FlowControl::Next if instruction.cpuid_features() == [CpuidFeature::CMOV] => {
                let mut moved = path.clone();
                moved.machine.take_conditional_move(instruction);
                next.extend([path, moved]);
            }
            FlowControl::Next => {
                self.note_operands(&mut path.machine, instruction);
                path.machine.step(instruction);
                next.push_back(path);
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
                    next.push_back(inside);
                }
                if binary.goes_on(instruction) {
                    path.machine.skip_call();
                    next.push_back(path);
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

    fn note_call(&mut self, binary: &Binary, machine: &Machine, instruction: &Instruction) {
        let name = match binary.target(instruction) {
            _ if instruction.flow_control() == FlowControl::Next => None,
            Target::Import(name) => Some(name),
            Target::Address(address) => binary
                .symbols()
                .containing(address)
                .filter(|it| it.address == address)
                .map(|it| &*it.linker_name),
            Target::Unknown => None,
        };
        let args = || [0, 1, 2].map(|n| in_arguments(machine.register(ARGUMENT_REGISTERS[n])));
        self.calls
            .extend(name.map(|name| (name.to_owned(), args())));
    }

    fn note_operands(&mut self, machine: &mut Machine, instruction: &Instruction) {
        if instruction.op_count() != 2 || instruction.mnemonic() == Mnemonic::Lea {
            return;
        }
        let operands = [0, 1].map(|operand| {
            machine
                .operand(instruction, operand)
                .map(|it| in_arguments(&it))
        });
        let [first, Some(second)] = operands else {
            return;
        };
        if instruction.op1_kind() == OpKind::Memory {
            self.loads.insert(second.clone());
        }
        let Some(first) = first else { return };
        let place = || machine.place(instruction).map(|it| in_arguments(&it));
        match (instruction.mnemonic(), second.as_constant()) {
            (Mnemonic::Cmp, Some(bound)) => self.bounds.extend([(first, bound)]),
            (Mnemonic::Test, Some(mask)) => self.masks.extend([(first, mask)]),
            (Mnemonic::Mov, _) => self.stores.extend(place().map(|it| (it, second))),
            (Mnemonic::Add, _) => self.stores.extend(place().map(|it| (it, first + second))),
            _ => {}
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
