//! An index of every address in a binary that control can reach other than by falling into it.
//!
//! All the code is decoded once. Instructions vary in length, so decoding starts afresh at each
//! known function, and data among the code can mislead it only up to the next one.

use std::ops::RangeInclusive;

use iced_x86::{FlowControl, Mnemonic, OpKind};

use super::decode::{global_operand, instructions};
use super::pointers::{entries_from_data, has_fixed_addresses, numbers_in};
use crate::elf::ElfFile;

/// Each list is sorted.
pub struct Branches {
    /// Branch targets, function starts, and code whose address is taken.
    entries: Vec<u64>,
    /// Where each call or jump leads, or the slot that it goes through, and its own address.
    references: Vec<(u64, u64)>,
    /// Each address that a `lea` takes, and the address of the `lea`.
    taken: Vec<(u64, u64)>,
}

impl Branches {
    pub fn scan(elf: &ElfFile) -> Self {
        let unwound = elf.unwind_index().starts_from(0);
        let starts = sorted(unwound.chain(elf.symbols().starts_from(0)).collect());
        let is_fixed = has_fixed_addresses(elf);
        let mut entries = starts.clone();
        entries.extend(elf.relocations().pointers.values());
        let (mut references, mut taken) = (Vec::new(), Vec::new());
        for code in elf.code_segments().map(|segment| &segment.addresses) {
            let mut cuts = vec![code.start];
            cuts.extend(starts.iter().filter(|start| code.contains(start)));
            cuts.push(code.end);
            let stretches = cuts.array_windows().map(|&[start, end]| {
                instructions(elf, start).take_while(move |next| next.ip() < end)
            });
            for instruction in stretches.flatten() {
                if is_fixed {
                    entries.extend(numbers_in(instruction).filter(|number| elf.contains(*number)));
                }
                let target = match global_operand(&instruction) {
                    _ if instruction.op0_kind() == OpKind::NearBranch64 => {
                        instruction.near_branch_target()
                    }
                    Some(address) => address,
                    None => continue,
                };
                if instruction.flow_control() != FlowControl::Next {
                    references.push((target, instruction.ip()));
                } else if instruction.mnemonic() == Mnemonic::Lea {
                    taken.push((target, instruction.ip()));
                } else {
                    continue;
                }
                entries.push(target);
            }
        }
        entries = sorted(entries);
        entries.extend(entries_from_data(elf, &entries));
        references.sort_unstable();
        taken.sort_unstable();
        Self {
            entries: sorted(entries),
            references,
            taken,
        }
    }

    pub fn enters(&self, addresses: RangeInclusive<u64>) -> bool {
        let first = (self.entries).partition_point(|entry| entry < addresses.start());
        (self.entries.get(first)).is_some_and(|entry| addresses.contains(entry))
    }

    /// The addresses of the calls and jumps to `target`, or through it if it is a slot.
    pub fn sources(&self, target: u64) -> impl Iterator<Item = u64> {
        paired_with(&self.references, target)
    }

    /// The addresses of the instructions that take the address `target`.
    pub fn takers(&self, target: u64) -> impl Iterator<Item = u64> {
        paired_with(&self.taken, target)
    }
}

fn sorted(mut addresses: Vec<u64>) -> Vec<u64> {
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

fn paired_with(pairs: &[(u64, u64)], wanted: u64) -> impl Iterator<Item = u64> {
    let rest = &pairs[pairs.partition_point(|(target, _)| *target < wanted)..];
    (rest.iter()).map_while(move |(target, source)| (*target == wanted).then_some(*source))
}
