//! The frame around each chunk: how it is found, checked and skipped.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Begins every chunk, so that a reader finds its way back after damage.
pub const SYNC: [u8; 8] = *b"\xf5\x9cCHUNK\xb7";

/// Bounds a payload, stored or expanded, so that no file can ask for more memory.
pub const MAX_PAYLOAD: usize = 32 << 20;

pub const DEFINITIONS: u16 = 1;
pub const EVENTS: u16 = 2;
pub const END: u16 = 3;

/// The only codec so far.
pub const ZSTD: u16 = 1;

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    pub sync: [u8; 8],
    pub kind: U16,
    pub codec: U16,
    /// Counts chunks from 0, which shows when whole chunks are missing.
    pub sequence: U32,
    pub stored_len: U32,
    pub expanded_len: U32,
    pub first_ns: U64,
    pub last_ns: U64,
    /// No later chunk holds an earlier event.
    pub watermark_ns: U64,
    pub payload_crc: U32,
    pub header_crc: U32,
}

impl Header {
    pub const LEN: usize = size_of::<Self>();

    pub fn checksum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..Self::LEN - size_of::<U32>()])
    }

    /// The header at the start of `bytes`, if it is intact and within the limits.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (header, _) = Self::read_from_prefix(bytes).ok()?;
        let longest = header.stored_len.get().max(header.expanded_len.get());
        let intact = header.sync == SYNC && header.header_crc == header.checksum();
        (intact && longest as usize <= MAX_PAYLOAD).then_some(header)
    }
}
