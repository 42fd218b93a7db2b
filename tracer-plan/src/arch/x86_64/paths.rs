//! Finds where a function turns off its usual way, so that a rare event needs no probe on that way.

use std::collections::BTreeSet;

use iced_x86::{ConditionCode, Instruction, Mnemonic, Register};

use super::body::Body;
use super::decode::{goes_on, jump_target};
use super::machine::Machine;
use crate::expr::Expr;

impl Body<'_> {
    /// The instructions at which the function gives up on making any of `calls`. Those that also
    /// run after one of them are left out, since a hit there would tell nothing.
    pub fn ways_past(&self, calls: &[u64]) -> Vec<Instruction> {
        let steps = Vec::from_iter(self.instructions.iter().flat_map(|from| {
            let next = goes_on(self.binary, from).then(|| from.next_ip());
            let successors = next.into_iter().chain(jump_target(from));
            successors.map(|to| (from.ip(), to))
        }));
        let after = reachable(calls, steps.iter().copied());
        let before = reachable(calls, steps.iter().map(|&(from, to)| (to, from)));
        let turns = steps.iter().filter(|(from, to)| {
            before.contains(from) && !before.contains(to) && !after.contains(to)
        });
        let positions = BTreeSet::from_iter(turns.filter_map(|(_, to)| self.position(*to)));
        Vec::from_iter(positions.into_iter().map(|at| self.instructions[at]))
    }

    /// The instruction that runs only when `call` has returned true, and the register that still
    /// holds the call's first argument there.
    pub fn when_true(&self, call: &Instruction) -> Option<(u64, Expr)> {
        let (_, mut machine) = self.lead_up(call);
        let argument = machine.argument(0);
        machine.skip_call();
        let mut ahead = self.instructions[self.position(call.ip())? + 1..].iter();
        let test = ahead.find(|next| !passes_over(&mut machine, next))?;
        let is_of_result = test.mnemonic() == Mnemonic::Test
            && [test.op0_register(), test.op1_register()] == [Register::AL; 2];
        let branch = ahead.next().filter(|_| is_of_result)?;
        let address = match (branch.condition_code(), jump_target(branch)?) {
            (ConditionCode::ne, taken) => taken,
            (ConditionCode::e, _) => branch.next_ip(),
            _ => return None,
        };
        let way = self.only_way_to(&self.instructions[self.position(address)?])?;
        let holder = (machine.registers.iter()).position(|held| *held == argument)?;
        (way.ip() == branch.ip()).then(|| (address, Expr::register(holder as u8)))
    }
}

/// Runs `instruction` if it is a copy that leaves a call's result alone.
fn passes_over(machine: &mut Machine, instruction: &Instruction) -> bool {
    let is_harmless = matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Movzx)
        && instruction.op0_register().full_register() != Register::RAX;
    if is_harmless {
        machine.execute(instruction);
    }
    is_harmless
}

/// All that `steps` lead to from `starts`, and those themselves.
fn reachable(starts: &[u64], steps: impl Iterator<Item = (u64, u64)>) -> BTreeSet<u64> {
    let steps = BTreeSet::from_iter(steps);
    let (mut reached, mut waiting) = (BTreeSet::new(), starts.to_vec());
    while let Some(from) = waiting.pop() {
        if reached.insert(from) {
            waiting.extend(steps.range((from, 0)..=(from, u64::MAX)).map(|(_, to)| to));
        }
    }
    reached
}
