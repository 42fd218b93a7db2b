//! How much the tracer itself may have changed the run.

use std::collections::BTreeMap;

use super::report::{Metric, Overhead, Report, ShortTasks};

/// A task is measured well when it is this many probe hits long.
const HITS_IN_A_LONG_TASK: u64 = 10;

/// Assumed when a trace does not say.
const USUAL_HIT_NS: u64 = 1000;

/// The CPUs of all hosts.
pub fn cpus(report: &Report) -> Option<usize> {
    let hosts = report
        .quality
        .traces
        .iter()
        .map(|it| Some((&it.host, it.cpus? as usize)));
    Some(hosts.collect::<Option<BTreeMap<_, _>>>()?.values().sum())
}

pub fn estimate(report: &Report, (hits, estimated_ns): (u64, u64)) -> Overhead {
    let available_ns = match &report.utilisation {
        Some(time) => {
            let workers = time.workers.len();
            let running = cpus(report).unwrap_or(workers).min(workers);
            Some(time.total.window_ns * running as u128 / workers as u128)
        }
        None => (report.quality.traces.iter())
            .map(|it| it.duration_ns.map(u128::from))
            .sum(),
    };
    // The estimate is of whole processes, over the whole run.
    let is_partial = (report.quality.filter.as_ref())
        .is_some_and(|it| it.has_window() || !it.workers.is_empty());
    let available_ns = available_ns.filter(|&ns| ns > 0 && !is_partial);
    Overhead {
        hits,
        estimated_ns,
        available_ns,
        share: available_ns.map(|ns| estimated_ns as f64 / ns as f64),
    }
}

pub fn short_tasks(report: &Report) -> Vec<ShortTasks> {
    let hit_ns = (report.overhead.as_ref()).and_then(|it| it.estimated_ns.checked_div(it.hits));
    let limit_ns = hit_ns
        .unwrap_or(USUAL_HIT_NS)
        .saturating_mul(HITS_IN_A_LONG_TASK);
    let mut short: Vec<_> = (report.latency.iter())
        .filter(|it| it.metric == Metric::Execution && it.statistics.p50_ns < limit_ns)
        .map(|it| ShortTasks {
            name: it.name.clone(),
            p50_ns: it.statistics.p50_ns,
            limit_ns,
        })
        .collect();
    short.dedup_by(|a, b| a.name == b.name);
    short
}
