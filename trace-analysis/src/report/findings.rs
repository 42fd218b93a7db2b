//! Judges a report: what made the run slow, if anything did.
//!
//! A cause comes before its symptoms. Bouncing data makes workers wait, and an overloaded worker
//! leaves others idle, so the rules are tried in that order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::document::{Finding, Report};
use crate::analyses::workers::Utilisation;
use crate::pairing::Filter;

/// In a shorter run, one late wake-up would look like a pattern.
const SHORTEST_RUN_NS: u64 = 10_000_000;

// These are shares of the workers' time.
const MOST_UNKNOWN: f64 = 0.1;
const MUCH_IDLE: f64 = 0.35;
const MUCH_DELAY: f64 = 0.4;
const MUCH_FETCHING: f64 = 0.25;

/// An overloaded worker executes this many times as long as the others, for this share of its
/// time, and for this share there is another task that could run beside its own.
const OVERLOAD: f64 = 1.75;
const OVERLOADED_BUSY: f64 = 0.6;
const OVERLOADED_BACKLOG: f64 = 0.4;

/// Data bounces when this many copies go each way, and this many for each task, and their
/// direction turns back this often. Data that goes out once and comes back once does not turn.
const BOUNCES: u64 = 16;
const BOUNCES_A_TASK: f64 = 0.2;
const REVERSALS: u64 = 8;

/// `None` if there is too little to judge by.
pub fn of(report: &Report) -> Option<Vec<Finding>> {
    if (report.quality.filter.as_ref()).is_some_and(Filter::picks_tasks) {
        return None;
    }
    let mut findings = Vec::from_iter(data_bouncing(report));
    let Some(time) = (report.utilisation.as_ref()).filter(|time| {
        time.elapsed_ns >= SHORTEST_RUN_NS
            && time.total.share(time.total.unknown_ns) <= MOST_UNKNOWN
    }) else {
        return (!findings.is_empty()).then_some(findings);
    };
    let (total, workers) = (time.total, time.at_once);
    let share = |ns: Option<u128>| ns.map(|ns| total.share(ns));
    // Workers that take turns on a CPU are bound to wait beside ready tasks.
    let running = report.cpus().unwrap_or(workers).min(workers);

    let overloaded = overloaded_worker(report, time, running);
    let is_explained = overloaded.is_some();
    findings.extend(overloaded);
    if let Some(fetching_share) = share(total.fetching_ns).filter(|&share| share >= MUCH_FETCHING) {
        findings.push(Finding::SlowFetches { fetching_share });
    }
    if is_explained {
        return Some(findings);
    }
    let mean_executing = total.executing_ns as f64 / time.elapsed_ns as f64;
    let Some(idle_share) = share(total.idle_no_ready_ns) else {
        let idle_share = total.share(total.idle_ns);
        let is_idle =
            mean_executing <= (1.0 - MUCH_IDLE) * running as f64 && idle_share >= MUCH_IDLE;
        findings.extend(is_idle.then_some(Finding::IdleWorkers { idle_share }));
        return Some(findings);
    };
    if idle_share >= MUCH_IDLE {
        let graph = report.critical_path.as_ref();
        let heaviest = graph.and_then(|graph| graph.path.as_ref()?.first());
        findings.push(Finding::LowParallelism {
            idle_share,
            workers,
            mean_executing,
            parallelism: graph.and_then(|graph| graph.parallelism),
            path_name: heaviest.map(|row| row.name.clone()),
            path_share: heaviest.map(|row| row.share),
        });
    }
    let delay_share = total.share(
        [total.idle_with_ready_ns, total.overhead_ns]
            .into_iter()
            .flatten()
            .sum(),
    );
    if delay_share >= MUCH_DELAY && running == workers {
        findings.push(Finding::SchedulerDelay { delay_share });
    }
    Some(findings)
}

fn data_bouncing(report: &Report) -> Option<Finding> {
    let cells = report
        .copies
        .as_ref()?
        .matrix
        .iter()
        .zip(report.copy_links.as_ref()?);
    let links: BTreeMap<_, _> = cells
        .filter_map(|(link, details)| {
            Some(((link.src?, link.dst?), (link.volume, details.reversals)))
        })
        .collect();
    let pairs: Vec<_> = (links.iter())
        .filter_map(|(&(src, dst), &(out, reversals))| {
            let &(back, _) = links.get(&(dst, src)).filter(|_| src < dst)?;
            let trips = out.count.min(back.count);
            (trips >= BOUNCES && reversals >= REVERSALS).then_some((trips, [src, dst], out, back))
        })
        .collect();
    let (tasks, trips) = (
        report.tasks?,
        pairs.iter().map(|&(trips, ..)| trips).sum::<u64>(),
    );
    // Much data that goes out once and comes back once can turn as often as a little that bounces.
    let traces = report.quality.traces.iter();
    let repeated: Option<u64> = traces.map(|trace| trace.round_trips).sum();
    let trips = repeated.map_or(trips, |repeated| repeated.min(trips));
    let &(_, nodes, out, back) = pairs.iter().max_by_key(|&&(trips, ..)| trips)?;
    (tasks > 0 && trips as f64 >= BOUNCES_A_TASK * tasks as f64).then_some(Finding::DataBouncing {
        nodes,
        copies: [out.count, back.count],
        bytes: (out.bytes.exact().zip(back.bytes.exact())).map(|(out, back)| out + back),
        tasks,
    })
}

fn overloaded_worker(report: &Report, time: &Utilisation, running: usize) -> Option<Finding> {
    let mut shares: Vec<_> = time.workers.iter().collect();
    shares.sort_by_key(|worker| Reverse(worker.split.executing_ns));
    let (busiest, others) = shares
        .split_first()
        .filter(|(_, others)| !others.is_empty())?;
    // Workers that took turns are taken for one.
    let rivals = time.at_once.checked_sub(1).filter(|&rivals| rivals > 0)?;
    let mean = |count: usize| {
        let (taken, count) = if rivals < others.len() {
            (others.len(), rivals)
        } else {
            (count, count)
        };
        others[..taken]
            .iter()
            .map(|other| other.share_of_job())
            .sum::<f64>()
            / count as f64
    };
    let (split, busy_share) = (busiest.split, busiest.share_of_job());
    // A chain may well stay on one worker, but no other could have helped it.
    let could_share = match busiest.backlog_ns {
        Some(ns) => split.share(ns.into()) >= OVERLOADED_BACKLOG,
        None => (report
            .critical_path
            .as_ref()
            .and_then(|graph| graph.parallelism))
        .is_none_or(|parallelism| parallelism >= OVERLOAD),
    };
    // Only as many can be asked to keep up as there are other CPUs.
    let is_overloaded = busy_share >= OVERLOADED_BUSY
        && busy_share >= OVERLOAD * mean((running.max(2) - 1).min(others.len()));
    (is_overloaded && could_share).then(|| Finding::OverloadedWorker {
        worker: busiest.worker,
        busy_share,
        others_busy_share: mean(others.len()),
    })
}
