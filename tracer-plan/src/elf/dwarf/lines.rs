//! Gives an address its place in the source, through each function that was inlined there.
//!
//! `addr2line` finds the lines and the nest of inlined calls, and reads a unit when it is first
//! asked about. Where each function is declared comes from that function's own entry.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use gimli::{DebugInfoOffset, DwarfSections};

use super::entries::{self, Bytes, Entry, LONGEST_CHAIN, Units};
use super::sections;
use super::survey::{Closures, survey};
use crate::elf::OpenError;
use crate::elf::content::Content;

type Context<'a> = addr2line::Context<Bytes<'a>>;

self_cell::self_cell!(
    struct Index {
        owner: DwarfSections<Vec<u8>>,
        #[not_covariant]
        dependent: Context,
    }
);

pub struct Lines {
    index: Index,
    unit_starts: Vec<DebugInfoOffset>,
    closures: Closures,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub file: Arc<str>,
    /// Code that a compiler merged from several lines has none.
    pub number: Option<u32>,
}

/// What DWARF says of a function.
#[derive(Default)]
pub struct Declaration {
    /// Its linker name, if it has one. A lambda has that of the function around it.
    pub name: Option<String>,
    /// Whether it is a lambda, or any other class's `operator()`.
    pub is_call_operator: bool,
    pub line: Option<Line>,
}

impl Lines {
    /// `debug_file` is asked only if the binary has no DWARF of its own.
    pub(in crate::elf) fn read(
        binary: &Content,
        debug_file: impl FnOnce() -> Option<Content>,
        room: &AtomicU64,
    ) -> Option<Self> {
        let debug_file = LazyCell::new(debug_file);
        let content = sections::holder(binary, &debug_file)?;
        let warn = |cause| {
            let (name, loss) = (&content.name, "so its code has no source lines");
            (content.warnings).push(format!("the DWARF of {name} is not read, {loss}: {cause}"));
        };
        Self::load(content, room).map_err(warn).ok()
    }

    fn load(content: &Content, room: &AtomicU64) -> Result<Self, OpenError> {
        let sections = sections::load(content)?;
        let closures = survey(&entries::borrow(&sections))?;
        let take = |room: u64| room.checked_sub(sections::size(&sections));
        (room.try_update(Relaxed, Relaxed, take))
            .map_err(|_| OpenError::OverLimit("with that of other files, it is over 1 GiB"))?;
        Ok(Self {
            unit_starts: entries::unit_starts(&sections),
            index: Index::try_new(sections, |all| Context::from_dwarf(entries::borrow(all)))?,
            closures,
        })
    }

    /// Calls `visit` for each stretch of `addresses` that has one line, with its start and its nest:
    /// the function that holds it and each that was inlined there, and the line reached in each.
    /// `declare` is asked once for each function, and `visit` says whether to go on.
    pub fn for_each_row<D: Clone>(
        &self,
        addresses: Range<u64>,
        mut declare: impl FnMut(Declaration) -> D,
        mut visit: impl FnMut(u64, &[(D, Option<Line>)]) -> bool,
    ) -> Option<()> {
        let units = Units::new(self.index.borrow_owner(), &self.unit_starts);
        self.index.with_dependent(|_, context| {
            let unit = (context.find_dwarf_and_unit(addresses.start)).skip_all_loads()?;
            let (mut declared, mut files) = (HashMap::default(), HashMap::default());
            let rows = context.find_location_range(addresses.start, addresses.end);
            for (start, ..) in rows.ok()? {
                let start = start.max(addresses.start);
                let mut frames = context.find_frames(start).skip_all_loads().ok()?;
                let mut nest = Vec::new();
                while let Some(frame) = frames.next().ok()? {
                    let position = (frame.dw_die_offset)
                        .and_then(|offset| offset.to_debug_info_offset(&unit.header));
                    let function = declared.entry(position).or_insert_with(|| {
                        let entry = position.and_then(|position| units.entry(position));
                        declare(
                            entry
                                .map(|entry| self.declaration(&units, &entry))
                                .unwrap_or_default(),
                        )
                    });
                    let line = frame.location.and_then(|location| {
                        let file = location.file?;
                        Some(Line {
                            file: Arc::clone(files.entry(file).or_insert_with(|| file.into())),
                            number: location.line,
                        })
                    });
                    nest.push((function.clone(), line));
                }
                nest.reverse();
                if !visit(start, &nest) {
                    break;
                }
            }
            Some(())
        })
    }

    /// The first of the lines that begin at `address`, where `addr2line` gives the last. For the
    /// body of a region or a task, gcc's is that of the pragma.
    pub fn opening_line(&self, address: u64) -> Option<Line> {
        let units = Units::new(self.index.borrow_owner(), &self.unit_starts);
        let start = self.index.with_dependent(|_, context| {
            let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
            unit.header.offset().as_debug_info_offset()
        });
        let unit = units.unit(start?)?;
        let mut rows = unit.line_program.clone()?.rows();
        while let Some((_, row)) = rows.next_row().ok()? {
            // The function before may leave a row here, but that begins no statement.
            if row.address() == address && row.is_stmt() && !row.end_sequence() {
                return Some(Line {
                    file: units.path(&unit, row.file_index())?.into(),
                    number: row.line().and_then(|line| line.get().try_into().ok()),
                });
            }
        }
        None
    }

    fn declaration<'u, 'a>(&self, units: &'u Units<'a>, entry: &Entry<'u, 'a>) -> Declaration {
        let text = |entry: &Entry<'u, 'a>, name| entry.chain().find_map(|link| link.text(name));
        let surroundings = |entry: &Entry<'u, 'a>| {
            (entry.chain()).find_map(|link| self.closures.get(&link.position()?).copied())
        };
        let around = |entry: &Entry<'u, 'a>| units.entry(surroundings(entry)?.1);
        let outermost = std::iter::successors(Some(entry.clone()), around);
        let name = outermost.take(LONGEST_CHAIN).last().and_then(|function| {
            let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_name];
            names.into_iter().find_map(|name| text(&function, name))
        });
        let closure = || units.entry(surroundings(entry)?.0)?.declared_at();
        let own_name = text(entry, gimli::DW_AT_name).unwrap_or_default();
        Declaration {
            name: name.map(str::to_owned),
            is_call_operator: own_name.starts_with("operator()"),
            line: entry
                .declared_at()
                .or_else(closure)
                .map(|(file, number)| Line {
                    file: file.into(),
                    number: Some(number).filter(|number| *number > 0),
                }),
        }
    }
}
