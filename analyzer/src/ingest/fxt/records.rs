//! The container: blocks of records, each a time, a code and some 64-bit parameters.

use std::borrow::Cow;
use std::io::Read;

use crate::ingest::error::{ReadError, is_damage};

const X86_64: [u8; 4] = [0, 0, 0, 2];
const I386: [u8; 4] = [0; 4];

const BLOCK_HEADER_LEN: usize = 16;
const DESCRIPTION: u32 = 1;
const GENERAL: u32 = 0x10;
const UNAME: u32 = 0x11;
const EVENTS: u32 = 0x201;

const RECORD_HEADER_LEN: usize = 24;
const BUFFER_LEN: usize = 128 << 10;

/// The format has no mark, but always opens with the same two nested blocks.
pub fn begins_fxt(head: &[u8]) -> bool {
    let has = |at, kind: u64| head.get(at..at + 8) == Some(&kind.to_le_bytes());
    match head.len() {
        ..36 => head.starts_with(&X86_64),
        _ => head.starts_with(&[0; 3]) && has(12, DESCRIPTION.into()) && has(28, GENERAL.into()),
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub time_ns: u64,
    pub code: u64,
    parameters: &'a [[u8; 8]],
}

impl<'a> Record<'a> {
    #[inline]
    pub fn count(&self) -> usize {
        self.parameters.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.parameters.get(index).copied().map(u64::from_le_bytes)
    }

    /// `None` also for -1, which StarPU writes for "none".
    #[inline]
    pub fn id(&self, index: usize) -> Option<u32> {
        let id = self.get(index)?;
        (id <= i32::MAX as u64).then_some(id as u32)
    }

    /// The bytes of the string that fills the parameters from `index` on. `None` if they are no
    /// string, which has no NUL before the last of them. libfxt leaves out one that does not fit.
    #[inline]
    pub fn bytes(&self, index: usize) -> Option<&'a [u8]> {
        let bytes = self.parameters.get(index..)?.as_flattened();
        let len = (bytes.iter().position(|&byte| byte == 0)).unwrap_or(bytes.len());
        (bytes.len() - len <= 8).then(|| &bytes[..len])
    }

    #[inline]
    pub fn text(&self, index: usize) -> Option<Cow<'a, str>> {
        self.bytes(index).map(String::from_utf8_lossy)
    }
}

#[derive(Default)]
pub struct Machine {
    pub cpus: u32,
    pub pid: u32,
    pub uname: String,
}

pub struct Records {
    pub machine: Machine,
    /// Why reading stopped early.
    pub damage: Option<String>,
    input: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Of `buffer[start]`.
    offset: u64,
    /// What remains of the current block of events.
    left: u64,
    has_events: bool,
}

impl Records {
    /// Reads up to the first record.
    pub fn open(input: Box<dyn Read>) -> Result<Self, ReadError> {
        let mut records = Self {
            machine: Machine::default(),
            damage: None,
            input,
            buffer: vec![0; BUFFER_LEN],
            start: 0,
            end: 0,
            offset: 0,
            left: 0,
            has_events: false,
        };
        if records.take(I386.len())? == Some(&I386) {
            return Err(ReadError::refused(
                "it is the FxT file of a 32-bit machine, and only 64-bit ones are read",
            ));
        }
        records.find_events()?;
        match (&records.damage, records.has_events) {
            (Some(damage), false) => Err(ReadError::refused(format!(
                "it is an FxT file with no events: {damage}. \
                 StarPU completes the file in starpu_shutdown"
            ))),
            _ => Ok(records),
        }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Record<'_>>, ReadError> {
        if self.left == 0 && !self.find_events()? {
            return Ok(None);
        }
        if !self.hold(RECORD_HEADER_LEN)? {
            return Ok(self.cut());
        }
        // The low byte is the number of parameters plus one.
        let words = usize::from(self.buffer[self.start + 16]);
        let len = RECORD_HEADER_LEN - 8 + 8 * words;
        if words == 0 || len as u64 > self.left {
            return Ok(self.stop("a record makes no sense at byte"));
        }
        if !self.hold(len)? {
            return Ok(self.cut());
        }
        self.left -= len as u64;
        let (words, _) = self.consume(len).as_chunks();
        Ok(Some(Record {
            time_ns: u64::from_le_bytes(words[0]),
            code: u64::from_le_bytes(words[2]) >> 8,
            parameters: &words[3..],
        }))
    }

    /// Passes the blocks that hold no events. False at the end of the file.
    #[cold]
    fn find_events(&mut self) -> Result<bool, ReadError> {
        while self.left == 0 && self.damage.is_none() {
            if self.has_events && !self.hold(1)? {
                break;
            }
            if self.enter_block()?.is_none() {
                self.cut::<()>();
            }
        }
        Ok(self.left > 0)
    }

    fn enter_block(&mut self) -> Result<Option<()>, ReadError> {
        let Some(header) = self.take(BLOCK_HEADER_LEN)? else {
            return Ok(None);
        };
        let size = u64::from(u32_at(header, 0)) | u64::from(u32_at(header, 4)) << 32;
        let kind = u32_at(header, 8);
        let mut len = match size.checked_sub(BLOCK_HEADER_LEN as u64) {
            Some(len) => len,
            // A program that died never wrote the size, so its events end with the file.
            None if kind == EVENTS => u64::MAX,
            None => return Ok(self.stop("a block makes no sense before byte")),
        };
        match kind {
            // Its nested blocks are read as if they followed it.
            DESCRIPTION => len = 0,
            EVENTS => (self.left, self.has_events, len) = (len, true, 0),
            _ => {}
        }
        let mut wanted = Some(kind);
        while len > 0 {
            let Some(part) = self.take(len.min(BUFFER_LEN as u64) as usize)? else {
                return Ok(None);
            };
            len -= part.len() as u64;
            match wanted.take() {
                Some(GENERAL) => {
                    let cpus = u32_at(part, 4);
                    let pid = u32_at(part, (cpus as usize).saturating_add(2).saturating_mul(4));
                    (self.machine.cpus, self.machine.pid) = (cpus, pid);
                }
                Some(UNAME) => {
                    let text = part.get(4..).unwrap_or_default();
                    self.machine.uname = String::from_utf8_lossy(text).into();
                }
                _ => {}
            }
        }
        Ok(Some(()))
    }

    fn cut<T>(&mut self) -> Option<T> {
        self.stop("the file is cut short after byte")
    }

    #[cold]
    fn stop<T>(&mut self, what: &str) -> Option<T> {
        self.left = 0;
        (self.damage).get_or_insert_with(|| format!("{what} {}", self.offset));
        None
    }

    fn take(&mut self, len: usize) -> Result<Option<&[u8]>, ReadError> {
        Ok(self.hold(len)?.then(|| self.consume(len)))
    }

    #[inline]
    fn consume(&mut self, len: usize) -> &[u8] {
        self.start += len;
        self.offset += len as u64;
        &self.buffer[self.start - len..self.start]
    }

    /// Whether the next `len` bytes could be brought into the buffer.
    #[inline]
    fn hold(&mut self, len: usize) -> Result<bool, ReadError> {
        match self.end - self.start >= len {
            true => Ok(true),
            false => self.refill(len),
        }
    }

    fn refill(&mut self, len: usize) -> Result<bool, ReadError> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < len && self.damage.is_none() {
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => self.end += read,
                Err(cause) if is_damage(&cause) => self.damage = Some(cause.to_string()),
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(self.end >= len)
    }
}

/// 0 beyond the end.
fn u32_at(bytes: &[u8], at: usize) -> u32 {
    let word = bytes.get(at..).and_then(<[u8]>::first_chunk);
    word.copied().map_or(0, u32::from_le_bytes)
}
