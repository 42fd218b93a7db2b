//! What the loader will write into a binary's pointers.
//!
//! In position-independent code a pointer is blank in the file, and a relocation says what belongs
//! there: an address in the binary, or a symbol that the loader looks up in all of them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget};

use super::content::Elf;
use super::symbols::names_fit;

/// The numbers that an architecture gives to the relocations that matter here.
pub struct RelocationTypes {
    pub relative: u32,
    pub absolute: u32,
    pub slots: [u32; 2],
}

#[derive(Default)]
pub struct Relocations {
    /// Slots of the global offset table, and the symbol that each will point to.
    slots: HashMap<u64, Arc<str>>,
    /// Where each pointer into the binary itself lies, and where it leads.
    pub pointers: HashMap<u64, u64>,
    /// Where the loader writes into code, as it must if that is not position-independent.
    in_code: BTreeSet<u64>,
}

impl Relocations {
    pub(super) fn read(
        elf: &Elf<'_>,
        types: &RelocationTypes,
        is_code: impl Fn(u64) -> bool,
    ) -> Self {
        let mut all = Self::default();
        let symbols = (elf.dynamic_symbol_table()).filter(|_| names_fit(elf, true));
        let mut names = HashMap::<_, Arc<str>>::default();
        for (address, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            all.in_code.extend(is_code(address).then_some(address));
            let RelocationFlags::Elf { r_type } = relocation.flags() else {
                continue;
            };
            let symbol = match (relocation.target(), &symbols) {
                (RelocationTarget::Symbol(index), Some(table)) => table.symbol_by_index(index).ok(),
                _ => None,
            };
            let addend = relocation.addend().cast_unsigned();
            match symbol {
                _ if r_type == types.relative => all.pointers.extend([(address, addend)]),
                Some(symbol) if r_type == types.absolute && !symbol.is_undefined() => {
                    let target = symbol.address().wrapping_add(addend);
                    all.pointers.insert(address, target);
                }
                Some(symbol) if types.slots.contains(&r_type) => {
                    let name = names.entry(symbol.index());
                    let name = name.or_insert_with(|| symbol.name().unwrap_or_default().into());
                    all.slots.insert(address, name.clone());
                }
                _ => {}
            }
        }
        all
    }

    pub fn rewrites_code(&self, addresses: Range<u64>) -> bool {
        let next = self.in_code.range(addresses.start..).next();
        next.is_some_and(|address| addresses.contains(address))
    }

    pub fn symbol_in(&self, slot: u64) -> Option<&str> {
        self.slots.get(&slot).map(|name| &**name)
    }

    pub fn slots_of(&self, symbol: &str) -> impl Iterator<Item = u64> {
        let slots = self.slots.iter();
        slots.filter_map(move |(slot, name)| (**name == *symbol).then_some(*slot))
    }
}
