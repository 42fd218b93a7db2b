//! The few sums that `starpu_fxt_stats` prints.

use std::path::Path;

use anyhow::Result;
use trace_format::Kind;

use super::input::Format;
use super::{Reading, fxt, read_input, with_input};
use crate::model::Recording;
use crate::model::limits::{Bounded, TABLE_ROWS};

pub struct Summary {
    /// Of the earliest and the latest record.
    pub times_ns: Option<(u64, u64)>,
    pub tasks: u64,
    pub steals: u64,
    /// By source and destination node.
    pub bytes: Bounded<(u64, u64), u128>,
    /// Those that lack a node or a size.
    pub vague_copies: u64,
}

impl Summary {
    /// An FxT file is summed from its raw records, as StarPU's tool does: the first and the last of
    /// them stand for no event, and sums need no order.
    pub fn of(path: &Path, reading: &Reading) -> Result<(Self, Recording)> {
        let mut summary = Self {
            times_ns: None,
            tasks: 0,
            steals: 0,
            bytes: Bounded::new(TABLE_ROWS),
            vague_copies: 0,
        };
        let recording = with_input(path, reading, |path, input| match input.format {
            Format::Fxt => Ok(fxt::summarize(path, input.bytes, &mut summary)?),
            _ => read_input(path, input, reading, |event, _| {
                summary.time(event.time_ns);
                summary.event(event.kind);
                Ok(())
            }),
        })?;
        Ok((summary, recording))
    }

    fn event(&mut self, kind: Kind<'_>) {
        match kind {
            Kind::TaskStart { .. } => self.tasks += 1,
            Kind::Steal { .. } => self.steals += 1,
            Kind::Copy {
                src: Some(src),
                dst: Some(dst),
                bytes: Some(bytes),
                ..
            } => self.copy(src.into(), dst.into(), bytes),
            Kind::Copy { .. } => self.vague_copies += 1,
            _ => {}
        }
    }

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
