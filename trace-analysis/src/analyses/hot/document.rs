//! The JSON of `hot`. Times on a CPU are estimates from samples, and those off it are measured.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use trace_format::Stack;
use trace_format::definition::Location;

use super::charge::Status;
use crate::model::{Activity, Cause};

#[derive(Debug, Serialize)]
pub struct Hot {
    /// These two are `None` unless samples were recorded.
    pub samples: Option<u64>,
    pub cpu_ns: Option<u128>,
    /// The threads' time that lost switches hide. `None` unless switches were recorded.
    pub unknown_ns: Option<u128>,
    /// The one with the most time, other than waiting, comes first.
    pub kinds: Vec<HotKind>,
}

#[derive(Debug, Serialize)]
pub struct HotKind {
    pub within: Within,
    /// `None` unless it is a task or a span.
    pub name: Option<String>,
    #[serde(rename = "where")]
    pub location: Option<Location>,
    pub state: Option<String>,
    pub on_cpu: Option<OnCpu>,
    pub off_cpu: Option<OffCpu>,
    /// All of its time but idle sleep, in no order.
    #[serde(skip)]
    pub stacks: Vec<TimedStack>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Within {
    Task,
    Span,
    Nothing,
    Unknown,
}

#[derive(Debug, Default, Serialize)]
pub struct OnCpu {
    pub samples: u64,
    /// This is the sum of the next four.
    pub total_ns: u128,
    pub useful_ns: u128,
    pub runtime_ns: u128,
    pub spinning_ns: u128,
    pub unknown_ns: u128,
    /// In both lists, the one with the most time of its own comes first.
    pub functions: Vec<Function>,
    pub lines: Vec<Line>,
}

/// A function's samples of one activity.
#[derive(Debug, Serialize)]
pub struct Function {
    pub function: String,
    pub activity: Option<Activity>,
    /// Those in which it is the innermost.
    pub self_samples: u64,
    pub self_ns: u128,
    /// Those in which it is on the stack, up to the function of the kind itself.
    pub total_samples: u64,
    pub total_ns: u128,
}

/// The samples of one activity at a place in the program's own code, or in what that called.
#[derive(Debug, Serialize)]
pub struct Line {
    /// `None` for the stacks that do not reach the program's code.
    #[serde(rename = "where")]
    pub location: Option<Location>,
    pub activity: Option<Activity>,
    pub samples: u64,
    pub total_ns: u128,
}

#[derive(Debug, Default, Serialize)]
pub struct OffCpu {
    pub runnable_ns: u128,
    /// These two are the time asleep.
    pub blocked_ns: u128,
    pub waiting_ns: u128,
    /// The longest comes first.
    pub sleeps: Vec<Sleeps>,
}

/// The sleeps with one cause and one stack.
#[derive(Debug, Serialize)]
pub struct Sleeps {
    pub cause: Cause,
    pub activity: Option<Activity>,
    /// Whether they wait for other threads to come or to bring work.
    pub waiting: bool,
    #[serde(rename = "where")]
    pub location: Option<Location>,
    pub stack: Frames,
    pub count: u64,
    pub total_ns: u128,
}

#[derive(Debug)]
pub struct TimedStack {
    pub status: Status,
    pub activity: Option<Activity>,
    pub stack: Frames,
    pub total_ns: u128,
}

/// A stack's text, which many rows may share. `None` if it could not be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frames(pub(super) Option<Arc<str>>);

impl Frames {
    /// The outermost comes first.
    pub fn functions(&self) -> impl DoubleEndedIterator<Item = &str> {
        Stack(self.0.as_deref().unwrap_or_default()).functions()
    }
}

impl Serialize for Frames {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(_) => serializer.collect_seq(self.functions()),
            None => serializer.serialize_none(),
        }
    }
}

/// One of the largest shares of the whole run's CPU time.
#[derive(Debug, Serialize)]
pub struct HotFunction {
    /// The innermost. `None` for all the samples of an activity that is not the program's own work.
    pub function: Option<String>,
    pub activity: Option<Activity>,
    pub samples: u64,
    pub self_ns: u128,
    pub share: f64,
}
