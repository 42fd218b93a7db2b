//! Follows values through the branches of a function, to recognise a place in a stripped runtime.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use super::{ARGUMENT_REGISTERS, Body, Machine, Target, slot_of};
use crate::elf::Binary;
use crate::expr::{Expr, Int};

/// The most instructions in a lead-up.
const MAX_LEAD_UP: usize = 24;

const NEVER_RETURN: [&str; 4] = ["__assert_fail", "__stack_chk_fail", "abort", "exit"];

/// Where a value may be kept: a register, or the stack at an offset from the frame's base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Home {
    Register(u8),
    Stack(i64),
}

/// For each instruction of a function, the places that hold one of its arguments on every path.
pub struct ArgumentHomes<'b> {
    binary: &'b Binary,
    body: &'b Body,
    homes: Vec<Option<BTreeSet<Home>>>,
}

impl<'b> ArgumentHomes<'b> {
    /// A 32-bit copy counts, so the caller casts to the argument's type.
    pub fn follow(binary: &'b Binary, body: &'b Body, argument: usize) -> Self {
        let mut all = Self {
            binary,
            body,
            homes: vec![None; body.instructions.len()],
        };
        let mut waiting = vec![(
            0,
            BTreeSet::from([Home::Register(ARGUMENT_REGISTERS[argument])]),
        )];
        while let Some((at, mut homes)) = waiting.pop() {
            if let Some(known) = &all.homes[at] {
                if known.is_subset(&homes) {
                    continue;
                }
                homes.retain(|it| known.contains(it));
            }
            all.homes[at] = Some(homes.clone());
            let instruction = &body.instructions[at];
            all.step(instruction, &mut homes);
            let next = binary.goes_on(instruction).then(|| instruction.next_ip());
            let jump =
                Some(instruction.near_branch_target()).filter(|_| !instruction.is_call_near());
            waiting.extend(
                [next, jump]
                    .into_iter()
                    .filter_map(|it| Some((body.position(it?)?, homes.clone()))),
            );
        }
        all
    }

    /// How a probe on `instruction` reads the argument.
    pub fn read_at(&self, instruction: &Instruction) -> Option<Expr> {
        Some(match *self.at(instruction)?.first()? {
            Home::Register(slot) => Expr::register(slot),
            Home::Stack(offset) => (self.binary.frame_base(instruction.ip())?
                + offset.cast_unsigned().into())
            .load(Int::U64),
        })
    }

    /// The calls of the argument, which is a pointer to a function.
    pub fn calls(&self) -> impl Iterator<Item = &'b Instruction> {
        let calls_it = |it: &&Instruction| {
            self.at(it)
                .zip(self.home(it, 0))
                .is_some_and(|(homes, target)| homes.contains(&target))
        };
        self.body.indirect_calls().filter(calls_it)
    }

    fn at(&self, instruction: &Instruction) -> Option<&BTreeSet<Home>> {
        self.homes[self.body.position(instruction.ip())?].as_ref()
    }

    fn step(&self, it: &Instruction, homes: &mut BTreeSet<Home>) {
        let is_wide = it.op1_register().size().max(it.op0_register().size()) >= 4;
        let is_copy = it.mnemonic() == Mnemonic::Mov
            && is_wide
            && self.home(it, 1).is_some_and(|it| homes.contains(&it));
        let is_write = |access| {
            !matches!(
                access,
                OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
            )
        };
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(it);
        let written = info
            .used_registers()
            .iter()
            .filter(|it| is_write(it.access()));
        for slot in written.filter_map(|it| slot_of(it.register().full_register())) {
            homes.remove(&Home::Register(slot));
        }
        if let Some(Home::Stack(start)) = self.home(it, 0).filter(|_| is_write(info.op0_access())) {
            let end = start + it.memory_size().size() as i64;
            homes.retain(
                |it| !matches!(*it, Home::Stack(offset) if start - 4 < offset && offset < end),
            );
        }
        if matches!(
            it.flow_control(),
            FlowControl::Call | FlowControl::IndirectCall
        ) {
            let mut callee = Machine::mid_function();
            callee.skip_call();
            homes.retain(
                |it| !matches!(*it, Home::Register(slot) if callee.register(slot).is_opaque()),
            );
        }
        homes.extend(self.home(it, 0).filter(|_| is_copy));
    }

    fn home(&self, it: &Instruction, operand: u32) -> Option<Home> {
        match it.op_kind(operand) {
            OpKind::Register => slot_of(it.op_register(operand)).map(Home::Register),
            OpKind::Memory => {
                let value = Machine::mid_function().operand(it, operand);
                let address = value.as_ref()?.as_load()?.1;
                address
                    .offset_from(&self.binary.frame_base(it.ip())?)
                    .map(Home::Stack)
            }
            _ => None,
        }
    }
}

impl Body {
    pub fn indirect_calls(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions
            .iter()
            .filter(|it| it.is_call_near_indirect() && !it.is_ip_rel_memory_operand())
    }

    /// Runs what always comes just before `last`, back to the nearest call or meeting of paths.
    /// Returns where that begins, and the state as `last` is reached.
    pub fn lead_up(&self, binary: &Binary, last: &Instruction) -> (u64, Machine) {
        self.run_up_to(
            binary,
            last,
            &[
                FlowControl::Next,
                FlowControl::ConditionalBranch,
                FlowControl::UnconditionalBranch,
            ],
        )
    }

    /// The same, back to the nearest branch.
    pub fn block_up_to(&self, binary: &Binary, last: &Instruction) -> Machine {
        self.run_up_to(binary, last, &[FlowControl::Next]).1
    }

    fn run_up_to(
        &self,
        binary: &Binary,
        last: &Instruction,
        crossed: &[FlowControl],
    ) -> (u64, Machine) {
        let before = |it: &Instruction| {
            self.only_way_to(binary, it)
                .filter(|it| crossed.contains(&it.flow_control()))
        };
        let path: Vec<_> = std::iter::successors(before(last), before)
            .take(MAX_LEAD_UP)
            .collect();
        let mut machine = Machine::mid_function();
        for instruction in path.iter().rev() {
            machine.step(instruction);
            // The question is which field is loaded, not what it holds.
            machine.forget_stores();
        }
        (path.last().unwrap_or(last).ip(), machine)
    }

    /// The instruction that runs before `instruction`, if there is just one.
    pub fn only_way_to(&self, binary: &Binary, instruction: &Instruction) -> Option<Instruction> {
        let before = &self.instructions[..self.position(instruction.ip())?];
        // Padding after a jump is never run.
        let last_real = before.iter().rfind(|it| it.mnemonic() != Mnemonic::Nop);
        let falling = before
            .last()
            .filter(|_| last_real.is_some_and(|it| binary.goes_on(it)));
        let jumping = binary
            .branches()
            .sources(instruction.ip())
            .filter_map(|it| binary.instruction_at(it));
        let mut ways = falling.copied().into_iter().chain(jumping);
        ways.next().filter(|_| ways.next().is_none())
    }
}

impl Binary {
    /// Whether control can pass from `instruction` to the one after it.
    pub fn goes_on(&self, instruction: &Instruction) -> bool {
        match instruction.flow_control() {
            FlowControl::Next | FlowControl::ConditionalBranch => true,
            FlowControl::Call | FlowControl::IndirectCall => {
                let is_last = self
                    .function_range(instruction.ip())
                    .is_some_and(|it| it.end == instruction.next_ip());
                !is_last
                    && !matches!(self.target(instruction), Target::Import(name) if NEVER_RETURN.contains(&name))
            }
            _ => false,
        }
    }

    /// The instructions that take the address of a string which begins with `start`.
    pub fn uses_of_string(&self, start: &str) -> Vec<Instruction> {
        let strings = self.segments.iter().flat_map(|segment| {
            let bytes = self.bytes_from(segment.addresses.start);
            memchr::memmem::find_iter(bytes, start).map(|at| segment.addresses.start + at as u64)
        });
        strings
            .flat_map(|it| self.branches().takers(it))
            .filter_map(|it| self.instruction_at(it))
            .collect()
    }
}
