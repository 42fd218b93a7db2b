//! An event in the form in which the tally hands it to the tracker.

use super::activity::Use;
use super::copies::Timed;
use super::graph::Tie;
use super::intervals::IntervalId;
use super::nesting::Thread;
use super::report::Reason;
use super::roster::RawId;
use crate::model::{LatestLoss, Name, Names, SourceId};

/// It borrows nothing, so another thread can take it.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub time_ns: u64,
    pub action: Action,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Only time passes.
    Nothing,
    /// Comes before the step of the event that revealed it.
    Loss(LatestLoss),

    Submit {
        task: IntervalId,
        name: Option<TaskName>,
    },
    Ready(IntervalId),
    Start(Start),
    Suspend(IntervalId),
    Resume {
        task: IntervalId,
        thread: Thread,
        worker: RawId,
    },
    Done(IntervalId),

    Begin {
        span: IntervalId,
        thread: Thread,
        name: Name,
        state: Name,
        usage: Option<Use>,
        /// Whether its name and its worker pass the filter.
        is_chosen: bool,
    },
    /// Of a task's body or of a span.
    End {
        id: IntervalId,
        /// Whether it passes the filter, should it have no beginning.
        is_selected: bool,
    },
    Unwind {
        span: IntervalId,
        is_selected: bool,
    },

    Tie(SourceId, Tie),
    Steal {
        source: SourceId,
        thief: RawId,
        victim: RawId,
        task: Option<u64>,
    },
    Copied(SourceId, Result<Timed, Reason>),
}

#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub task: IntervalId,
    pub thread: Thread,
    pub worker: RawId,
    pub name: Option<TaskName>,
    /// Whether its worker passes the filter.
    pub is_in_place: bool,
}

/// A name, and whether it passes the filter.
#[derive(Clone, Copy, Debug)]
pub struct TaskName {
    pub name: Name,
    pub is_selected: bool,
}

impl TaskName {
    #[inline]
    pub fn new(name: Name, names: &Names) -> Self {
        let is_selected = names.is_selected(name);
        Self { name, is_selected }
    }
}
