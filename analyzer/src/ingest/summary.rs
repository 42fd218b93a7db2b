//! The few sums that `starpu_fxt_stats` prints.

use trace_analysis::model::limits::{Bounded, TABLE_ROWS};
use trace_analysis::pairing::{Cargo, Consumer, Departure, Interval, Waits};

pub struct Summary {
    /// The times of the earliest and the latest record.
    pub times_ns: Option<(u64, u64)>,
    pub tasks: u64,
    pub steals: u64,
    /// These go by source and destination node.
    pub bytes: Bounded<(u64, u64), u128>,
    /// Those that lack a node or a size.
    pub vague_copies: u64,
}

impl Default for Summary {
    fn default() -> Self {
        Self {
            times_ns: None,
            tasks: 0,
            steals: 0,
            bytes: Bounded::new(TABLE_ROWS),
            vague_copies: 0,
        }
    }
}

impl Consumer for Summary {
    type Note = ();

    fn start(&mut self, _: &Interval, _: &Waits) {
        self.tasks += 1;
    }

    fn depart(&mut self, Departure { transfer, .. }: &Departure) -> Option<()> {
        match (transfer.cargo, transfer.ends, transfer.bytes) {
            (Cargo::Steal, ..) => self.steals += 1,
            (Cargo::Copy, [Some(src), Some(dst)], Some(bytes)) => {
                self.copy(src.into(), dst.into(), bytes);
            }
            (Cargo::Copy, ..) => self.vague_copies += 1,
            _ => {}
        }
        None
    }
}

impl Summary {
    #[inline]
    pub(super) fn time(&mut self, time_ns: u64) {
        let (first, last) = self.times_ns.unwrap_or((time_ns, time_ns));
        self.times_ns = Some((first.min(time_ns), last.max(time_ns)));
    }

    pub(super) fn copy(&mut self, src: u64, dst: u64, bytes: u64) {
        match self.bytes.entry((src, dst)) {
            Some(entry) => *entry.or_default() += u128::from(bytes),
            None => self.vague_copies += 1,
        }
    }
}
