//! Reads all of a binary's DWARF once, for where each function is described and which were inlined.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use gimli::{DebugInfoOffset, DwAt, DwarfSections};

use super::entries::{self, Entry, LONGEST_CHAIN, Units};
use super::sections;
use super::types::ResultType;
use crate::elf::content::Content;
use crate::elf::limits;

pub struct DebugInfo {
    sections: DwarfSections<Vec<u8>>,
    unit_starts: Vec<DebugInfoOffset>,
    /// The entry of the function at each address.
    functions: HashMap<u64, DebugInfoOffset>,
    inlined: BTreeSet<String>,
}

/// A line and a column.
type SourcePlace = [Option<u64>; 2];

#[derive(Default)]
struct Scan {
    functions: HashMap<u64, DebugInfoOffset>,
    /// Each function that was inlined, and where, unless that is more than one place.
    inlined: BTreeMap<DebugInfoOffset, Option<SourcePlace>>,
    /// The namespace or class around each entry that may need it for its name.
    parents: HashMap<DebugInfoOffset, DebugInfoOffset>,
}

/// What lies around an entry.
#[derive(Clone, Copy, Default)]
struct Surroundings {
    scope: Option<DebugInfoOffset>,
    /// A linker that discards a function keeps its entries.
    is_in_code: bool,
}

impl DebugInfo {
    /// `debug_file` is asked only if the binary has no DWARF of its own.
    pub(in crate::elf) fn read(
        binary: &Content,
        debug_file: impl FnOnce() -> Option<Content>,
        is_code: impl Fn(u64) -> bool,
    ) -> Option<Self> {
        let debug_file = LazyCell::new(debug_file);
        let content = sections::holder(binary, &debug_file)?;
        let warn = |cause| {
            let (name, loss) = (&content.name, "so inlined calls go unnoticed");
            (content.warnings).push(format!("the DWARF of {name} is not read, {loss}: {cause}"));
        };
        let sections = sections::load(content).map_err(warn).ok()?;
        let unit_starts = entries::unit_starts(&sections);

        let (units, mut scan) = (Units::new(&sections, &unit_starts), Scan::default());
        for start in &unit_starts {
            scan.read_unit(&units, *start, &is_code);
        }
        Some(Self {
            inlined: scan.inlined_names(&units),
            functions: scan.functions,
            sections,
            unit_starts,
        })
    }

    /// The linker names of the functions that were inlined somewhere. One that has no such name
    /// gives its name in the source.
    pub fn inlined(&self) -> impl Iterator<Item = &str> {
        self.inlined.iter().map(String::as_str)
    }

    pub fn describes(&self, function: u64) -> bool {
        self.functions.contains_key(&function)
    }

    /// What the function at this address returns, if that is a struct, a class or a union.
    pub fn result_of(&self, function: u64) -> Option<ResultType> {
        let units = Units::new(&self.sections, &self.unit_starts);
        ResultType::of(&units.entry(*self.functions.get(&function)?)?)
    }
}

impl Scan {
    /// Stops at the first entry that cannot be read.
    fn read_unit(
        &mut self,
        units: &Units<'_>,
        start: DebugInfoOffset,
        is_code: &impl Fn(u64) -> bool,
    ) -> Option<()> {
        let unit = units.unit(start)?;
        let (mut entries, mut stack) = (unit.entries_raw(None).ok()?, Vec::<Surroundings>::new());
        while !entries.is_empty() {
            stack.truncate(entries.next_depth().try_into().ok()?);
            let position = entries.next_offset().to_debug_info_offset(&unit.header)?;
            let Some(form) = entries.read_abbreviation().ok()? else {
                continue;
            };
            entries.skip_attributes(form.attributes()).ok()?;
            let has = |name: DwAt| form.attributes().iter().any(|spec| spec.name() == name);
            let outer = stack.last().copied().unwrap_or_default();
            let mut inner = outer;
            match form.tag() {
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_structure_type => {
                    (self.parents).extend(outer.scope.map(|scope| (position, scope)));
                    inner.scope = Some(position);
                }
                gimli::DW_TAG_subprogram => {
                    let scope = outer.scope.filter(|_| !has(gimli::DW_AT_linkage_name));
                    self.parents.extend(scope.map(|scope| (position, scope)));
                    inner.is_in_code = (has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges))
                        && self.add_function(&units.entry(position)?, is_code);
                }
                gimli::DW_TAG_inlined_subroutine if outer.is_in_code => {
                    self.add_inlined_call(&units.entry(position)?);
                }
                _ => {}
            }
            stack.extend(form.has_children().then_some(inner));
        }
        Some(())
    }

    /// Returns whether its code is in the binary.
    fn add_function(&mut self, entry: &Entry<'_, '_>, is_code: impl Fn(u64) -> bool) -> bool {
        let mut starts = entry.starts();
        starts.retain(|start| *start != 0 && is_code(*start));
        let described = |start: &u64| Some((*start, entry.position()?));
        self.functions.extend(starts.iter().filter_map(described));
        !starts.is_empty()
    }

    fn add_inlined_call(&mut self, call: &Entry<'_, '_>) {
        let place = [gimli::DW_AT_call_line, gimli::DW_AT_call_column].map(|at| call.number(at));
        if let Some(function) = call.reference(gimli::DW_AT_abstract_origin) {
            let only_place = self.inlined.entry(function).or_insert(Some(place));
            only_place.take_if(|only| *only != place);
        }
    }

    fn inlined_names(&self, units: &Units<'_>) -> BTreeSet<String> {
        let name = |(position, only_place): (&DebugInfoOffset, &Option<SourcePlace>)| {
            let function = units.entry(*position)?;
            let declared = [gimli::DW_AT_decl_line, gimli::DW_AT_decl_column]
                .map(|at| function.chain().find_map(|entry| entry.number(at)));
            // gcc splits a function's tail off, and may inline it again as if the declaration
            // called it. No call is missed by that.
            let is_rejoined = declared[1].is_some() && *only_place == Some(declared);
            self.name(units, &function).filter(|_| !is_rejoined)
        };
        let mut room = limits::DWARF_BYTES.most as usize;
        let fits = |name: &String| {
            room = room.saturating_sub(name.len());
            room > 0
        };
        self.inlined
            .iter()
            .filter_map(name)
            .take_while(fits)
            .collect()
    }

    fn name(&self, units: &Units<'_>, function: &Entry<'_, '_>) -> Option<String> {
        let linker_name = function.chain().find_map(|entry| {
            let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name];
            names.into_iter().find_map(|name| entry.text(name))
        });
        let mut parts = Vec::from_iter(linker_name);
        if parts.is_empty() {
            let named = function
                .chain()
                .find(|entry| entry.has(gimli::DW_AT_name))?;
            let parent = |position: &DebugInfoOffset| self.parents.get(position).copied();
            for position in std::iter::successors(named.position(), parent).take(LONGEST_CHAIN) {
                let entry = units.entry(position)?;
                let is_namespace = entry.tag() == Some(gimli::DW_TAG_namespace);
                let anonymous = is_namespace.then_some("(anonymous namespace)");
                parts.insert(0, entry.text(gimli::DW_AT_name).or(anonymous)?);
            }
        }
        let bytes: usize = parts.iter().map(|part| part.len()).sum();
        (bytes <= limits::NAME_BYTES).then(|| parts.join("::"))
    }
}
