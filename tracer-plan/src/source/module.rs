//! A binary as the rules see it, and what its symbols alone say of an address.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use trace_format::definition::Location;

use super::names;
use super::rules::{Owner, Rules};
use crate::arch::{Binary, Callee};
use crate::elf::{Line, Lines};
use crate::profile::{Pattern, Purpose};

pub struct Module {
    pub binary: Arc<Binary>,
    pub owner: Owner,
    /// Somebody else wrote it, though it may do the program's work.
    pub is_library: bool,
    pub(super) rules: Arc<Rules>,
    linked: OnceLock<Vec<(Pattern, Owner)>>,
    lines: OnceLock<Option<Mutex<Lines>>>,
}

/// A function that an address lies in. Those that were inlined give it several.
#[derive(Clone, Debug)]
pub struct Scope {
    pub name: Arc<str>,
    /// Whether that name is more than its binary and its address.
    pub is_named: bool,
    pub owner: Owner,
    /// What the program wants by calling it, if it is an entry point.
    pub purpose: Option<Purpose>,
    pub(super) line: Option<Line>,
}

impl Module {
    pub fn new(binary: Arc<Binary>, rules: Arc<Rules>) -> Self {
        Self {
            owner: rules.owner_of_binary(&binary),
            is_library: rules.is_library(&binary),
            binary,
            rules,
            linked: OnceLock::new(),
            lines: OnceLock::new(),
        }
    }

    /// Reads all that [`Self::scope`] and the unwinder need, after which they are quick.
    pub fn read_tables(&self) {
        self.binary.symbols();
        self.binary.unwind_index();
        self.binary.relocations();
        self.linked();
    }

    /// The function that holds `address`, by its symbol or else by where it begins.
    pub fn scope(&self, address: u64) -> Scope {
        let symbol = self.binary.symbols().containing(address);
        let name = symbol.and_then(|symbol| names::authored(&symbol.linker_name));
        if let Some(name) = name {
            return self.named_scope(&name, self.owner);
        }
        let file = self.binary.file_name();
        let (name, owner) = match (symbol, self.binary.function_range(address)) {
            (Some(symbol), _) => (names::shortened(&symbol.linker_name), self.owner),
            _ if self.binary.is_linkage_table(address) => match self.owner {
                Owner::Program => (format!("{file}+plt"), Owner::System),
                owner => (format!("{file}+plt"), owner),
            },
            (None, Some(function)) => (format!("{file}+{:#x}", function.start), self.owner),
            (None, None) => (file, self.owner),
        };
        Scope::unnamed(&name, owner)
    }

    /// The name of a function that this binary calls.
    pub fn name_of(&self, callee: Callee<'_>) -> Option<String> {
        match callee {
            Callee::Import(name) => names::authored(name),
            Callee::Local(address) => {
                names::authored(&self.binary.symbols().containing(address)?.linker_name)
            }
            Callee::Hook | Callee::Computed => None,
        }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// A function is `owner`'s, unless that is the program and its name says otherwise.
    pub(super) fn named_scope(&self, name: &str, owner: Owner) -> Scope {
        let (entry_point, plain) = (self.rules.entry_point(name), names::plain(name));
        let linked = || {
            let mut linked = self.linked().iter();
            let found = linked.find(|(pattern, _)| pattern.matches(&plain));
            found.map(|(_, owner)| *owner)
        };
        let owner = match owner {
            Owner::Program => {
                (entry_point.map(|(_, owner)| owner).or_else(linked)).unwrap_or(owner)
            }
            _ => owner,
        };
        Scope {
            name: names::shortened(name).into(),
            is_named: true,
            owner,
            purpose: entry_point.map(|(purpose, _)| purpose),
            line: None,
        }
    }

    /// `None` without DWARF. The first call reads all of it.
    pub(super) fn with_lines<T>(&self, read: impl FnOnce(&Lines) -> Option<T>) -> Option<T> {
        let load = || (self.binary.read_lines(&self.rules.dwarf_room)).map(Mutex::new);
        let lines = self.lines.get_or_init(load).as_ref()?;
        read(&lines.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn linked(&self) -> &[(Pattern, Owner)] {
        (self.linked).get_or_init(|| self.rules.linked_into(&self.binary))
    }
}

impl Scope {
    pub fn unnamed(name: &str, owner: Owner) -> Self {
        Self {
            name: name.into(),
            is_named: false,
            owner,
            purpose: None,
            line: None,
        }
    }

    /// Whether its location is more than an address.
    pub fn tells_its_source(&self) -> bool {
        self.is_named || self.line.is_some()
    }

    pub fn location(&self) -> Location {
        Location {
            function: self.name.to_string(),
            file: self.line.as_ref().map(|line| line.file.to_string()),
            line: self.line.as_ref().and_then(|line| line.number),
        }
    }
}
