//! Compares two runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::document::Report;
use crate::analyses::distribution::Statistics;
use crate::analyses::latency::Metric;
use crate::analyses::provenance::Quality;
use crate::analyses::traffic::Traffic;

#[derive(Debug, Serialize)]
pub struct Diff<'a> {
    pub before: &'a Quality,
    pub after: &'a Quality,
    /// This is a share: 0.1 is 10%.
    pub threshold: Option<f64>,
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    /// These three are `None` for a measure of the whole run.
    pub metric: Option<Metric>,
    pub name: Option<String>,
    pub state: Option<String>,
    pub measure: &'static str,
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// This is a share of `before`.
    pub change: Option<f64>,
    /// `None` without a threshold, and for what it does not judge.
    pub regressed: Option<bool>,
}

/// Which way a measure gets worse.
#[derive(Clone, Copy, PartialEq)]
enum Worse {
    Up,
    Down,
    /// It is neither good nor bad, or varies too much between equal runs.
    Neither,
}

type Measure<T> = (&'static str, Worse, fn(&T) -> Option<f64>);

const OF_RUN: [Measure<Report>; 8] = [
    ("elapsed_ns", Worse::Up, |run| {
        Some(run.utilisation.as_ref()?.elapsed_ns as f64)
    }),
    ("utilisation", Worse::Down, |run| {
        Some(run.utilisation.as_ref()?.share)
    }),
    ("tasks", Worse::Neither, |run| Some(run.tasks? as f64)),
    ("steals", Worse::Neither, |run| {
        Some(run.steals.as_ref()?.total as f64)
    }),
    ("copies", Worse::Neither, |run| {
        Some(run.copies.as_ref()?.volume.count as f64)
    }),
    ("copy_bytes", Worse::Up, |run| bytes(run.copies.as_ref()?)),
    ("messages", Worse::Neither, |run| {
        Some(run.messages.as_ref()?.volume.count as f64)
    }),
    ("message_bytes", Worse::Up, |run| {
        bytes(run.messages.as_ref()?)
    }),
];

const OF_NAME: [Measure<Statistics>; 4] = [
    ("count", Worse::Neither, |times| Some(times.count as f64)),
    ("total_ns", Worse::Neither, |times| {
        Some(times.total_ns as f64)
    }),
    ("p50_ns", Worse::Up, |times| Some(times.p50_ns as f64)),
    ("p99_ns", Worse::Neither, |times| Some(times.p99_ns as f64)),
];

fn bytes(traffic: &Traffic) -> Option<f64> {
    Some(traffic.volume.bytes.exact()? as f64)
}

impl<'a> Diff<'a> {
    pub fn new(before: &'a Report, after: &'a Report, threshold: Option<f64>) -> Self {
        let compare = |measure, worse, [before, after]: [Option<f64>; 2]| {
            let both = before.zip(after);
            let judged = both.zip(threshold).filter(|_| worse != Worse::Neither);
            Change {
                metric: None,
                name: None,
                state: None,
                measure,
                before,
                after,
                change: both.and_then(|(before, after)| match before == after {
                    true => Some(0.0),
                    false => (before > 0.0).then(|| (after - before) / before),
                }),
                regressed: judged.map(|((before, after), threshold)| {
                    let loss = if worse == Worse::Up {
                        after - before
                    } else {
                        before - after
                    };
                    loss > before * threshold
                }),
            }
        };
        let mut changes = Vec::from(
            OF_RUN.map(|(measure, worse, of)| compare(measure, worse, [before, after].map(of))),
        );

        let mut names = BTreeMap::<_, [Option<&Statistics>; 2]>::new();
        for (side, report) in [before, after].into_iter().enumerate() {
            for row in &report.latency {
                names
                    .entry((row.metric, &row.name, &row.state))
                    .or_default()[side] = Some(&row.statistics);
            }
        }
        for ((metric, name, state), sides) in names {
            let is_own_code = metric == Metric::Execution
                || matches!(state.as_deref(), Some("function" | "user" | "region"));
            changes.extend(OF_NAME.map(|(measure, worse, of)| {
                let worse = if is_own_code { worse } else { Worse::Neither };
                Change {
                    metric: Some(metric),
                    name: Some(name.clone()),
                    state: state.clone(),
                    ..compare(measure, worse, sides.map(|side| side.and_then(of)))
                }
            }));
        }
        Self {
            before: &before.quality,
            after: &after.quality,
            threshold,
            changes,
        }
    }

    /// How many measures are worse by more than the threshold. `None` if none could be judged.
    pub fn regressions(&self) -> Option<u64> {
        let verdicts = self.changes.iter().filter_map(|change| change.regressed);
        verdicts.map(u64::from).reduce(|a, b| a + b)
    }
}
