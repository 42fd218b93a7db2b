//! Finds out beforehand which segments and transfers the pairer will find unsound.

use std::path::Path;

use anyhow::Result;
use trace_analysis::model::Bits;
use trace_analysis::model::limits::Excess;
use trace_analysis::pairing::{
    Consumer, Departure, Interval, Pipeline, Reason, Segment, SegmentEnd, Selection,
};

use crate::ingest::{self, Reading};

/// Segments and transfers are numbered as they begin, which is the same in every reading.
#[derive(Default)]
pub struct Doubts {
    unsound: Bits<()>,
    begun: u64,
}

impl Doubts {
    pub fn of(path: &Path, selection: Selection, reading: &Reading) -> Result<Self> {
        (reading.progress).inc_length(path.metadata().map_or(0, |file| file.len()));
        let (mut doubts, mut pipeline) = (Self::default(), Pipeline::new(selection));
        let mut recording = ingest::read(path, reading, |event, damaged_ns| {
            pipeline.event(event, damaged_ns, &mut doubts);
            Ok(())
        })?;
        pipeline.finish(&mut recording, &mut doubts);
        Ok(Self { begun: 0, ..doubts })
    }

    fn number(&mut self) -> u64 {
        self.begun += 1;
        self.begun
    }

    /// This must be asked once for each segment and each transfer, as it begins.
    #[inline]
    pub fn is_next_sound(&mut self) -> bool {
        let number = self.number();
        !self.unsound.contains((), number)
    }

    pub fn add_excess_to(&self, excess: &mut Excess) {
        excess.add(self.unsound.excess());
    }
}

impl Consumer for Doubts {
    type Note = u64;

    fn enter(&mut self, _: &Interval, _: &Segment, number: &mut u64, _: Option<&u64>) {
        *number = self.number();
    }

    fn leave(&mut self, _: &Interval, _: &Segment, &number: &u64, end: SegmentEnd) {
        self.unsound.set((), number, !end.is_sound);
    }

    fn depart(&mut self, _: &Departure) -> Option<u64> {
        Some(self.number())
    }

    fn arrive(&mut self, _: &Departure, &number: &u64, time_ns: Result<u64, Reason>) {
        self.unsound.set((), number, time_ns.is_err());
    }
}
