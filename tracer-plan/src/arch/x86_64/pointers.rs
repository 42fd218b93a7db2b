//! Places in the code that only data leads to: jump tables, and addresses that need no relocation.
//!
//! Whatever looks like one is taken for one. A false find costs a move, and a miss a wrong count.

use iced_x86::Instruction;
use object::{Object, ObjectKind, ObjectSymbol, elf};

use crate::elf::{Binary, section};

impl Binary {
    /// Whether the file is loaded at the addresses that it states, so that any number may be one.
    pub(super) fn has_fixed_addresses(&self) -> bool {
        self.elf().kind() == ObjectKind::Executable
    }

    /// The numbers in `instruction` that are addresses in this binary.
    pub(super) fn addresses_in(&self, instruction: Instruction) -> impl Iterator<Item = u64> {
        let immediates =
            (0..instruction.op_count()).filter_map(move |it| instruction.try_immediate(it).ok());
        let displacement = (!instruction.is_ip_rel_memory_operand()
            && instruction.near_branch_target() == 0)
            .then(|| instruction.memory_displacement64());
        immediates
            .chain(displacement)
            .filter(|it| self.contains(*it))
    }

    /// `named` is every address that an instruction names, sorted.
    pub(super) fn entries_from_data(&self, named: &[u64]) -> Vec<u64> {
        let elf = self.elf();
        // Other binaries may call a label that has no type.
        let mut found: Vec<_> = elf.dynamic_symbols().map(|it| it.address()).collect();

        // A table holds distances from its own start, and ends by the next thing that is named.
        let ends = named.iter().copied().skip(1).chain([u64::MAX]);
        for (&table, end) in named.iter().zip(ends) {
            if self.is_code(table) && self.function_range(table).is_some() {
                continue;
            }
            let rows = self
                .bytes_from(table)
                .as_chunks()
                .0
                .iter()
                .take((end - table).div_ceil(4) as usize);
            let targets = rows.map(|it| table.wrapping_add_signed(i32::from_le_bytes(*it).into()));
            found.extend(targets.take_while(|it| self.is_code(*it)));
        }

        // A packed relocation leaves its pointer in place, as a fixed address does.
        let (is_fixed, is_packed) = (
            self.has_fixed_addresses(),
            section(&elf, ".relr.dyn").is_some(),
        );
        for segment in self
            .segments
            .iter()
            .filter(|it| is_fixed || is_packed && it.flags & elf::PF_W != 0)
        {
            let aligned = segment.addresses.start.saturating_add(7) & !7;
            let words = self
                .bytes_from(aligned)
                .as_chunks()
                .0
                .iter()
                .map(|it| u64::from_le_bytes(*it));
            found.extend(words.filter(|it| self.is_code(*it)));
        }
        found
    }
}
