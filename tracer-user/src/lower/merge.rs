//! Merges the rings into one stream in time order.
//!
//! The clock is read before each round of draining. A record that the round did not get was
//! reserved after that reading, so its probe was still running then: if its timestamp is earlier,
//! the reading is as true a time for it. That makes the reading a watermark, with no guess at how
//! late a record can be.

use std::io;

use tracer_abi::{FILTERED, Header};
use zerocopy::{FromBytes, IntoBytes};

use super::hit::{self, Hit, ReadString};
use crate::kernel::{Ring, sys};

const HEADER_WORDS: usize = size_of::<Header>() / size_of::<u64>();

pub struct Merger {
    /// Each with the time before which all its records have been taken.
    rings: Vec<(Ring, u64)>,
    words: Vec<u64>,
    records: Vec<Record>,
    /// Strings whose hit has yet to come, with its thread and its own timestamp.
    strings: Vec<((u32, u64), ReadString)>,
    /// The thread and the site of each sample of the hits that a condition dropped.
    pub filtered: Vec<(u32, u32)>,
    /// When the rings last had something.
    pub active_ns: u64,
    released_ns: u64,
}

#[derive(Clone, Copy)]
struct Record {
    time_ns: u64,
    start: usize,
    len: usize,
}

impl Merger {
    pub fn new(rings: Vec<Ring>, start_ns: u64) -> Self {
        Self {
            rings: rings.into_iter().map(|ring| (ring, start_ns)).collect(),
            words: Vec::new(),
            records: Vec::new(),
            strings: Vec::new(),
            filtered: Vec::new(),
            active_ns: start_ns,
            released_ns: start_ns,
        }
    }

    /// Empties the rings, and returns the watermark.
    pub fn drain(&mut self) -> u64 {
        let now_ns = sys::now_ns();
        for (ring, complete_ns) in &mut self.rings {
            let is_complete = ring.drain(|words| {
                if words.len() >= HEADER_WORDS {
                    let time_ns = words[0].max(self.released_ns);
                    self.records.push(Record {
                        time_ns,
                        start: self.words.len(),
                        len: words.len(),
                    });
                    self.words.extend_from_slice(words);
                }
            });
            if is_complete {
                *complete_ns = now_ns;
            }
        }
        if !self.records.is_empty() {
            self.active_ns = now_ns;
        }
        self.rings
            .iter()
            .map(|(_, complete_ns)| *complete_ns)
            .min()
            .unwrap_or(now_ns)
    }

    /// Hands over the hits up to `until_ns`, which must not be past the watermark.
    pub fn release(
        &mut self,
        until_ns: u64,
        mut take: impl FnMut(&Hit<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        // Stable, to keep each thread's order, and quick on the sorted runs that the rings give.
        self.records.sort_by_key(|it| it.time_ns);
        let due = self.records.partition_point(|it| it.time_ns <= until_ns);
        let mut own_strings = Vec::new();
        for record in self.records.drain(..due) {
            let (header, body) = self.words[record.start..][..record.len].split_at(HEADER_WORDS);
            let header =
                Header::read_from_bytes(header.as_bytes()).expect("the length is a header's");
            if header.text_step == FILTERED {
                self.filtered.push((header.tid, header.site));
                continue;
            }
            let owner = (header.tid, header.time_ns);
            if let Some(step) = header.text_step.checked_sub(1) {
                self.strings.push((
                    owner,
                    ReadString {
                        step: step as u8,
                        text: hit::decode(body.as_bytes()),
                    },
                ));
                continue;
            }
            own_strings.clear();
            if !self.strings.is_empty() {
                // The thread's other strings belong to hits that were lost.
                let of_thread = (self.strings).extract_if(.., |((tid, _), _)| *tid == header.tid);
                let own = of_thread.filter(|(it, _)| *it == owner);
                own_strings.extend(own.map(|(_, string)| string));
            }
            let Header {
                site,
                tid,
                unreadable,
                ..
            } = header;
            take(&Hit {
                time_ns: record.time_ns,
                site,
                tid,
                unreadable,
                values: body,
                strings: &own_strings,
            })?;
        }
        self.released_ns = self.released_ns.max(until_ns);
        self.compact();
        Ok(())
    }

    fn compact(&mut self) {
        let mut kept = Vec::new();
        for record in &mut self.records {
            let start = std::mem::replace(&mut record.start, kept.len());
            kept.extend_from_slice(&self.words[start..][..record.len]);
        }
        self.words.clear();
        self.words.append(&mut kept);
    }
}
