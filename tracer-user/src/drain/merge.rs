//! Merges the rings into one stream in time order.
//!
//! The clock is read before each round of draining. A record that the round did not get was
//! reserved after that reading, so its probe was still running then: if its timestamp is earlier,
//! the reading is as true a time for it. That makes the reading a watermark, with no guess at how
//! late a record can be.

use tracer_abi::{FILTERED, Header};
use zerocopy::{FromBytes, IntoBytes};

use crate::engine::Engine;
use crate::lower::{Hit, KernelRecord, ReadString, decode};

const HEADER_WORDS: usize = size_of::<Header>() / size_of::<u64>();

pub struct Merger {
    /// For each ring, the time before which all its records have been taken.
    complete_ns: Vec<u64>,
    words: Vec<u64>,
    records: Vec<Record>,
    /// Strings whose hit has yet to come, with its thread and its own timestamp.
    strings: Vec<((u32, u64), ReadString)>,
    /// When the rings last had something.
    pub active_ns: u64,
    released_ns: u64,
}

#[derive(Clone, Copy)]
struct Record {
    time_ns: u64,
    start: usize,
    len: u32,
    is_kernel: bool,
}

/// What the merged records go to.
pub trait Receiver {
    /// A hit that `is_filtered` only stands for those that a condition dropped.
    fn hit(&mut self, hit: &Hit<'_>, is_filtered: bool);

    fn kernel_record(&mut self, record: &KernelRecord<'_>);
}

impl Merger {
    pub fn new(engine: &impl Engine, start_ns: u64) -> Self {
        Self {
            complete_ns: vec![start_ns; engine.ring_count() + engine.kernel_ring_count()],
            words: Vec::new(),
            records: Vec::new(),
            strings: Vec::new(),
            active_ns: start_ns,
            released_ns: start_ns,
        }
    }

    /// Empties the rings, and returns the watermark.
    pub fn read(&mut self, engine: &mut impl Engine) -> u64 {
        let now_ns = engine.now_ns();
        for (ring, complete_ns) in self.complete_ns.iter_mut().enumerate() {
            let is_kernel = ring >= engine.ring_count();
            let is_complete = engine.read_ring(ring, |words| {
                if words.len() >= HEADER_WORDS {
                    let time_ns = words[0].max(self.released_ns);
                    self.records.push(Record {
                        time_ns,
                        start: self.words.len(),
                        len: words.len() as u32,
                        is_kernel,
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
        self.complete_ns.iter().copied().min().unwrap_or(now_ns)
    }

    /// Hands over the records up to `until_ns`, which must not be past the watermark.
    pub fn release(&mut self, until_ns: u64, receiver: &mut impl Receiver) {
        // The sort is stable, to keep each thread's order, and quick on the sorted runs that the rings give.
        self.records.sort_by_key(|record| record.time_ns);
        let due = self
            .records
            .partition_point(|record| record.time_ns <= until_ns);
        let mut own_strings = Vec::new();
        for record in self.records.drain(..due) {
            let words = &self.words[record.start..][..record.len as usize];
            if record.is_kernel {
                let record = KernelRecord::parse(record.time_ns, words.as_bytes());
                (record.iter()).for_each(|record| receiver.kernel_record(record));
                continue;
            }
            let (header, body) = words.split_at(HEADER_WORDS);
            let header =
                Header::read_from_bytes(header.as_bytes()).expect("the length is a header's");
            let Header {
                site,
                tid,
                unreadable,
                text_step,
                ..
            } = header;
            let (owner, is_filtered) = ((tid, header.time_ns), text_step == FILTERED);
            if text_step > 0 && !is_filtered {
                let (step, text) = ((text_step - 1) as u8, decode(body.as_bytes()));
                self.strings.push((owner, ReadString { step, text }));
                continue;
            }
            own_strings.clear();
            if !self.strings.is_empty() && !is_filtered {
                // The thread's other strings belong to hits that were lost.
                let of_thread = (self.strings).extract_if(.., |((other, _), _)| *other == tid);
                let own = of_thread.filter(|(other, _)| *other == owner);
                own_strings.extend(own.map(|(_, string)| string));
            }
            let hit = Hit {
                time_ns: record.time_ns,
                site,
                tid,
                unreadable,
                values: body,
                strings: &own_strings,
            };
            receiver.hit(&hit, is_filtered);
        }
        self.released_ns = self.released_ns.max(until_ns);
        self.compact();
    }

    fn compact(&mut self) {
        let mut kept = Vec::new();
        for record in &mut self.records {
            let start = std::mem::replace(&mut record.start, kept.len());
            kept.extend_from_slice(&self.words[start..][..record.len as usize]);
        }
        self.words.clear();
        self.words.append(&mut kept);
    }
}
