//! Appends chunks to a trace.

use std::collections::BTreeMap;
use std::io::{self, Write};

use zerocopy::IntoBytes;

use crate::chunk::{self, Header};
use crate::columns::Encoder;
use crate::definition::{End, Key};
use crate::{Definition, Event, MAGIC, VERSION};

/// Higher levels gain little on columns of small differences.
const ZSTD_LEVEL: i32 = 1;

/// Definitions are repeated once this many times their size has been written since, so that a
/// damaged file keeps them at a cost of about 1%.
const REPEAT_RATIO: u64 = 100;

/// Where a run of definitions is split into another chunk.
const FULL_DEFINITIONS: usize = 1 << 20;

/// Writes a trace. Events must come in time order.
pub struct Writer<W> {
    frames: Frames<W>,
    events: Encoder,
    first_ns: u64,
    last_ns: u64,
    definitions: BTreeMap<Key, Definition>,
    unwritten: Vec<Definition>,
    repeat_at: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        let header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        output.write_all(&header)?;
        Ok(Self {
            frames: Frames {
                output,
                compressor: zstd::bulk::Compressor::new(ZSTD_LEVEL)?,
                sequence: 0,
                bytes: header.len() as u64,
                watermark_ns: 0,
            },
            events: Encoder::default(),
            first_ns: 0,
            last_ns: 0,
            definitions: BTreeMap::new(),
            unwritten: Vec::new(),
            repeat_at: 0,
        })
    }

    /// The size of the file so far.
    pub fn bytes_written(&self) -> u64 {
        self.frames.bytes
    }

    /// Adds a definition, unless it says nothing new.
    pub fn define(&mut self, definition: Definition) {
        // Clock pairs stand in for one another, so none needs repeating.
        let is_known = !matches!(definition, Definition::Clock(_))
            && self
                .definitions
                .insert(definition.key(), definition.clone())
                .as_ref()
                == Some(&definition);
        if !is_known {
            self.unwritten.push(definition);
        }
    }

    pub fn event(&mut self, event: &Event<'_>) -> io::Result<()> {
        if self.events.is_empty() {
            self.first_ns = event.time_ns;
        }
        self.last_ns = event.time_ns;
        self.events.push(event);
        if self.events.is_full() {
            self.flush(event.time_ns)?;
        }
        Ok(())
    }

    /// Writes all that is held, with the promise that no event before `watermark_ns` will follow.
    pub fn flush(&mut self, watermark_ns: u64) -> io::Result<()> {
        if self.frames.bytes >= self.repeat_at {
            self.repeat_definitions()?;
        } else {
            self.frames
                .definitions(&std::mem::take(&mut self.unwritten))?;
        }
        self.frames.watermark_ns = watermark_ns;
        if !self.events.is_empty() {
            let range = (self.first_ns, self.last_ns);
            self.frames
                .write(chunk::EVENTS, range, &self.events.take())?;
        }
        self.frames.output.flush()
    }

    /// Closes the trace, and returns the output.
    pub fn finish(mut self, end: &End) -> io::Result<W> {
        self.flush(end.time_ns)?;
        self.repeat_definitions()?;
        let range = (end.time_ns, end.time_ns);
        self.frames
            .write(chunk::END, range, &serde_json::to_vec(end)?)?;
        self.frames.output.flush()?;
        Ok(self.frames.output)
    }

    fn repeat_definitions(&mut self) -> io::Result<()> {
        let before = self.frames.bytes;
        let clocks = self
            .unwritten
            .iter()
            .filter(|it| matches!(it, Definition::Clock(_)));
        self.frames
            .definitions(self.definitions.values().chain(clocks))?;
        self.unwritten.clear();
        self.repeat_at = self.frames.bytes + (self.frames.bytes - before) * REPEAT_RATIO;
        Ok(())
    }
}

/// Compresses and frames payloads.
struct Frames<W> {
    output: W,
    compressor: zstd::bulk::Compressor<'static>,
    sequence: u32,
    bytes: u64,
    watermark_ns: u64,
}

impl<W: Write> Frames<W> {
    fn definitions<'a>(
        &mut self,
        definitions: impl IntoIterator<Item = &'a Definition>,
    ) -> io::Result<()> {
        let mut definitions = definitions.into_iter().peekable();
        let mut lines = Vec::new();
        while let Some(definition) = definitions.next() {
            serde_json::to_writer(&mut lines, definition)?;
            lines.push(b'\n');
            if lines.len() >= FULL_DEFINITIONS || definitions.peek().is_none() {
                let range = (self.watermark_ns, self.watermark_ns);
                self.write(chunk::DEFINITIONS, range, &lines)?;
                lines.clear();
            }
        }
        Ok(())
    }

    fn write(&mut self, kind: u16, range: (u64, u64), payload: &[u8]) -> io::Result<()> {
        let stored = self.compressor.compress(payload)?;
        if payload.len().max(stored.len()) > chunk::MAX_PAYLOAD {
            return Err(io::Error::other(
                "a chunk is over the format's 32 MiB limit",
            ));
        }
        let mut header = Header {
            sync: chunk::SYNC,
            kind: kind.into(),
            codec: chunk::ZSTD.into(),
            sequence: self.sequence.into(),
            stored_len: (stored.len() as u32).into(),
            expanded_len: (payload.len() as u32).into(),
            first_ns: range.0.into(),
            last_ns: range.1.into(),
            watermark_ns: self.watermark_ns.into(),
            payload_crc: crc32fast::hash(&stored).into(),
            header_crc: 0.into(),
        };
        header.header_crc = header.checksum().into();
        self.output
            .write_all(&[header.as_bytes(), &stored].concat())?;
        self.sequence = self.sequence.wrapping_add(1);
        self.bytes += (Header::LEN + stored.len()) as u64;
        Ok(())
    }
}
