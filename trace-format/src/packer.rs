//! Turns events into compressed chunks, which any trace can then take in.

use std::io;

use zerocopy::IntoBytes;

use crate::chunk::{self, Header};
use crate::columns::Encoder;
use crate::{Event, EventChunk};

/// Higher levels gain little on columns of small differences.
const ZSTD_LEVEL: i32 = 1;

/// A chunk that lacks only its sequence number.
pub struct Packed {
    header: Header,
    stored: Vec<u8>,
}

impl Packed {
    /// The size that it takes in a file.
    pub fn bytes(&self) -> u64 {
        (Header::LEN + self.stored.len()) as u64
    }

    pub(crate) fn numbered(&self, sequence: u32) -> Vec<u8> {
        let mut header = Header {
            sequence: sequence.into(),
            ..self.header
        };
        header.header_crc = header.checksum().into();
        [header.as_bytes(), &self.stored].concat()
    }
}

/// Events must come in time order.
pub struct Packer {
    events: Encoder,
    first_ns: u64,
    last_ns: u64,
    watermark_ns: u64,
    compressor: zstd::bulk::Compressor<'static>,
    /// Both are reused, because new memory of their size would cost page faults.
    payload: Vec<u8>,
    stored: Vec<u8>,
}

impl Packer {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            events: Encoder::default(),
            first_ns: 0,
            last_ns: 0,
            watermark_ns: 0,
            compressor: zstd::bulk::Compressor::new(ZSTD_LEVEL)?,
            payload: Vec::new(),
            stored: Vec::new(),
        })
    }

    /// Returns whether the chunk is now full, and must be taken.
    #[inline]
    pub fn push(&mut self, event: &Event<'_>) -> bool {
        if self.events.is_empty() {
            self.first_ns = event.time_ns;
        }
        self.last_ns = event.time_ns;
        self.events.push(event);
        self.events.is_full()
    }

    /// The events so far, with the promise that none before `watermark_ns` will follow.
    pub fn take(&mut self, watermark_ns: u64) -> io::Result<Option<Packed>> {
        self.watermark_ns = watermark_ns;
        if self.events.is_empty() {
            return Ok(None);
        }
        self.payload.clear();
        self.events.take(&mut self.payload);
        self.pack(chunk::EVENTS, (self.first_ns, self.last_ns))
            .map(Some)
    }

    /// The events so far, uncompressed, for a reader in the same process.
    pub fn take_chunk(&mut self, watermark_ns: u64) -> Option<EventChunk> {
        (!self.events.is_empty()).then(|| {
            let mut payload = Vec::new();
            self.events.take(&mut payload);
            EventChunk {
                offset: 0,
                first_ns: self.first_ns,
                last_ns: self.last_ns,
                watermark_ns,
                payload,
            }
        })
    }

    /// No less than what [`Self::take`] would add to a file.
    pub fn most_bytes(&self) -> u64 {
        (Header::LEN + self.events.most_bytes()) as u64
    }

    /// A chunk that holds no events, and stands at the watermark.
    pub(crate) fn pack_text(&mut self, kind: u16, text: &[u8]) -> io::Result<Packed> {
        text.clone_into(&mut self.payload);
        self.pack(kind, (self.watermark_ns, self.watermark_ns))
    }

    fn pack(&mut self, kind: u16, range: (u64, u64)) -> io::Result<Packed> {
        let payload = &self.payload;
        self.stored.clear();
        self.stored
            .reserve(zstd::zstd_safe::compress_bound(payload.len()));
        self.compressor
            .compress_to_buffer(payload, &mut self.stored)?;
        let stored = self.stored.clone();
        if payload.len().max(stored.len()) > chunk::MAX_PAYLOAD {
            return Err(io::Error::other(
                "a chunk is over the format's 32 MiB limit",
            ));
        }
        let header = Header {
            sync: chunk::SYNC,
            kind: kind.into(),
            codec: chunk::ZSTD.into(),
            sequence: 0.into(),
            stored_len: (stored.len() as u32).into(),
            expanded_len: (payload.len() as u32).into(),
            first_ns: range.0.into(),
            last_ns: range.1.into(),
            watermark_ns: self.watermark_ns.into(),
            payload_crc: crc32fast::hash(&stored).into(),
            header_crc: 0.into(),
        };
        Ok(Packed { header, stored })
    }
}
