//! How much the tracer itself may have changed the run.
//!
//! The tracer makes the one estimate, and writes it into the trace. This only sums it.

use trace_format::Definition;

use super::document::{Overhead, Report, ShortTasks};
use crate::analyses::latency::Metric;
use crate::model::Recording;

/// A task is measured well when it is this many probe hits long.
const HITS_IN_A_LONG_TASK: u64 = 10;

/// This is assumed when a trace does not say.
const USUAL_HIT_NS: u64 = 1000;

#[derive(Debug, Default)]
pub struct Totals {
    /// The hits, and their CPU time.
    cost: Option<(u64, u64)>,
    peak_share: Option<f64>,
    held_ns: Option<u64>,
}

impl Totals {
    pub fn add(&mut self, recording: &Recording) {
        for (_, definition) in recording.definitions() {
            match definition {
                Definition::Overhead(overhead) => {
                    let (hits, ns) = self.cost.get_or_insert_default();
                    *hits = hits.saturating_add(overhead.hits);
                    *ns = ns.saturating_add(overhead.estimated_ns);
                }
                Definition::PeakOverhead(peak) => {
                    self.peak_share = Some(peak.share.max(self.peak_share.unwrap_or(0.0)));
                }
                Definition::Holds(holds) => {
                    self.held_ns = Some(holds.held_ns.saturating_add(self.held_ns.unwrap_or(0)));
                }
                _ => {}
            }
        }
    }

    pub fn finish(&self, report: &Report) -> Option<Overhead> {
        let (hits, estimated_ns) = self.cost?;
        let available_ns = match &report.utilisation {
            Some(time) => {
                let cpus_ns = report
                    .cpus()
                    .map(|cpus| u128::from(time.elapsed_ns) * cpus as u128);
                Some(time.total.window_ns.min(cpus_ns.unwrap_or(u128::MAX)))
            }
            None => (report.quality.traces.iter())
                .map(|trace| trace.duration_ns.map(u128::from))
                .sum(),
        };
        // The estimate is of whole processes, over the whole run.
        let is_partial = (report.quality.filter.as_ref())
            .is_some_and(|filter| filter.has_window() || !filter.workers.is_empty());
        let available_ns = available_ns.filter(|&ns| ns > 0 && !is_partial);
        // Probes also fire outside the workers' window, and the program had at least their time.
        let available_ns = available_ns.map(|ns| ns.max(estimated_ns.into()));
        Some(Overhead {
            hits,
            estimated_ns,
            available_ns,
            share: available_ns.map(|ns| estimated_ns as f64 / ns as f64),
            peak_share: self.peak_share.filter(|_| !is_partial),
            held_ns: self.held_ns.filter(|_| !is_partial),
        })
    }
}

pub fn short_tasks(report: &Report) -> Vec<ShortTasks> {
    let hit_ns =
        (report.overhead.as_ref()).and_then(|cost| cost.estimated_ns.checked_div(cost.hits));
    let limit_ns = (hit_ns.unwrap_or(USUAL_HIT_NS)).saturating_mul(HITS_IN_A_LONG_TASK);
    let mut short: Vec<_> = (report.latency.iter())
        .filter(|row| row.metric == Metric::Execution && row.statistics.p50_ns < limit_ns)
        .map(|row| ShortTasks {
            name: row.name.clone(),
            location: row.location.clone(),
            p50_ns: row.statistics.p50_ns,
            limit_ns,
        })
        .collect();
    short.dedup_by(|a, b| a.name == b.name);
    short
}
