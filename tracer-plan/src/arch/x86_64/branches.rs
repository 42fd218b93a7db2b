//! Every place in a binary that control can reach other than by falling into it.

use std::ops::{Range, RangeInclusive};

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};

use super::Target;
use crate::elf::{Binary, SymbolKind};

pub struct Branches {
    /// Sorted: branch targets, function starts, and code whose address is taken.
    entries: Vec<u64>,
    /// Sorted pairs of where a call or jump leads, or the slot that it goes through, and its own
    /// address.
    references: Vec<(u64, u64)>,
    /// The same for each address that a `lea` takes.
    taken: Vec<(u64, u64)>,
}

impl Branches {
    pub fn scan(binary: &Binary) -> Self {
        let symbols = binary.symbols().all().iter().filter(|it| it.is_code());
        let mut starts: Vec<_> = binary
            .frames()
            .starts()
            .chain(symbols.map(|it| it.address))
            .collect();
        starts.sort_unstable();
        starts.dedup();

        let is_fixed = binary.has_fixed_addresses();
        let mut entries = starts.clone();
        entries.extend(binary.relocations().pointer_targets());
        let (mut references, mut taken) = (Vec::new(), Vec::new());
        for segment in binary.code_segments() {
            for stretch in split(&segment.addresses, &starts) {
                for it in binary
                    .instructions(stretch.start)
                    .take_while(|it| it.ip() < stretch.end)
                {
                    if is_fixed {
                        entries.extend(binary.addresses_in(it));
                    }
                    let target = match it.op0_kind() {
                        OpKind::NearBranch64 => it.near_branch_target(),
                        _ if it.is_ip_rel_memory_operand() => it.ip_rel_memory_address(),
                        _ => continue,
                    };
                    if it.flow_control() != FlowControl::Next {
                        references.push((target, it.ip()));
                    } else if it.mnemonic() == Mnemonic::Lea {
                        taken.push((target, it.ip()));
                    } else {
                        continue;
                    }
                    entries.push(target);
                }
            }
        }
        entries.sort_unstable();
        entries.dedup();
        entries.extend(binary.entries_from_data(&entries));
        entries.sort_unstable();
        entries.dedup();
        references.sort_unstable();
        taken.sort_unstable();
        Self {
            entries,
            references,
            taken,
        }
    }

    pub fn enters(&self, addresses: RangeInclusive<u64>) -> bool {
        let first = self.entries.partition_point(|it| it < addresses.start());
        self.entries
            .get(first)
            .is_some_and(|it| addresses.contains(it))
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

fn paired_with(sorted: &[(u64, u64)], key: u64) -> impl Iterator<Item = u64> {
    let first = sorted.partition_point(|it| it.0 < key);
    sorted[first..]
        .iter()
        .take_while(move |it| it.0 == key)
        .map(|it| it.1)
}

impl Binary {
    /// This binary's calls and tail calls of the function `name`, wherever that is defined.
    pub fn calls_of(&self, name: &str) -> Vec<Instruction> {
        let branches = self.branches();
        let defined = self
            .symbols()
            .named(name)
            .filter(|it| it.kind == SymbolKind::Function);
        let mut targets: Vec<_> = defined.map(|it| it.address).collect();
        for slot in self.relocations().slots_of(name) {
            targets.push(slot);
            // A stub is entered at its jump, or at the 4-byte `endbr64` before it.
            let stubs = branches
                .sources(slot)
                .filter(|it| self.is_linkage_table(*it));
            targets.extend(stubs.flat_map(|jump| [jump, jump.wrapping_sub(4)]));
        }
        let is_call = |it: &Instruction| match self.target(it) {
            Target::Address(target) => {
                let loops = !it.is_call_near()
                    && self
                        .function_range(target)
                        .is_some_and(|own| own.contains(&it.ip()));
                !loops && !self.is_linkage_table(target)
            }
            Target::Import(import) => import == name && !self.is_linkage_table(it.ip()),
            Target::Unknown => false,
        };
        let sources = targets
            .into_iter()
            .flat_map(|target| branches.sources(target));
        sources
            .filter_map(|it| self.instruction_at(it))
            .filter(is_call)
            .collect()
    }
}

/// Cuts `whole` at each of the sorted `starts`, where decoding is sure to be in step.
fn split(whole: &Range<u64>, starts: &[u64]) -> Vec<Range<u64>> {
    let inner = starts.iter().copied().filter(|it| whole.contains(it));
    let cuts: Vec<_> = [whole.start]
        .into_iter()
        .chain(inner)
        .chain([whole.end])
        .collect();
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}
