//! Gathers events into the columns of one chunk.

use foldhash::HashMap;

use super::field::{Field, WriteRow};
use super::{ABSENT_COLUMN, COMMON, KIND_COLUMN, MAX_ARGS, SOURCE_COLUMN, TIME_COLUMN};
use super::{MAX_STRING, tag, varint};
use crate::{Arg, Event, Source};

/// A chunk is full at any of these, which leave it far below what a reader accepts.
const FULL_EVENTS: usize = 1 << 16;
const FULL_STRING_BYTES: usize = 1 << 20;
const FULL_ARGS: usize = 1 << 18;

#[derive(Default)]
pub struct Encoder {
    /// Indexed by kind, then by column.
    columns: Vec<Vec<Column>>,
    strings: Strings,
    sources: HashMap<[u32; 3], u32>,
    source_table: Vec<u8>,
    /// Most events come from the source of the one before.
    last_source: Option<([u32; 3], u32)>,
    events: usize,
    args: usize,
}

impl Encoder {
    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    pub fn is_full(&self) -> bool {
        self.events >= FULL_EVENTS
            || self.args >= FULL_ARGS
            || self.strings.table.len() >= FULL_STRING_BYTES
    }

    /// No less than the payload takes, compressed or not.
    pub fn most_bytes(&self) -> usize {
        // An integer takes up to 10 bytes. An event has up to 8 and an argument 2, and the rest of
        // these allowances covers the columns' lengths and what Zstandard may add.
        128 * self.events
            + 24 * self.args
            + 2 * (self.strings.table.len() + self.source_table.len())
    }

    pub fn push(&mut self, event: &Event<'_>) {
        let kind = event.kind.number();
        let source = self.source_index(event.source);
        let common = grown(&mut self.columns, COMMON);
        grown(common, TIME_COLUMN).put_difference(event.time_ns);
        common[KIND_COLUMN].put(kind.into());
        common[SOURCE_COLUMN].put(source.into());

        let mut row = FieldWriter {
            columns: grown(&mut self.columns, kind.into()),
            strings: &mut self.strings,
            args: &mut self.args,
            position: ABSENT_COLUMN + 1,
            absent: 0,
        };
        event.kind.write(&mut row);
        grown(row.columns, ABSENT_COLUMN).put(row.absent);
        self.events += 1;
    }

    /// Moves the events to `payload`, and starts afresh.
    pub fn take(&mut self, payload: &mut Vec<u8>) {
        varint::put(payload, self.events as u64);
        varint::put_slice(payload, &self.strings.table);
        varint::put_slice(payload, &self.source_table);
        for (kind, columns) in self.columns.iter_mut().enumerate() {
            let Some(last) = columns.iter().rposition(|column| !column.bytes.is_empty()) else {
                continue;
            };
            varint::put(payload, kind as u64);
            varint::put(payload, last as u64 + 1);
            for column in &mut columns[..=last] {
                varint::put_slice(payload, &column.bytes);
                column.bytes.clear();
                column.previous = 0;
            }
        }
        // The columns keep their room, which spares growing them again for every chunk.
        *self = Self {
            columns: std::mem::take(&mut self.columns),
            ..Self::default()
        };
    }

    fn source_index(&mut self, source: Source<'_>) -> u32 {
        let entry = [source.pid, source.tid, self.strings.index(source.runtime)];
        if let Some((_, index)) = self.last_source.filter(|(last, _)| *last == entry) {
            return index;
        }
        let next = self.sources.len() as u32;
        let index = *self.sources.entry(entry).or_insert_with(|| {
            for number in entry {
                varint::put(&mut self.source_table, number.into());
            }
            next
        });
        self.last_source = Some((entry, index));
        index
    }
}

/// Writes the fields of one event, each to its column.
struct FieldWriter<'e> {
    columns: &'e mut Vec<Column>,
    strings: &'e mut Strings,
    args: &'e mut usize,
    position: usize,
    absent: u64,
}

impl WriteRow for FieldWriter<'_> {
    fn field<'a>(&mut self, value: impl Field<'a>) {
        value.write(self);
        self.position += 1;
    }

    fn mark_absent(&mut self) {
        self.absent |= 1 << (self.position - 1);
    }

    #[inline]
    fn number(&mut self, value: u64) {
        grown(self.columns, self.position).put_difference(value);
    }

    #[inline]
    fn text(&mut self, text: &str) {
        let index = self.strings.index(text);
        grown(self.columns, self.position).put(index.into());
    }

    /// The count and the types go in the field's column, and each argument in a column after it.
    fn args(&mut self, args: &[Arg<'_>]) {
        let args = &args[..args.len().min(MAX_ARGS)];
        *self.args += args.len();
        grown(self.columns, self.position + args.len());
        let [types, values @ ..] = &mut self.columns[self.position..] else {
            return;
        };
        types.put(args.len() as u64);
        for (column, arg) in values.iter_mut().zip(args) {
            let (tag, value) = match *arg {
                Arg::Unreadable => (tag::UNREADABLE, 0),
                Arg::Unsigned(value) => (tag::UNSIGNED, value),
                Arg::Signed(value) => (tag::SIGNED, value.cast_unsigned()),
                Arg::Float(value) => (tag::FLOAT, value.to_bits()),
                Arg::Text(text) => (tag::TEXT, self.strings.index(text).into()),
                Arg::Address(value) => (tag::ADDRESS, value),
            };
            types.put(tag);
            column.put_difference(value);
        }
    }
}

#[derive(Default)]
struct Column {
    bytes: Vec<u8>,
    previous: u64,
}

impl Column {
    #[inline]
    fn put(&mut self, value: u64) {
        varint::put(&mut self.bytes, value);
    }

    #[inline]
    fn put_difference(&mut self, value: u64) {
        self.put(varint::zigzag(value.wrapping_sub(self.previous)));
        self.previous = value;
    }
}

#[derive(Default)]
struct Strings {
    indices: HashMap<Box<str>, Entry>,
    table: Vec<u8>,
    /// The last string of each length, modulo 32. A run has few names, so this spares the hashing.
    recent: [Option<Entry>; 32],
}

impl Strings {
    #[inline(always)]
    fn index(&mut self, text: &str) -> u32 {
        let slot = text.len() % self.recent.len();
        match self.recent[slot] {
            Some((index, start, end))
                if end - start == text.len()
                    && (text.is_empty() || self.table[start..end] == *text.as_bytes()) =>
            {
                index
            }
            _ => {
                self.recent[slot]
                    .insert(Self::find(&mut self.indices, &mut self.table, text))
                    .0
            }
        }
    }

    #[inline(never)]
    fn find(indices: &mut HashMap<Box<str>, Entry>, table: &mut Vec<u8>, text: &str) -> Entry {
        let text = &text[..text.floor_char_boundary(MAX_STRING)];
        if let Some(&entry) = indices.get(text) {
            return entry;
        }
        varint::put_slice(table, text.as_bytes());
        let entry = (indices.len() as u32, table.len() - text.len(), table.len());
        indices.insert(text.into(), entry);
        entry
    }
}

/// A string's index, and where it begins and ends in the table.
type Entry = (u32, usize, usize);

#[inline]
fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}
