//! Follows references between DWARF's entries, within a unit or from one to another.
//!
//! A function's facts are spread over a chain: its code refers to the abstract function, and that
//! to the declaration in its class. Whatever cannot be read is taken to be absent.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

use gimli::{AttributeValue, DebugInfoOffset, DwAt, DwTag, Dwarf, DwarfSections, EndianSlice};
use gimli::{LittleEndian, Unit, UnitOffset};

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// No compiler makes a longer chain of entries for one function or one type.
pub const LONGEST_CHAIN: usize = 16;

pub struct Units<'a> {
    pub dwarf: Dwarf<Bytes<'a>>,
    /// Where each unit begins, in order.
    starts: &'a [DebugInfoOffset],
    /// A unit's tables can be far larger than it is, so only the latest is kept.
    latest: RefCell<Option<Rc<Unit<Bytes<'a>>>>>,
}

#[derive(Clone)]
pub struct Entry<'u, 'a> {
    units: &'u Units<'a>,
    unit: Rc<Unit<Bytes<'a>>>,
    offset: UnitOffset,
}

pub fn borrow(sections: &DwarfSections<Vec<u8>>) -> Dwarf<Bytes<'_>> {
    sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian))
}

pub fn unit_starts(sections: &DwarfSections<Vec<u8>>) -> Vec<DebugInfoOffset> {
    let mut headers = borrow(sections).units();
    std::iter::from_fn(|| headers.next().ok()??.offset().as_debug_info_offset()).collect()
}

impl<'a> Units<'a> {
    pub fn new(sections: &'a DwarfSections<Vec<u8>>, starts: &'a [DebugInfoOffset]) -> Self {
        Self {
            dwarf: borrow(sections),
            starts,
            latest: RefCell::default(),
        }
    }

    pub fn unit(&self, start: DebugInfoOffset) -> Option<Rc<Unit<Bytes<'a>>>> {
        let mut latest = self.latest.borrow_mut();
        latest.take_if(|unit| unit.header.offset() != start.into());
        if latest.is_none() {
            let header = self.dwarf.debug_info.header_from_offset(start).ok()?;
            *latest = Some(Rc::new(self.dwarf.unit(header).ok()?));
        }
        latest.clone()
    }

    /// The path of the file with this number in the unit's table of lines.
    pub fn path(&self, unit: &Unit<Bytes<'a>>, number: u64) -> Option<String> {
        let header = unit.line_program.as_ref()?.header();
        let file = header.file(number)?;
        // Directory 0 is the unit's own.
        let directory = file
            .directory(header)
            .filter(|_| file.directory_index() != 0);
        let parts = directory.into_iter().chain([file.path_name()]);
        let parts = parts.filter_map(|part| self.dwarf.attr_string(unit, part).ok());
        let parts = unit.comp_dir.into_iter().chain(parts);
        let path = PathBuf::from_iter(parts.map(|part| OsStr::from_bytes(part.slice())));
        Some(path.to_string_lossy().into_owned())
    }

    pub fn entry(&self, position: DebugInfoOffset) -> Option<Entry<'_, 'a>> {
        let before = &self.starts[..self.starts.partition_point(|start| *start <= position)];
        let unit = self.unit(*before.last()?)?;
        Some(Entry {
            units: self,
            offset: position.to_unit_offset(&unit.header)?,
            unit,
        })
    }
}

impl<'a> Entry<'_, 'a> {
    pub fn position(&self) -> Option<DebugInfoOffset> {
        self.offset.to_debug_info_offset(&self.unit.header)
    }

    pub fn tag(&self) -> Option<DwTag> {
        Some(self.unit.entry(self.offset).ok()?.tag())
    }

    pub fn value(&self, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
        self.unit.entry(self.offset).ok()?.attr_value(name).ok()?
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.value(name).is_some()
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        let attribute = self.unit.entry(self.offset).ok()?.attr(name).ok()??;
        attribute.raw_value().udata_value()
    }

    pub fn text(&self, name: DwAt) -> Option<&'a str> {
        let bytes = (self.units.dwarf).attr_string(&self.unit, self.value(name)?);
        str::from_utf8(bytes.ok()?.slice()).ok()
    }

    /// The path and the line at which it says that it is declared.
    pub fn declared_at(&self) -> Option<(String, u32)> {
        let find = |name| self.chain().find(|entry| entry.has(name));
        let line = find(gimli::DW_AT_decl_line)?.number(gimli::DW_AT_decl_line)?;
        let owner = find(gimli::DW_AT_decl_file)?;
        let file = (self.units).path(&owner.unit, owner.number(gimli::DW_AT_decl_file)?)?;
        Some((file, line.try_into().ok()?))
    }

    /// Where the entry that the attribute `name` refers to is, without a look at its unit.
    pub fn reference(&self, name: DwAt) -> Option<DebugInfoOffset> {
        match self.value(name)? {
            AttributeValue::UnitRef(offset)
                if offset.0 < self.unit.header.length_including_self() =>
            {
                offset.to_debug_info_offset(&self.unit.header)
            }
            AttributeValue::DebugInfoRef(position) => Some(position),
            _ => None,
        }
    }

    pub fn follow(&self, name: DwAt) -> Option<Self> {
        self.units.entry(self.reference(name)?)
    }

    /// This entry, and then each that it takes further attributes from.
    pub fn chain(&self) -> impl Iterator<Item = Self> {
        let next = |entry: &Self| {
            let origin = entry.follow(gimli::DW_AT_abstract_origin);
            origin.or_else(|| entry.follow(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), next).take(LONGEST_CHAIN)
    }

    pub fn children(&self) -> impl Iterator<Item = Self> {
        let mut cursor = self.unit.entries_at_offset(self.offset).ok();
        let mut is_first = true;
        std::iter::from_fn(move || {
            let cursor = cursor.as_mut()?;
            let offset = if std::mem::take(&mut is_first) {
                cursor.next_dfs().ok()?;
                let (depth, first) = cursor.next_dfs().ok()??;
                (depth == 1).then(|| first.offset())?
            } else {
                cursor.next_sibling().ok()??.offset()
            };
            Some(Self {
                offset,
                ..self.clone()
            })
        })
    }

    /// Where the code of a function, and of each part that lies apart from it, begins.
    pub fn starts(&self) -> Vec<u64> {
        let (dwarf, unit) = (&self.units.dwarf, &*self.unit);
        let low = self.value(gimli::DW_AT_low_pc);
        let low = low.and_then(|value| dwarf.attr_address(unit, value).ok()?);
        let list = self.value(gimli::DW_AT_ranges);
        let mut list = list.and_then(|value| dwarf.attr_ranges(unit, value).ok()?);
        let parts = std::iter::from_fn(|| Some(list.as_mut()?.next().ok()??.begin));
        low.into_iter().chain(parts.take(LONGEST_CHAIN)).collect()
    }
}
