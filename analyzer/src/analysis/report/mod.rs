//! The results. These types are the JSON output: a key that is added here can never be removed.
//!
//! `None` means not observable or, for the id of a worker or a node, unknown.

mod answers;
mod provenance;
mod sums;
mod views;

use std::collections::BTreeMap;

use serde::Serialize;
use trace_format::definition::subject;

pub use answers::*;
pub use provenance::*;
pub use sums::{Readings, Volume};
pub use views::*;

use crate::model::Owner;

#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub quality: Quality,
    /// `None` when the trace, or the part that was selected, does not allow a judgement.
    pub findings: Option<Vec<Finding>>,
    pub overhead: Option<Overhead>,
    pub short_tasks: Vec<ShortTasks>,
    pub tasks: Option<u64>,
    pub workers: Vec<Worker>,
    pub nodes: Vec<Node>,
    pub task_counts: Option<Vec<TaskCount>>,
    pub latency: Vec<Latency>,
    pub instants: Vec<Instant>,
    pub counters: Vec<Counter>,
    pub steals: Option<Steals>,
    pub migrations: Option<Migrations>,
    pub copies: Option<Traffic>,
    pub messages: Option<Traffic>,
    pub stolen: Option<Vec<Stolen>>,
    pub copy_links: Option<Vec<CopyLink>>,
    pub utilisation: Option<Utilisation>,
    pub critical_path: Option<CriticalPath>,
    /// These three are empty unless they were asked for.
    #[serde(skip)]
    pub over_time: Vec<Period>,
    #[serde(skip)]
    pub tree: Vec<Branch>,
    #[serde(skip)]
    pub timeline: Timeline,
}

/// Of a worker or a node.
#[derive(Debug, Serialize)]
pub struct Identity {
    pub id: u32,
    #[serde(flatten)]
    pub owner: Owner,
    pub local_id: u32,
    pub name: String,
}

/// The order of ids in every table.
pub fn unknown_last(id: Option<u32>) -> impl Ord {
    (id.is_none(), id)
}

#[derive(Debug, Serialize)]
pub struct Worker {
    #[serde(flatten)]
    pub identity: Identity,
    pub kind: Option<String>,
    pub device: Option<u32>,
    pub node: Option<u32>,
    pub cpu: Option<u32>,
    pub tasks: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Node {
    #[serde(flatten)]
    pub identity: Identity,
    pub kind: Option<String>,
    pub device: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct TaskCount {
    pub name: String,
    pub worker: Option<u32>,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "&str")]
// Leaves no padding in an `IntervalId`, which would be copied byte by byte.
#[repr(u32)]
pub enum Metric {
    Execution,
    QueueWait,
    Span,
    StealToStart,
    Copy,
}

impl Metric {
    /// The coverage that it needs. Spans are probed by name, and need none.
    pub fn subject(self) -> Option<&'static str> {
        match self {
            Self::Execution => Some(subject::EXECUTION),
            Self::QueueWait => Some(subject::QUEUE_WAIT),
            Self::Span => None,
            Self::StealToStart => Some(subject::STEALS),
            Self::Copy => Some(subject::COPIES),
        }
    }
}

impl From<Metric> for &str {
    fn from(metric: Metric) -> Self {
        match metric {
            Metric::Execution => "execution",
            Metric::QueueWait => "queue_wait",
            Metric::Span => "span",
            Metric::StealToStart => "steal_to_start",
            Metric::Copy => "copy",
        }
    }
}

/// Why an interval is in no histogram.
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

impl Reason {
    pub fn none_counted() -> BTreeMap<Self, u64> {
        use Reason::*;
        let all = [NoReady, NoStart, NoEnd, InGap, Unwound, OutOfOrder];
        all.map(|reason| (reason, 0)).into()
    }
}

#[derive(Debug, Serialize)]
pub struct Latency {
    pub metric: Metric,
    pub name: String,
    pub state: Option<String>,
    #[serde(flatten)]
    pub group: Option<Group>,
    #[serde(flatten)]
    pub statistics: Statistics,
}

/// Whose intervals a row holds, when latencies are grouped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub enum Group {
    Worker { worker: Option<u32> },
    Kind { worker_kind: Option<String> },
    Process { host: Option<String>, pid: u32 },
}

/// One interval. Until the report is made, its start and its worker are those of its own file.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Instance {
    pub duration_ns: u64,
    pub at_ns: u64,
    /// Of the task, the span or the copy.
    pub id: u64,
    /// An index into `traces`.
    pub trace: usize,
    pub pid: u32,
    pub tid: u32,
    pub worker: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct Statistics {
    pub count: u64,
    pub total_ns: u128,
    pub self_ns: u128,
    pub min_ns: u64,
    pub p50_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub max_ns: u64,
    pub histogram: Vec<Bin>,
    pub slowest: Vec<Instance>,
}

/// Both bounds are inclusive.
#[derive(Debug, Serialize)]
pub struct Bin {
    pub min_ns: u64,
    pub max_ns: u64,
    pub count: u64,
}

#[derive(Debug, Serialize)]
pub struct Instant {
    pub name: String,
    pub count: u64,
}

#[derive(Debug, Serialize)]
pub struct Counter {
    pub name: String,
    #[serde(flatten)]
    pub owner: Owner,
    #[serde(flatten)]
    pub readings: Readings,
}

#[derive(Debug, Serialize)]
pub struct Steals {
    pub total: u64,
    pub matrix: Vec<Steal>,
}

#[derive(Debug, Serialize)]
pub struct Steal {
    pub thief: Option<u32>,
    pub victim: Option<u32>,
    pub count: u64,
}

/// Tasks from a shared queue that ran on another worker than the one that made them.
#[derive(Debug, Serialize)]
pub struct Migrations {
    pub total: u64,
    pub matrix: Vec<Migration>,
}

#[derive(Debug, Serialize)]
pub struct Migration {
    pub src: Option<u32>,
    pub dst: Option<u32>,
    pub count: u64,
}

/// Copies between nodes, or messages between workers.
#[derive(Debug, Serialize)]
pub struct Traffic {
    #[serde(flatten)]
    pub volume: Volume,
    pub matrix: Vec<Link>,
}

#[derive(Debug, Serialize)]
pub struct Link {
    pub src: Option<u32>,
    pub dst: Option<u32>,
    #[serde(flatten)]
    pub volume: Volume,
}
