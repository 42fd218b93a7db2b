//! Streams the intact chunks of a trace, and says what lay between them.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, BufReader, Read};

use crate::chunk::{self, Header};
use crate::definition::End;
use crate::{Definition, EventChunk, MAGIC, VERSION};

const FILE_HEADER_LEN: usize = MAGIC.len() + size_of::<u32>();

/// How much is searched at a time for the next sync marker.
const SEARCH_WINDOW: usize = 64 << 10;

/// Real events shrink under 300 times. Beyond a first allowance, chunks may expand to this many
/// times their size, so that a small file cannot take long.
const MOST_EXPANSION: u64 = 1000;
const FREE_EXPANSION: u64 = 64 << 20;

/// Each value in JSON counts this many bytes more, for the memory that it takes once it is parsed.
const JSON_VALUE_BYTES: usize = 32;

/// Why a file cannot be read at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    #[error("the file is empty")]
    Empty,
    #[error("the file ends inside its header, before any event")]
    CutHeader,
    #[error("it is not a trace: it lacks the mark that begins every trace file")]
    NotATrace,
    #[error("it has format version {0}, and this release reads up to version {VERSION}")]
    NewerVersion(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One part of a trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Item {
    Definitions(Vec<Definition>),
    Events(EventChunk),
    End(End),
    /// Events may be missing here. A trace without this item is complete.
    Damage(Damage),
}

/// A stretch of the file that could not be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    pub kind: DamageKind,
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DamageKind {
    /// The file has no end: its writer was killed or is still at work, or it was copied in part.
    CutShort,
    /// The bytes fail their checksum, or make no sense.
    Corrupt,
    /// The chunks' sequence numbers jump.
    MissingChunks,
    /// The chunk would expand out of all proportion to the file, and was not read.
    Inflated,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { offset, bytes, .. } = self;
        match self.kind {
            DamageKind::CutShort => write!(f, "the file is cut short after byte {offset}"),
            DamageKind::Corrupt => write!(f, "{bytes} bytes are damaged at byte {offset}"),
            DamageKind::MissingChunks => write!(f, "chunks are missing at byte {offset}"),
            DamageKind::Inflated => write!(
                f,
                "{bytes} bytes at byte {offset} expand more than any real trace does"
            ),
        }
    }
}

/// An iterator over the [`Item`]s of a trace. It never seeks, so a pipe will do. A chunk that
/// comes again, as after a resumed copy, is left out.
pub struct Reader<R> {
    input: Lookahead<R>,
    decompressor: zstd::bulk::Decompressor<'static>,
    version: u32,
    /// `None` after damage, which has accounted for any jump.
    next_sequence: Option<u32>,
    /// Whether the end, or its absence, has been reported.
    ended: bool,
    /// How many bytes may yet be expanded.
    allowance: u64,
    /// The lengths of the chunks that had a sound header and nothing else.
    misled_bytes: u64,
    /// The sequence number and the checksums of each chunk that was read.
    seen: HashSet<[u32; 3]>,
}

impl<R: Read> Reader<R> {
    /// Checks the file's header.
    pub fn new(input: R) -> Result<Self, OpenError> {
        let mut input = Lookahead {
            input: BufReader::with_capacity(SEARCH_WINDOW, input),
            buffer: Vec::new(),
            start: 0,
            offset: 0,
        };
        let header = input.peek(FILE_HEADER_LEN)?;
        if header.is_empty() {
            return Err(OpenError::Empty);
        }
        let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
        if !MAGIC.starts_with(magic) {
            return Err(OpenError::NotATrace);
        }
        let version = u32::from_le_bytes(version.try_into().or(Err(OpenError::CutHeader))?);
        match version {
            0 => return Err(OpenError::NotATrace),
            1..=VERSION => input.skip(FILE_HEADER_LEN),
            _ => return Err(OpenError::NewerVersion(version)),
        }
        Ok(Self {
            input,
            decompressor: zstd::bulk::Decompressor::new()?,
            version,
            next_sequence: Some(0),
            ended: false,
            allowance: FREE_EXPANSION,
            misled_bytes: 0,
            seen: HashSet::new(),
        })
    }

    /// The file's format version.
    pub fn version(&self) -> u32 {
        self.version
    }

    fn next_item(&mut self) -> io::Result<Option<Item>> {
        loop {
            let offset = self.input.offset;
            let bytes = self.input.peek(Header::LEN)?;
            if bytes.is_empty() && self.ended {
                return Ok(None);
            }
            let Some(header) = Header::parse(bytes) else {
                let is_cut = bytes.len() < Header::LEN;
                return self.resynchronize(is_cut).map(Some);
            };
            let sequence = header.sequence.get();
            let identity = [sequence, header.payload_crc.get(), header.header_crc.get()];
            let is_repeat = self.seen.contains(&identity);
            if !is_repeat && self.next_sequence.is_some_and(|next| next != sequence) {
                return Ok(Some(self.damage(DamageKind::MissingChunks, offset)));
            }

            // Damaged chunks add up to the file's size. Headers that each claim what follows them
            // could add up to its square.
            let len = Header::LEN + header.stored_len.get() as usize;
            if self.misled_bytes + len as u64 > 2 * (offset + chunk::MAX_PAYLOAD as u64) {
                return self.resynchronize(false).map(Some);
            }
            let bytes = self.input.peek(len)?;
            let (is_cut, stored) = (bytes.len() < len, &bytes[Header::LEN..]);
            if is_cut || header.payload_crc != crc32fast::hash(stored) {
                self.misled_bytes += if is_cut { 0 } else { len as u64 };
                return self.resynchronize(is_cut).map(Some);
            }
            if !self.seen.insert(identity) {
                self.input.skip(len);
                continue;
            }
            let before = self.allowance;
            self.allowance = before.saturating_add(MOST_EXPANSION * len as u64);
            let item = expand(&mut self.decompressor, &header, stored, &mut self.allowance)
                .and_then(|payload| {
                    payload
                        .map(|bytes| decode(&header, bytes, offset))
                        .transpose()
                });
            self.input.skip(len);
            self.next_sequence = Some(sequence.wrapping_add(1));
            match item {
                Ok(None) => {}
                Ok(Some(item)) => {
                    self.ended = matches!(item, Item::End(_));
                    return Ok(Some(item));
                }
                Err(kind) => {
                    // A chunk that is passed over earns nothing for later ones.
                    self.allowance = self.allowance.min(before);
                    return Ok(Some(self.damage(kind, offset)));
                }
            }
        }
    }

    /// Skips to the next intact header. The bad chunk's length is not trusted: bytes may be gone.
    fn resynchronize(&mut self, is_cut: bool) -> io::Result<Item> {
        let offset = self.input.offset;
        let mut skip = 1;
        loop {
            self.input.skip(skip);
            let window = self.input.peek(SEARCH_WINDOW)?;
            if Header::parse(window).is_some() {
                return Ok(self.damage(DamageKind::Corrupt, offset));
            }
            if window.is_empty() {
                let kind = if is_cut && !self.ended {
                    DamageKind::CutShort
                } else {
                    DamageKind::Corrupt
                };
                self.ended = true;
                return Ok(self.damage(kind, offset));
            }
            // A marker may straddle the window's edge.
            let searched = window.len().saturating_sub(chunk::SYNC.len());
            skip = 1 + memchr::memmem::find(&window[1..], &chunk::SYNC).unwrap_or(searched);
        }
    }

    fn damage(&mut self, kind: DamageKind, offset: u64) -> Item {
        self.next_sequence = None;
        Item::Damage(Damage {
            kind,
            offset,
            bytes: self.input.offset - offset,
        })
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = io::Result<Item>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_item().transpose()
    }
}

/// Pays for the payload out of `allowance`. Gives `None` for a kind that a later release added.
fn expand(
    decompressor: &mut zstd::bulk::Decompressor<'_>,
    header: &Header,
    stored: &[u8],
    allowance: &mut u64,
) -> Result<Option<Vec<u8>>, DamageKind> {
    let mut pay = |bytes: usize| {
        *allowance = (allowance.checked_sub(bytes as u64)).ok_or(DamageKind::Inflated)?;
        Ok(())
    };
    let (kind, len) = (header.kind.get(), header.expanded_len.get() as usize);
    if ![chunk::DEFINITIONS, chunk::EVENTS, chunk::END].contains(&kind) {
        return Ok(None);
    }
    if header.codec.get() != chunk::ZSTD {
        return Err(DamageKind::Corrupt);
    }
    pay(len)?;
    let payload = (decompressor.decompress(stored, len)).or(Err(DamageKind::Corrupt))?;
    if kind != chunk::EVENTS {
        pay(JSON_VALUE_BYTES * memchr::memchr3_iter(b',', b'[', b'\n', &payload).count())?;
    }
    Ok(Some(payload))
}

fn decode(header: &Header, payload: Vec<u8>, offset: u64) -> Result<Item, DamageKind> {
    let item = match header.kind.get() {
        chunk::DEFINITIONS => serde_json::Deserializer::from_slice(&payload)
            .into_iter()
            .filter(|line| !matches!(line, Ok(Definition::Unknown)))
            .collect::<Result<_, _>>()
            .map(Item::Definitions),
        chunk::END => serde_json::from_slice(&payload).map(Item::End),
        _ => Ok(Item::Events(EventChunk {
            offset,
            first_ns: header.first_ns.get(),
            last_ns: header.last_ns.get(),
            watermark_ns: header.watermark_ns.get(),
            payload,
        })),
    };
    item.or(Err(DamageKind::Corrupt))
}

/// A stream whose next bytes can be looked at before they are taken.
struct Lookahead<R> {
    input: BufReader<R>,
    buffer: Vec<u8>,
    start: usize,
    /// The file offset of `buffer[start]`.
    offset: u64,
}

impl<R: Read> Lookahead<R> {
    /// The next `len` bytes, or fewer at the end of the file.
    fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        let held = self.buffer.len() - self.start;
        if held < len {
            // Moving more than was taken would make small steps through a large buffer quadratic.
            if self.start >= held {
                self.buffer.drain(..self.start);
                self.start = 0;
            }
            (&mut self.input)
                .take((len - held) as u64)
                .read_to_end(&mut self.buffer)?;
        }
        let held = &self.buffer[self.start..];
        Ok(&held[..len.min(held.len())])
    }

    fn skip(&mut self, len: usize) {
        let len = len.min(self.buffer.len() - self.start);
        self.start += len;
        self.offset += len as u64;
    }
}
