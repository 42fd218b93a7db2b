//! The durations of each kind of interval: in one file, and then summed and grouped.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::copies::Timed;
use super::distribution::Distribution;
use super::file::{File, Place};
use super::intervals::{Interval, Times};
use super::report::{Group, Instance, Latency, Metric, Reason, unknown_last};
use super::roster::{Ids, RawId};
use crate::model::limits::{Bounded, HISTOGRAMS};
use crate::model::{LatestLoss, Name, Names, SourceId, TimeBase};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum GroupBy {
    Worker,
    /// Such as CPU or CUDA
    WorkerKind,
    Process,
}

/// What a histogram is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Series {
    /// With the state of a span.
    Named(Metric, Name, Option<Name>),
    /// The copies from one node to another.
    Link(RawId, RawId),
}

/// What became of a file's intervals.
#[derive(Clone, Debug)]
pub struct Outcomes {
    keeps_places: bool,
    measured: Bounded<(SourceId, Series, Option<Place>), Distribution>,
    set_aside: HashMap<(SourceId, Metric, Reason), u64>,
}

impl Outcomes {
    pub fn new(group_by: Option<GroupBy>) -> Self {
        Self {
            keeps_places: matches!(group_by, Some(GroupBy::Worker | GroupBy::WorkerKind)),
            measured: Bounded::new(HISTOGRAMS),
            set_aside: HashMap::default(),
        }
    }

    #[inline(always)]
    fn measure(&mut self, source: SourceId, series: Series, instance: Instance, self_ns: u64) {
        let place = (self.keeps_places).then(|| Place::new(instance.worker, instance.tid));
        if let Some(entry) = self.measured.entry((source, series, place)) {
            entry.or_default().record(instance, self_ns);
        }
    }

    #[inline(always)]
    pub fn run(&mut self, interval: &Interval, times: Times) {
        let series = Series::Named(interval.id.metric, interval.name, interval.state);
        let instance = instance(interval, interval.start_ns, times.running_ns);
        self.measure(interval.id.source, series, instance, times.self_ns);
    }

    /// The time from `since_ns` to a task's start.
    #[inline(always)]
    pub fn wait(
        &mut self,
        task: &Interval,
        metric: Metric,
        since_ns: Option<u64>,
        loss: LatestLoss,
    ) {
        let source = task.id.source;
        match since_ns {
            None => self.reject(source, metric, Reason::NoReady),
            Some(ns) if loss.spoils(ns) => self.reject(source, metric, Reason::InGap),
            Some(ns) if ns > task.start_ns => self.reject(source, metric, Reason::OutOfOrder),
            Some(ns) => {
                let (series, wait_ns) =
                    (Series::Named(metric, task.name, None), task.start_ns - ns);
                self.measure(source, series, instance(task, ns, wait_ns), wait_ns);
            }
        }
    }

    pub fn copy(&mut self, source: SourceId, copy: Result<Timed, Reason>, now_ns: u64) {
        match copy {
            Ok(copy) => {
                let ns = now_ns - copy.start_ns;
                let instance = Instance::new(copy.id, copy.tid, copy.start_ns, ns);
                self.measure(source, Series::Link(copy.src, copy.dst), instance, ns);
            }
            Err(reason) => self.reject(source, Metric::Copy, reason),
        }
    }

    pub fn reject(&mut self, source: SourceId, metric: Metric, reason: Reason) {
        *self.set_aside.entry((source, metric, reason)).or_default() += 1;
    }
}

fn instance(interval: &Interval, at_ns: u64, duration_ns: u64) -> Instance {
    Instance {
        worker: interval.worker,
        ..Instance::new(interval.id.number, interval.thread.tid, at_ns, duration_ns)
    }
}

impl Instance {
    /// Its file and its process are filled in at the file's end.
    fn new(id: u64, tid: u32, at_ns: u64, duration_ns: u64) -> Self {
        Self {
            duration_ns,
            at_ns,
            id,
            trace: 0,
            pid: 0,
            tid,
            worker: None,
        }
    }
}

/// Of all files. Workers go by their keys.
#[derive(Debug, Default)]
pub struct Latencies(HashMap<(Metric, Name, Option<Name>, Option<Group>), Distribution>);

impl Latencies {
    pub fn add(
        &mut self,
        file: &mut File<'_>,
        outcomes: Outcomes,
        by: Option<GroupBy>,
        names: &mut Names,
    ) {
        let is_observed = |file: &mut File<'_>, source, metric: Metric| {
            (metric.subject()).is_none_or(|subject| file.vouch(source, subject).is_some())
        };
        for ((source, series, place), mut durations) in file.drain(outcomes.measured) {
            let owner = file.owner(source);
            let (metric, name, state) = match series {
                Series::Named(metric, name, state) => (metric, name, state),
                Series::Link(src, dst) => {
                    let [src, dst] = [src, dst].map(|id| file.node_name(&owner, id));
                    (Metric::Copy, names.intern(&format!("{src} → {dst}")), None)
                }
            };
            if !is_observed(file, source, metric) {
                continue;
            }
            for it in &mut durations.slowest {
                (it.trace, it.pid) = (file.index, owner.pid);
                it.worker = file.worker_at(source, Place::new(it.worker, it.tid));
            }
            let worker = place.and_then(|place| file.worker_at(source, place));
            let group = by.map(|by| match by {
                GroupBy::Worker => Group::Worker { worker },
                GroupBy::WorkerKind => Group::Kind {
                    worker_kind: (file.members.workers.definition(worker))
                        .and_then(|it| it.kind.clone()),
                },
                GroupBy::Process => Group::Process {
                    host: owner.host,
                    pid: owner.pid,
                },
            });
            self.0
                .entry((metric, name, state, group))
                .or_default()
                .merge(durations);
        }
        for ((source, metric, reason), count) in outcomes.set_aside {
            if is_observed(file, source, metric) {
                *file.quality.set_aside.entry(reason).or_default() += count;
            }
        }
    }

    /// By metric, with the largest total first. The groups of a name stay together.
    pub fn finish(self, names: &Names, base: &TimeBase, ids: &Ids) -> Vec<Latency> {
        let mut totals = HashMap::<_, u128>::default();
        let mut rows: Vec<_> = (self.0.into_iter())
            .map(|((metric, name, state, mut group), durations)| {
                let mut statistics = durations.into_statistics();
                for it in &mut statistics.slowest {
                    (it.at_ns, it.worker) = (base.common(it.trace, it.at_ns), ids.of(it.worker));
                }
                (statistics.slowest).sort_by_key(|it| (Reverse(it.duration_ns), it.at_ns));
                if let Some(Group::Worker { worker }) = &mut group {
                    *worker = ids.of(*worker);
                }
                *totals.entry((metric, &names[name])).or_default() += statistics.total_ns;
                Latency {
                    metric,
                    name: names[name].into(),
                    state: state.map(|state| names[state].into()),
                    group,
                    statistics,
                }
            })
            .collect();
        rows.sort_by_cached_key(|row| {
            let total = Reverse(totals[&(row.metric, row.name.as_str())]);
            let worker = match row.group {
                Some(Group::Worker { worker }) => worker,
                _ => None,
            };
            let group = (unknown_last(worker), row.group.clone());
            (
                row.metric,
                total,
                row.name.clone(),
                row.state.clone(),
                group,
            )
        });
        rows
    }
}
