//! An event whose source and names are numbers, and which the filter has judged.

use super::interval::{Cargo, IntervalId, Transfer};
use crate::model::{Name, RawId, Scope, SourceId, Thread, Use};

/// It borrows nothing, so another thread can take it.
#[derive(Clone, Copy, Debug)]
pub struct Interned {
    pub time_ns: u64,
    pub thread: Thread,
    /// Whether its process, its worker and its name pass the filter.
    pub is_match: bool,
    /// Whether its time does too.
    pub is_selected: bool,
    pub action: Action,
}

#[derive(Clone, Copy, Debug)]
// A tag of its own is quicker to read than one that is hidden in a field.
#[repr(u8)]
pub enum Action {
    /// Only time passes.
    Nothing,
    /// Events are missing between now and `until_ns`, which lies ahead for a loss and behind for
    /// damage.
    Gap {
        scope: Scope,
        until_ns: u64,
    },
    ThreadBegin,
    /// A thread, an image or the trace is over.
    Over(Scope),

    Submit {
        task: IntervalId,
        name: Option<Name>,
        priority: Option<i64>,
    },
    Ready {
        task: IntervalId,
        priority: Option<i64>,
    },
    Start {
        task: IntervalId,
        name: Option<Name>,
        worker: RawId,
    },
    Suspend(IntervalId),
    Resume {
        task: IntervalId,
        worker: RawId,
    },
    Done(IntervalId),

    Begin {
        span: IntervalId,
        name: Name,
        state: Name,
        usage: Option<Use>,
    },
    /// A task's body or a span finished.
    End(IntervalId),
    Unwind(IntervalId),
    Abandon(IntervalId),

    Depart(Transfer),
    Arrive(SourceId, Cargo, u64),

    Edge(SourceId, Edge),
    Instant(SourceId, Name),
    Counter(SourceId, Name, Option<i64>),
}

/// What an event adds to the task graph.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    Tasks { before: u64, after: u64 },
    Tag { tag: u64, task: u64 },
    Tags { before: u64, after: u64 },
    TagDone { tag: u64 },
}
