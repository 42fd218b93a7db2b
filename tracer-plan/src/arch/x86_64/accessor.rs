//! Learns a struct's layout from a small function that reads it.
//!
//! The function is run on expressions, down both ways of every branch, for a bounded number of
//! instructions. What it loads, tests and stores on the way shows where the fields are.

use std::collections::{BTreeSet, VecDeque};

use iced_x86::{CpuidFeature, FlowControl, Instruction, Mnemonic, OpKind};

use super::abi::{ARGUMENT_REGISTERS, RAX};
use super::decode::{BranchTarget, goes_on, instruction_at, target};
use super::machine::Machine;
use crate::elf::ElfFile;
use crate::expr::{Atom, Expr};

/// The most instructions on one path, which ends loops, and on all paths together.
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
    /// Each field that is written, as a load, and its new value.
    pub stores: BTreeSet<(Expr, Expr)>,
    /// Each named function that is called, with its first three arguments.
    pub calls: BTreeSet<(String, [Expr; 3])>,
}

#[derive(Clone)]
struct CodePath {
    machine: Machine,
    address: u64,
    length: u32,
    calls: u32,
}

impl Accessor {
    pub fn explore(elf: &ElfFile, entry: u64) -> Self {
        let mut found = Self::default();
        let start = CodePath {
            machine: Machine::at_entry(),
            address: entry,
            length: 0,
            calls: 0,
        };
        // The search is breadth first, so that the short paths are seen before the budget runs out.
        let mut paths = VecDeque::from([start]);
        for _ in 0..MAX_TOTAL {
            let Some(mut path) = paths.pop_front() else {
                break;
            };
            path.length += 1;
            if path.length <= MAX_PATH
                && let Some(instruction) = instruction_at(elf, path.address)
            {
                path.address = instruction.next_ip();
                found.advance(elf, path, &instruction, &mut paths);
            }
        }
        found
    }

    /// The values that are passed to `callee` as argument `n`.
    pub fn passed_to(self, callee: &str, n: usize) -> impl Iterator<Item = Expr> {
        let calls = (self.calls.into_iter()).filter(move |(name, _)| name == callee);
        calls.map(move |(_, args)| args[n].clone())
    }

    fn advance(
        &mut self,
        elf: &ElfFile,
        mut path: CodePath,
        instruction: &Instruction,
        next: &mut VecDeque<CodePath>,
    ) {
        let jump = |path: &CodePath| {
            let address = match target(elf, instruction)? {
                BranchTarget::Address(address) => address,
                BranchTarget::Import(name) => elf.symbols().function(name)?,
            };
            let mut jumped = path.clone();
            jumped.address = address;
            Some(jumped)
        };
        if let Some(name) = callee(elf, instruction) {
            let args = [0, 1, 2].map(|n| in_arguments(&path.machine.argument(n)));
            self.calls.insert((name.to_owned(), args));
        }
        match instruction.flow_control() {
            // A conditional move is a branch in all but name.
            FlowControl::Next if instruction.cpuid_features() == [CpuidFeature::CMOV] => {
                let mut moved = path.clone();
                moved.machine.take_conditional_move(instruction);
                next.extend([path, moved]);
            }
            FlowControl::Next => {
                self.note_operands(&mut path.machine, instruction);
                path.machine.execute(instruction);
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
                if goes_on(elf, instruction) {
                    path.machine.skip_call();
                    next.push_back(path);
                }
            }
            FlowControl::Return if path.calls == 0 => {
                let result = in_arguments(path.machine.register(RAX));
                self.returns.insert(result);
            }
            FlowControl::Return => {
                if let Some(address) = path.machine.pop().as_address() {
                    (path.address, path.calls) = (address, path.calls - 1);
                    next.push_back(path);
                }
            }
            _ => {}
        }
    }

    fn note_operands(&mut self, machine: &mut Machine, instruction: &Instruction) {
        if instruction.op_count() != 2 || instruction.mnemonic() == Mnemonic::Lea {
            return;
        }
        let operand = |n| Some(in_arguments(&machine.operand(instruction, n)?));
        let [first, Some(second)] = [0, 1].map(operand) else {
            return;
        };
        if instruction.op1_kind() == OpKind::Memory {
            self.loads.insert(second.clone());
        }
        let Some(first) = first else { return };
        let store = |value| Some((in_arguments(&machine.destination(instruction)?), value));
        match (instruction.mnemonic(), second.as_constant()) {
            (Mnemonic::Cmp, Some(bound)) => self.bounds.extend([(first, bound)]),
            (Mnemonic::Test, Some(mask)) => self.masks.extend([(first, mask)]),
            (Mnemonic::Mov, _) => self.stores.extend(store(second)),
            (Mnemonic::Add, _) => self.stores.extend(store(first + second)),
            _ => {}
        }
    }
}

/// The name of the function that `branch` calls or jumps to.
fn callee<'b>(elf: &'b ElfFile, branch: &Instruction) -> Option<&'b str> {
    match target(elf, branch).filter(|_| branch.flow_control() != FlowControl::Next)? {
        BranchTarget::Import(name) => Some(name),
        BranchTarget::Address(address) => {
            let symbol = elf.symbols().containing(address)?;
            (symbol.address == address).then_some(&symbol.linker_name)
        }
    }
}

fn in_arguments(value: &Expr) -> Expr {
    let is_in = |atom: &Atom, n: u8| *atom == Atom::Register(ARGUMENT_REGISTERS[usize::from(n)]);
    let numbers = 0..ARGUMENT_REGISTERS.len() as u8;
    value.replace(|atom| Some(Atom::Arg(numbers.clone().find(|n| is_in(atom, *n))?).into()))
}
