//! What the loader will write into a binary's pointers.

use std::sync::Arc;

use foldhash::HashMap;
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf};

use super::{Elf, symbols};

#[derive(Default)]
pub struct Relocations {
    /// Slots of the global offset table, and the symbol that each will point to.
    slots: HashMap<u64, Arc<str>>,
    /// Pointers into the binary itself.
    pointers: HashMap<u64, u64>,
}

impl Relocations {
    pub(super) fn read(elf: &Elf<'_>) -> Self {
        let mut all = Self::default();
        let symbols = (elf.dynamic_symbol_table()).filter(|_| symbols::names_fit(elf, true));
        let mut names = HashMap::<_, Arc<str>>::default();
        for (address, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let RelocationFlags::Elf { r_type } = relocation.flags() else {
                continue;
            };
            let symbol = match (relocation.target(), &symbols) {
                (RelocationTarget::Symbol(index), Some(table)) => table.symbol_by_index(index).ok(),
                _ => None,
            };
            let addend = relocation.addend().cast_unsigned();
            match (r_type, symbol) {
                (elf::R_X86_64_RELATIVE, _) => {
                    all.pointers.insert(address, addend);
                }
                (elf::R_X86_64_64, Some(symbol)) if !symbol.is_undefined() => {
                    all.pointers
                        .insert(address, symbol.address().wrapping_add(addend));
                }
                (elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT, Some(symbol)) => {
                    let name = names.entry(symbol.index());
                    let name = name.or_insert_with(|| symbol.name().unwrap_or_default().into());
                    all.slots.insert(address, name.clone());
                }
                _ => {}
            }
        }
        all
    }

    pub fn symbol_in(&self, slot: u64) -> Option<&str> {
        self.slots.get(&slot).map(|name| &**name)
    }

    pub fn slots_of(&self, symbol: &str) -> impl Iterator<Item = u64> {
        self.slots
            .iter()
            .filter(move |(_, name)| ***name == *symbol)
            .map(|(slot, _)| *slot)
    }

    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        self.pointers.get(&address).copied()
    }

    pub fn pointer_targets(&self) -> impl Iterator<Item = u64> {
        self.pointers.values().copied()
    }
}
