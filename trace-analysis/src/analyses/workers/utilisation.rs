//! The answer: each worker's window, split by its use. A share lies between 0 and 1.

use std::ops::Add;

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Utilisation {
    pub from_ns: u64,
    pub until_ns: u64,
    /// This leaves out any time between jobs that do not overlap.
    pub elapsed_ns: u64,
    pub share: f64,
    /// The busiest worker's executing time, over the mean.
    pub imbalance: Option<f64>,
    pub total: Split,
    pub workers: Vec<WorkerTime>,
    /// The most workers that lived at one time.
    #[serde(skip)]
    pub at_once: usize,
}

#[derive(Debug, Serialize)]
pub struct WorkerTime {
    pub worker: u32,
    #[serde(flatten)]
    pub split: Split,
    /// How long its runtime had two or more tasks executing or ready.
    #[serde(skip)]
    pub backlog_ns: Option<u64>,
    /// The window of its job, which may be longer than its life.
    #[serde(skip)]
    pub job_ns: u128,
}

impl WorkerTime {
    /// One that ends when its share of the work is done has still done less than the others.
    pub fn share_of_job(&self) -> f64 {
        self.split.executing_ns as f64 / self.job_ns as f64
    }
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

    /// Counts all of the window that has no other use as idle.
    pub(super) fn within(mut self, window_ns: u64) -> Self {
        self.window_ns = window_ns.into();
        let known = [self.fetching_ns, self.overhead_ns].into_iter().flatten();
        let left_ns = (self.window_ns).saturating_sub(self.executing_ns + known.sum::<u128>());
        self.unknown_ns = self.unknown_ns.min(left_ns);
        self.idle_ns = left_ns - self.unknown_ns;
        self.idle_with_ready_ns = self.idle_with_ready_ns.map(|ns| ns.min(self.idle_ns));
        self.idle_no_ready_ns = self.idle_with_ready_ns.map(|ns| self.idle_ns - ns);
        self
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
