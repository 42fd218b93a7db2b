//! The results that only some commands work out. Moments are on the common time base.

use serde::Serialize;

use super::Metric;

/// The mean numbers of tasks in a part of the run.
#[derive(Debug, Serialize)]
pub struct Period {
    pub from_ns: u64,
    pub until_ns: u64,
    /// And not yet ready.
    pub submitted: Option<f64>,
    pub ready: Option<f64>,
    pub executing: Option<f64>,
}

/// The tasks or spans of one name, within one chain of others.
#[derive(Debug, Serialize)]
pub struct Branch {
    pub id: usize,
    pub parent: Option<usize>,
    pub depth: usize,
    /// `None` in a merged tree.
    pub thread: Option<Thread>,
    pub metric: Metric,
    pub name: String,
    pub state: Option<String>,
    pub count: u64,
    pub total_ns: u128,
    pub self_ns: u128,
    /// Of the parent's total, or of the total of all roots.
    pub share: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Thread {
    pub host: Option<String>,
    pub pid: u32,
    pub tid: u32,
    pub worker: Option<u32>,
}

#[derive(Debug, Default)]
pub struct Timeline {
    /// A name, and the state of a span.
    pub labels: Vec<(String, Option<String>)>,
    pub tracks: Vec<Track>,
    /// An even sample, when there are too many.
    pub steals: Vec<Arrow>,
    /// How many intervals were nested too deeply to be drawn.
    pub too_deep: u64,
}

/// Blocks at one depth, in time order.
#[derive(Debug)]
pub struct Track {
    pub worker: Option<u32>,
    /// The trace, the pid and the id of a thread that is no worker.
    pub thread: Option<(usize, u32, u32)>,
    pub depth: u8,
    pub blocks: Vec<Block>,
}

/// One interval, or `count` short ones with the label of the longest.
#[derive(Debug)]
pub struct Block {
    pub at_ns: u64,
    pub length_ns: u64,
    pub label: usize,
    pub count: u64,
    pub busy_ns: u64,
}

#[derive(Debug)]
pub struct Arrow {
    pub at_ns: u64,
    pub thief: u32,
    pub victim: u32,
}
