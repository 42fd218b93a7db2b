//! Two causes of idleness that show in a pattern, and not in a part of the budget of their own.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::document::{Diagnosis, Report};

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

pub fn data_bouncing(report: &Report) -> Option<Diagnosis> {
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
    (tasks > 0 && trips as f64 >= BOUNCES_A_TASK * tasks as f64).then_some(
        Diagnosis::DataBouncing {
            nodes,
            copies: [out.count, back.count],
            bytes: (out.bytes.exact().zip(back.bytes.exact())).map(|(out, back)| out + back),
            tasks,
        },
    )
}

pub fn overloaded_worker(report: &Report) -> Option<Diagnosis> {
    let time = report.utilisation.as_ref()?;
    let running = report.cpus().unwrap_or(time.at_once).min(time.at_once);
    let mut shares: Vec<_> = time.workers.iter().collect();
    shares.sort_by_key(|worker| Reverse(worker.split.executing_ns));
    // A device that does more than the CPUs may only be faster, or be the one that can run the tasks.
    let kind = |id: u32| report.workers.get(id as usize).map(|worker| &worker.kind);
    let wanted = kind(shares.first()?.worker);
    shares.retain(|share| kind(share.worker) == wanted);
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
    (is_overloaded && could_share).then(|| Diagnosis::OverloadedWorker {
        worker: busiest.worker,
        busy_share,
        others_busy_share: mean(others.len()),
    })
}
