//! What pairing makes of events: waits, intervals and transfers.

use std::hash::{Hash, Hasher};

use serde::Serialize;

use crate::model::{Name, Place, RawId, SourceId, Thread, Use};

/// Tasks and spans are numbered apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
// This leaves no padding in an `IntervalId`, which would be copied byte by byte.
#[repr(u32)]
pub enum IntervalKind {
    Task,
    Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IntervalId {
    pub source: SourceId,
    pub kind: IntervalKind,
    pub number: u64,
}

impl Hash for IntervalId {
    /// One word is quicker to hash than three, and leaves neighbouring numbers in neighbouring slots.
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let series = 2 * self.source.index() as u64 + self.kind as u64;
        hasher.write_u64(self.number.wrapping_add(series.wrapping_mul(0x9e37_79b9)));
    }
}

impl IntervalId {
    #[inline]
    pub fn task(source: SourceId, number: u64) -> Self {
        let kind = IntervalKind::Task;
        Self {
            source,
            kind,
            number,
        }
    }

    #[inline]
    pub fn span(source: SourceId, number: u64) -> Self {
        let kind = IntervalKind::Span;
        Self {
            source,
            kind,
            number,
        }
    }
}

/// A task's body or a span, as it is known when it begins.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub id: IntervalId,
    pub name: Name,
    /// `None` for a task.
    pub state: Option<Name>,
    pub usage: Option<Use>,
    /// Where and when it began.
    pub first: Segment,
    /// Whether its name and its worker pass the filter.
    pub is_match: bool,
    /// Whether its start does too, so that it counts.
    pub is_selected: bool,
}

/// A stretch for which an interval runs on one thread. A task has one more for each resumption.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub start_ns: u64,
    pub thread: Thread,
    pub worker: RawId,
}

impl Segment {
    #[inline]
    pub fn place(&self) -> Place {
        Place::new(self.worker, self.thread.tid)
    }
}

/// How a segment ended.
#[derive(Clone, Copy, Debug)]
pub struct SegmentEnd {
    pub time_ns: u64,
    /// Whether it surely ran until then: it overlaps no gap, and was not left at an unknown time.
    pub is_sound: bool,
    /// Whether the interval ends with it.
    pub is_final: bool,
}

/// How long an interval ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// From its start to its end, less the time that it was suspended.
    pub running_ns: u64,
    /// The part of that in which it was the innermost on its thread.
    pub self_ns: u64,
    /// The part outside the tasks and the waits within it.
    pub work_ns: u64,
}

/// Why something has no duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NoReady,
    NoStart,
    NoEnd,
    InGap,
    Unwound,
    OutOfOrder,
}

/// How far a task has come towards its start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    Submitted,
    Ready,
}

/// The moments from which a starting task has waited. Each is `None` if it was not seen.
#[derive(Clone, Copy, Debug)]
pub struct Waits {
    pub submit_ns: Option<Result<u64, Reason>>,
    /// The first time that it was ready.
    pub ready_ns: Option<Result<u64, Reason>>,
    /// The last time that it was stolen.
    pub stolen_ns: Option<Result<u64, Reason>>,
}

/// What a transfer carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cargo {
    Copy,
    Message,
    Steal,
    Migration,
}

/// Something that passes between two workers or, for a copy, two nodes.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub source: SourceId,
    pub cargo: Cargo,
    /// From where, and to where. A steal goes from its victim to its thief.
    pub ends: [RawId; 2],
    pub bytes: Option<u64>,
    /// The number of the copy, of the message, or of the task that moved.
    pub id: Option<u64>,
}

/// A transfer, with when and by whom it was begun.
#[derive(Clone, Copy, Debug)]
pub struct Departure {
    pub transfer: Transfer,
    pub time_ns: u64,
    pub thread: Thread,
}
