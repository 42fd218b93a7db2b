//! The functions and variables that a binary defines.

use std::ops::Range;

use object::read::elf::{ElfSymbol64, SectionHeader};
use object::{LittleEndian, Object, ObjectSymbol, elf};

use super::{Binary, Content, Elf, FunctionPart, SymbolName, debug_file, limits};

type ElfSymbol<'data, 'file> = ElfSymbol64<'data, 'file, LittleEndian, &'data Content>;

#[derive(Clone, Debug)]
pub struct Symbol {
    /// As the linker knows it, less any version.
    pub linker_name: Box<str>,
    /// For a thread-local, its offset in the binary's block.
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub is_exported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    /// An IFUNC: its address is that of code that picks the implementation at load.
    Resolver,
    Data,
    ThreadLocal,
}

impl Symbol {
    pub fn name(&self) -> SymbolName<'_> {
        SymbolName::new(&self.linker_name)
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    pub fn is_code(&self) -> bool {
        matches!(self.kind, SymbolKind::Function | SymbolKind::Resolver)
    }
}

pub struct Symbols {
    /// By address; aliases with the plainest name first.
    defined: Vec<Symbol>,
    /// The few symbols of `defined` that are cold parts.
    cold: Vec<Symbol>,
    imports: Vec<Box<str>>,
    is_stripped: bool,
}

impl Symbols {
    pub(super) fn read(binary: &Binary) -> Self {
        let elf = binary.elf();
        let has_names = names_fit(&elf, true);
        let dynamic = || elf.dynamic_symbols().take_while(|_| has_names);
        let mut defined: Vec<_> = dynamic().filter_map(|it| parse(&it, true)).collect();
        let exported = defined.len();
        let mut add_table = |elf: &Elf<'_>| {
            if names_fit(elf, false) {
                defined.extend(elf.symbols().filter_map(|it| parse(&it, false)));
            }
        };
        if elf.symbol_table().is_some() {
            add_table(&elf);
        } else if let Some(file) =
            debug_file::separate(binary).or_else(|| debug_file::embedded(binary))
        {
            add_table(&file.elf());
        }
        let is_stripped = defined.len() == exported;

        // The sort is stable, so of two entries for one symbol the exported one is kept.
        defined.sort_by(|a, b| order(a).cmp(&order(b)));
        defined.dedup_by(|a, b| order(a) == order(b));
        let imports = dynamic().filter(ObjectSymbol::is_undefined);
        Self {
            cold: defined
                .iter()
                .filter(|it| it.name().part == FunctionPart::Cold)
                .cloned()
                .collect(),
            defined,
            imports: imports
                .filter_map(|it| Some(it.name().ok()?.into()))
                .collect(),
            is_stripped,
        }
    }

    pub fn all(&self) -> &[Symbol] {
        &self.defined
    }

    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Symbol> {
        self.defined
            .iter()
            .filter(move |it| *it.linker_name == *name)
    }

    /// The address of the function with this linker name.
    pub fn function(&self, name: &str) -> Option<u64> {
        self.named(name)
            .find(|it| it.kind == SymbolKind::Function)
            .map(|it| it.address)
    }

    pub fn containing(&self, address: u64) -> Option<&Symbol> {
        let before = &self.defined[..self.defined.partition_point(|it| it.address <= address)];
        let nearest = before.last()?.address;
        before[before.partition_point(|it| it.address < nearest)..]
            .iter()
            .filter(|it| it.kind != SymbolKind::ThreadLocal)
            .find(|it| it.address == address || it.range().contains(&address))
    }

    /// The addresses at which functions begin, from `address` on.
    pub fn starts_from(&self, address: u64) -> impl Iterator<Item = u64> {
        self.defined[self.defined.partition_point(|it| it.address < address)..]
            .chunk_by(|a, b| a.address == b.address)
            .filter(|aliases| aliases.iter().any(Symbol::is_code))
            .map(|aliases| aliases[0].address)
    }

    pub fn cold_parts<'a>(&'a self, function: &Symbol) -> impl Iterator<Item = &'a Symbol> {
        let is_its = |rest: &str| rest.starts_with(".cold");
        self.cold.iter().filter(move |it| {
            it.linker_name
                .strip_prefix(&*function.linker_name)
                .is_some_and(is_its)
        })
    }

    pub fn imports(&self) -> &[Box<str>] {
        &self.imports
    }

    /// Whether only the exported symbols are known.
    pub fn is_stripped(&self) -> bool {
        self.is_stripped
    }
}

fn order(symbol: &Symbol) -> (u64, bool, usize, &str) {
    let name = &symbol.linker_name;
    (symbol.address, name.starts_with('_'), name.len(), name)
}

/// Whether a symbol table's names can be copied in proportion to its size. Warns if not.
pub(super) fn names_fit(elf: &Elf<'_>, is_dynamic: bool) -> bool {
    let table = match is_dynamic {
        true => elf.elf_dynamic_symbol_table(),
        false => elf.elf_symbol_table(),
    };
    let size = |index| {
        let header = elf.elf_section_table().section(index);
        header.map_or(0, |it| it.sh_size(LittleEndian))
    };
    let stored = size(table.section()).saturating_add(size(table.string_section()));
    let room = (stored.saturating_mul(limits::NAME_SHARING)).min(limits::ALL_NAME_BYTES);
    let left = table.iter().skip(1).try_fold(room, |room, symbol| {
        let name = table.symbol_name(LittleEndian, symbol);
        room.checked_sub(name.map_or(limits::NAME_BYTES, <[u8]>::len) as u64)
    });
    if left.is_none() {
        elf.data().warnings.push(format!(
            "a symbol table of {} is not read: its names are unreadable, or far larger than it is",
            elf.data().name
        ));
    }
    left.is_some()
}

fn parse(symbol: &ElfSymbol<'_, '_>, is_exported: bool) -> Option<Symbol> {
    let kind = match symbol.elf_symbol().st_type() {
        elf::STT_FUNC => SymbolKind::Function,
        elf::STT_GNU_IFUNC => SymbolKind::Resolver,
        elf::STT_OBJECT => SymbolKind::Data,
        elf::STT_TLS => SymbolKind::ThreadLocal,
        _ => return None,
    };
    symbol.section_index()?;
    Some(Symbol {
        linker_name: symbol.name().ok()?.split('@').next()?.into(),
        address: symbol.address(),
        size: symbol.size(),
        kind,
        is_exported,
    })
}
