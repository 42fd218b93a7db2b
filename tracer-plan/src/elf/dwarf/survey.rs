//! One pass over a binary's DWARF, before `addr2line` is let loose on it.
//!
//! That crate follows nested entries by recursion, and keeps a copy of a table for each entry that
//! refers to it. So a small file could exhaust the stack or the memory, and is refused here. The
//! pass also notes the function around each lambda, which only the nesting of entries tells.

use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Section, Unit};

use super::entries::Bytes;
use crate::elf::OpenError;

/// Compilers nest entries a few dozen deep.
const MAX_DEPTH: usize = 256;

/// Units may share a table, so all that they refer to may be this many times as large as the tables.
const SHARING: usize = 8;

/// For a method of a class that has no name and is local to a function: that class and function.
pub type Closures = HashMap<DebugInfoOffset, (DebugInfoOffset, DebugInfoOffset)>;

#[derive(Clone, Copy, Default)]
struct Surroundings {
    function: Option<DebugInfoOffset>,
    closure: Option<DebugInfoOffset>,
}

struct Survey {
    closures: Closures,
    /// How many more bytes of tables may be referred to.
    room: usize,
}

pub fn survey(dwarf: &Dwarf<Bytes<'_>>) -> Result<Closures, OpenError> {
    let tables = [
        dwarf.debug_info.reader(),
        dwarf.debug_abbrev.reader(),
        dwarf.debug_line.reader(),
        dwarf.ranges.debug_ranges().reader(),
        dwarf.ranges.debug_rnglists().reader(),
    ];
    let mut survey = Survey {
        closures: Closures::default(),
        room: SHARING * tables.iter().map(|table| table.len()).sum::<usize>(),
    };
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        survey.read_unit(dwarf, &dwarf.unit(header)?)?;
    }
    Ok(survey.closures)
}

impl Survey {
    fn read_unit(
        &mut self,
        dwarf: &Dwarf<Bytes<'_>>,
        unit: &Unit<Bytes<'_>>,
    ) -> Result<(), OpenError> {
        let (mut entries, mut stack) = (unit.entries_raw(None)?, Vec::<Surroundings>::new());
        while !entries.is_empty() {
            stack.truncate(entries.next_depth().try_into().unwrap_or(0));
            let position = entries.next_offset().to_debug_info_offset(&unit.header);
            let Some(form) = entries.read_abbreviation()? else {
                continue;
            };
            let has = |name| form.attributes().iter().any(|spec| spec.name() == name);
            if has(gimli::DW_AT_ranges) {
                for spec in form.attributes() {
                    let attribute = entries.read_attribute(*spec)?;
                    if attribute.name() == gimli::DW_AT_ranges {
                        self.count_ranges(dwarf, unit, attribute.value())?;
                    }
                }
            } else {
                entries.skip_attributes(form.attributes())?;
            }
            let mut inner = stack.last().copied().unwrap_or_default();
            let closure = inner.closure.take();
            match form.tag() {
                gimli::DW_TAG_subprogram => {
                    (self.closures).extend(position.zip(closure.zip(inner.function)));
                    inner.function = position;
                }
                gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type => {
                    inner.closure = position.filter(|_| !has(gimli::DW_AT_name));
                }
                _ => {}
            }
            if let Some(program) = unit.line_program.as_ref().filter(|_| stack.is_empty()) {
                self.count(match form.tag() {
                    gimli::DW_TAG_compile_unit => program.header().unit_length(),
                    _ => program.header().file_names().len(),
                })?;
            }
            stack.extend(form.has_children().then_some(inner));
            if stack.len() > MAX_DEPTH {
                return Err(OpenError::OverLimit("its entries nest over 256 deep"));
            }
        }
        Ok(())
    }

    fn count_ranges<'a>(
        &mut self,
        dwarf: &Dwarf<Bytes<'a>>,
        unit: &Unit<Bytes<'a>>,
        list: AttributeValue<Bytes<'a>>,
    ) -> Result<(), OpenError> {
        if let Some(offset) = dwarf.attr_ranges_offset(unit, list)? {
            let mut ranges = dwarf.raw_ranges(unit, offset)?;
            while ranges.next()?.is_some() {
                self.count(size_of::<gimli::Range>())?;
            }
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<(), OpenError> {
        let excess = OpenError::OverLimit("it refers to the same tables too often");
        self.room = self.room.checked_sub(bytes).ok_or(excess)?;
        Ok(())
    }
}
