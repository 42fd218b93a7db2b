//! The container: a table of lengths, then each thread's events, one thread after another.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::dialect::{Dialect, MOST_THREADS};
use crate::ingest::error::{ReadError, is_damage};
use crate::ingest::input::Input;

const EVENT_LEN: u64 = 12;

/// How many events of a thread are held at a time.
const BATCH: u64 = 256;

pub struct Container {
    file: File,
    size: u64,
    lengths: Vec<u32>,
    bytes: Vec<u8>,
    pub damage: Option<String>,
}

/// Where the unread events of a thread lie.
pub struct Cursor {
    words_at: u64,
    /// `None` when each time follows its word.
    times_at: Option<u64>,
    left: u64,
    /// In reverse.
    batch: Vec<(u32, u64)>,
}

impl Container {
    pub fn open(path: &Path, mut input: Input) -> Result<Self, ReadError> {
        let mut damage = None;
        // Merging the threads takes a file that can be read at many places.
        let mut file = if input.is_gzipped || !path.is_file() {
            let mut copy = tempfile::tempfile()?;
            match io::copy(&mut input.bytes, &mut copy) {
                Err(cause) if is_damage(&cause) => damage = Some(cause.to_string()),
                copied => _ = copied?,
            }
            copy
        } else {
            File::open(path)?
        };
        let size = file.seek(SeekFrom::End(0))?;
        let mut container = Self {
            file,
            size,
            lengths: Vec::new(),
            bytes: Vec::new(),
            damage,
        };
        let threads = container
            .numbers(4, 1)?
            .next()
            .map_or(0, u32::from_le_bytes);
        let lengths = container.numbers(8, threads.min(MOST_THREADS).into())?;
        container.lengths = lengths.map(u32::from_le_bytes).collect();
        if container.lengths.len() < threads as usize {
            return Err(ReadError::refused(
                "it begins like a coreprof file, but ends inside its table of threads",
            ));
        }
        Ok(container)
    }

    /// Up to `count` values of `N` bytes: fewer at the end of the file.
    fn numbers<const N: usize>(
        &mut self,
        at: u64,
        count: u64,
    ) -> io::Result<impl Iterator<Item = [u8; N]>> {
        self.bytes.clear();
        if at < self.size {
            self.file.seek(SeekFrom::Start(at))?;
            ((&self.file).take(count * N as u64)).read_to_end(&mut self.bytes)?;
        }
        Ok(self.bytes.as_chunks().0.iter().copied())
    }

    /// The threads, newest first, and how many bytes the file lacks (negative) or has beyond them.
    pub fn threads(&self, dialect: Dialect) -> (Vec<Cursor>, i128) {
        let mut at = 8 + 4 * self.lengths.len() as u64;
        let cursors = self.lengths.iter().map(|&length| {
            let (words_at, length) = (at, u64::from(length));
            let (left, bytes) = match dialect {
                Dialect::B => (length, length * EVENT_LEN),
                _ => (length / 3, length * 4),
            };
            at += bytes;
            Cursor {
                words_at,
                times_at: (dialect == Dialect::B).then_some(words_at + 4 * length),
                left,
                batch: Vec::new(),
            }
        });
        (cursors.collect(), i128::from(self.size) - i128::from(at))
    }

    /// How many threads end in a part of an event.
    pub fn partial_events(&self, dialect: Dialect) -> u64 {
        let is_partial = |length: &&u32| dialect != Dialect::B && !length.is_multiple_of(3);
        self.lengths.iter().filter(is_partial).count() as u64
    }

    /// The word and the ticks of a thread's next event.
    #[inline]
    pub fn next(&mut self, thread: &mut Cursor) -> io::Result<Option<(u32, u64)>> {
        if thread.batch.is_empty() && thread.left > 0 {
            self.refill(thread)?;
        }
        Ok(thread.batch.pop())
    }

    fn refill(&mut self, thread: &mut Cursor) -> io::Result<()> {
        let (count, batch) = (thread.left.min(BATCH), &mut thread.batch);
        if let Some(times_at) = &mut thread.times_at {
            let times = self.numbers(*times_at, count)?;
            batch.extend(times.map(|time| (0, u64::from_le_bytes(time))));
            for (event, word) in batch.iter_mut().zip(self.numbers(thread.words_at, count)?) {
                event.0 = u32::from_le_bytes(word);
            }
            *times_at += 8 * count;
            thread.words_at += 4 * count;
        } else {
            let events = self.numbers::<12>(thread.words_at, count)?;
            batch.extend(events.map(|[a, b, c, d, time @ ..]| {
                (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(time))
            }));
            thread.words_at += EVENT_LEN * count;
        }
        thread.left -= count;
        batch.reverse();
        Ok(())
    }

    /// The one dialect in which the start of every thread makes sense.
    pub fn guess(&mut self, path: &Path) -> Result<Dialect, ReadError> {
        // A is a part of C, and only the name of its file sets it apart.
        let is_first = path.file_stem().is_some_and(|stem| stem == "logdata");
        let early = if is_first { Dialect::A } else { Dialect::C };
        let mut fitting = Vec::new();
        for dialect in [Dialect::D, early, Dialect::B] {
            let (mut threads, spare) = self.threads(dialect);
            for thread in &mut threads {
                self.refill(thread)?;
                thread.batch.reverse();
            }
            let samples = Vec::from_iter(threads.into_iter().map(|thread| thread.batch));
            if self.partial_events(dialect) == 0 && dialect.fits(&samples) {
                let words = samples.iter().flatten().map(|&(word, _)| word);
                let numbered = (dialect == Dialect::D).then(|| Dialect::numbering(words));
                fitting.push((numbered.unwrap_or(dialect), spare));
            }
        }
        // Stale bytes may follow the data, so its size only breaks a tie.
        if fitting.iter().any(|&(_, spare)| spare == 0) {
            fitting.retain(|&(_, spare)| spare == 0);
        }
        match fitting[..] {
            [(dialect, _)] => Ok(dialect),
            _ => Err(ReadError::refused(
                "it begins like a coreprof file, but its dialect cannot be told. \
                 If it is one, name the dialect with --dialect",
            )),
        }
    }
}
