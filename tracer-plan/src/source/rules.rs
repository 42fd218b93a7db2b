//! Applies the `[frames]` tables of all profiles, and the system's, to a binary, a file or a name.
//!
//! Those of the built-in profiles hold whether or not their runtimes are probed: a spin in libgomp
//! is no work under any profile.

use std::sync::atomic::AtomicU64;

use super::names;
use crate::elf::{ElfFile, limits};
use crate::profile::{Frames, Pattern, Profile, Purpose};

/// Whose code it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Program,
    /// It does the program's work, but comes from somebody else's header.
    Library,
    /// It does whatever its caller is doing.
    System,
    Runtime,
    /// It was compiled into the program, from a runtime's header.
    RuntimeHeader,
}

pub struct Rules {
    tables: Vec<Table>,
    /// How many more bytes of DWARF the modules may keep between them.
    pub(super) dwarf_room: AtomicU64,
}

struct Table {
    owner: Owner,
    detect: Vec<String>,
    frames: Frames,
}

impl Rules {
    /// `profiles` come before the built-in ones.
    pub fn new(profiles: &[Profile]) -> Self {
        let table = |profile: &Profile| Table {
            owner: Owner::Runtime,
            detect: profile.detect.clone(),
            frames: profile.frames.clone(),
        };
        let mut tables = Vec::from_iter(profiles.iter().map(table));
        tables.extend(Profile::built_in().map(|profile| table(&profile)));
        tables.push(Table {
            owner: Owner::System,
            detect: Vec::new(),
            frames: Frames::of_system(),
        });
        Self {
            tables,
            dwarf_room: limits::ALL_DWARF_BYTES.into(),
        }
    }

    /// What a call of the function with this readable name is for, and whose function it is.
    pub fn entry_point(&self, name: &str) -> Option<(Purpose, Owner)> {
        let name = names::plain(name);
        self.tables.iter().find_map(|table| {
            let mut entry_points = table.frames.entry_points.iter();
            let (_, purpose) = entry_points.find(|(pattern, _)| pattern.matches(&name))?;
            Some((*purpose, table.owner))
        })
    }

    pub(super) fn owner_of_binary(&self, binary: &ElfFile) -> Owner {
        let matches = |pattern: &Pattern| pattern.matches_binary(binary);
        let mut tables = self.tables.iter();
        let table = tables.find(|table| table.frames.binaries.iter().any(matches));
        table.map_or(Owner::Program, |table| table.owner)
    }

    pub(super) fn is_library(&self, binary: &ElfFile) -> bool {
        let mut patterns = self.tables.iter().flat_map(|table| &table.frames.libraries);
        patterns.any(|pattern| pattern.matches_binary(binary))
    }

    /// The names of the functions that `binary` has from others, and whose they are.
    pub(super) fn linked_into(&self, binary: &ElfFile) -> Vec<(Pattern, Owner)> {
        let is_linked = |table: &&Table| table.detect.iter().all(|names| binary.defines(names));
        let mut linked = Vec::new();
        for table in self.tables.iter().filter(is_linked) {
            let patterns = table.frames.functions.iter();
            linked.extend(patterns.map(|pattern| (pattern.clone(), table.owner)));
        }
        linked
    }

    /// Whether any runtime has a function with this readable name.
    pub fn is_of_a_runtime(&self, name: &str) -> bool {
        let mut runtimes = (self.tables.iter()).filter(|table| table.owner == Owner::Runtime);
        runtimes.any(|table| any_matches(&table.frames.functions, name))
    }

    pub(super) fn owner_of_file(&self, path: &str) -> Owner {
        let find = |list: fn(&Frames) -> &[Pattern]| {
            (self.tables.iter()).find(|table| any_matches(list(&table.frames), path))
        };
        match find(|frames| &frames.headers).map(|table| table.owner) {
            Some(Owner::Runtime) => Owner::RuntimeHeader,
            Some(owner) => owner,
            None if find(|frames| &frames.library_headers).is_some() => Owner::Library,
            None => Owner::Program,
        }
    }
}

fn any_matches(patterns: &[Pattern], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}
