//! Where the time went, and why. A share lies between 0 and 1.

use std::ops::Add;

use serde::Serialize;

/// A reason for which the run was slow, with its evidence.
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Finding {
    DataBouncing {
        nodes: [u32; 2],
        /// From the first node to the second, and back.
        copies: [u64; 2],
        bytes: Option<u128>,
        tasks: u64,
    },
    OverloadedWorker {
        worker: u32,
        busy_share: f64,
        others_busy_share: f64,
    },
    SlowFetches {
        fetching_share: f64,
    },
    LowParallelism {
        idle_share: f64,
        workers: usize,
        mean_executing: f64,
        parallelism: Option<f64>,
        /// The kind of task that takes most of the critical path.
        path_name: Option<String>,
        path_share: Option<f64>,
    },
    SchedulerDelay {
        delay_share: f64,
    },
    /// Where the trace cannot say whether work was ready.
    IdleWorkers {
        idle_share: f64,
    },
}

/// The tracer's own cost.
#[derive(Debug, Serialize)]
pub struct Overhead {
    pub hits: u64,
    pub estimated_ns: u64,
    /// The CPU time that the workers had, or else the length of the recordings.
    pub available_ns: Option<u128>,
    pub share: Option<f64>,
}

/// A kind of task whose median is too short to measure well.
#[derive(Debug, Serialize)]
pub struct ShortTasks {
    pub name: String,
    pub p50_ns: u64,
    pub limit_ns: u64,
}

#[derive(Debug, Serialize)]
pub struct Utilisation {
    pub from_ns: u64,
    pub until_ns: u64,
    /// Less any time between jobs that do not overlap.
    pub elapsed_ns: u64,
    pub share: f64,
    /// The busiest worker's executing time, over the mean.
    pub imbalance: Option<f64>,
    pub total: Split,
    pub workers: Vec<WorkerTime>,
}

#[derive(Debug, Serialize)]
pub struct WorkerTime {
    pub worker: u32,
    #[serde(flatten)]
    pub split: Split,
    /// How long its runtime had two or more tasks executing or ready.
    #[serde(skip)]
    pub backlog_ns: Option<u64>,
}

/// Executing, fetching, overhead, idle and unknown time make up the window.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Split {
    pub window_ns: u128,
    pub executing_ns: u128,
    /// The part of executing in tasks whose name passes the filter, if it names any.
    pub matching_ns: Option<u128>,
    pub fetching_ns: Option<u128>,
    pub overhead_ns: Option<u128>,
    pub idle_ns: u128,
    pub idle_with_ready_ns: Option<u128>,
    pub idle_no_ready_ns: Option<u128>,
    pub unknown_ns: u128,
}

impl Split {
    pub fn share(&self, ns: u128) -> f64 {
        ns as f64 / self.window_ns as f64
    }
}

impl Add for Split {
    type Output = Self;

    /// Fetching and overhead that one side cannot see are in its idle time, so their sums stand.
    fn add(self, other: Self) -> Self {
        let both = |a: Option<u128>, b: Option<u128>| Some(a? + b?);
        let either = |a: Option<u128>, b: Option<u128>| both(a, b).or(a).or(b);
        Self {
            window_ns: self.window_ns + other.window_ns,
            executing_ns: self.executing_ns + other.executing_ns,
            matching_ns: both(self.matching_ns, other.matching_ns),
            fetching_ns: either(self.fetching_ns, other.fetching_ns),
            overhead_ns: either(self.overhead_ns, other.overhead_ns),
            idle_ns: self.idle_ns + other.idle_ns,
            idle_with_ready_ns: both(self.idle_with_ready_ns, other.idle_with_ready_ns),
            idle_no_ready_ns: both(self.idle_no_ready_ns, other.idle_no_ready_ns),
            unknown_ns: self.unknown_ns + other.unknown_ns,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct CriticalPath {
    pub work_ns: u128,
    pub span_ns: Option<u64>,
    pub parallelism: Option<f64>,
    /// The least time in which these workers could run the graph.
    pub best_ns: Option<u128>,
    /// The elapsed time, over that.
    pub best_speedup: Option<f64>,
    pub path: Option<Vec<PathShare>>,
    /// Why the span is unknown, or may be too short.
    pub missing: Vec<String>,
    #[serde(skip)]
    pub is_over_limit: bool,
}

#[derive(Debug, Serialize)]
pub struct PathShare {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    pub share: f64,
}

#[derive(Debug, Serialize)]
pub struct Stolen {
    pub name: String,
    pub tasks: u64,
    pub stolen: u64,
    pub share: f64,
}

#[derive(Debug, Serialize)]
pub struct CopyLink {
    pub src: Option<u32>,
    pub dst: Option<u32>,
    /// While a copy is under way. `None` if none was timed.
    pub bytes_per_second: Option<f64>,
    /// How often copies came back to this direction after going the other way.
    #[serde(skip)]
    pub reversals: u64,
    pub sizes: Vec<SizeBin>,
}

/// Both bounds are inclusive.
#[derive(Debug, Serialize)]
pub struct SizeBin {
    pub min_bytes: u64,
    pub max_bytes: u64,
    pub count: u64,
}
