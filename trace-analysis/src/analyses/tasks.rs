//! How many tasks of each name started on each worker, and how many of them were stolen.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use trace_format::definition::{Location, subject};

use super::members::{Key, unknown_last};
use super::resolver::{Common, Resolver};
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{Name, RawId, SourceId};
use crate::pairing::{Interval, Waits};

#[derive(Debug, Serialize)]
pub struct TaskCount {
    pub name: String,
    #[serde(rename = "where")]
    pub location: Option<Location>,
    pub worker: Option<u32>,
    pub count: u64,
}

#[derive(Debug, Serialize)]
pub struct Stolen {
    pub name: String,
    #[serde(rename = "where")]
    pub location: Option<Location>,
    pub tasks: u64,
    pub stolen: u64,
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Starts {
    all: u64,
    stolen: u64,
}

#[derive(Clone, Debug)]
pub struct Tally {
    starts: Bounded<(SourceId, Name, RawId), Starts>,
    /// Whether some steal did not say which task it took.
    pub has_anonymous_steals: bool,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            starts: Bounded::new(TABLE_ROWS),
            has_anonymous_steals: false,
        }
    }
}

impl Tally {
    #[inline(always)]
    pub fn start(&mut self, task: &Interval, waits: &Waits) {
        let source = task.id.source;
        let spill = (source, Name::OTHER, None);
        let starts = (self.starts).value_or_spill((source, task.name, task.first.worker), spill);
        starts.all += 1;
        starts.stolen += u64::from(waits.stolen_ns.is_some());
    }
}

#[derive(Debug, Default)]
pub struct Totals {
    by_worker: BTreeMap<(String, Option<Key>), u64>,
    /// This holds only the runtimes that observed their steals.
    by_name: BTreeMap<String, Starts>,
    has_anonymous_steals: bool,
}

impl Totals {
    pub fn add(&mut self, resolver: &mut Resolver<'_>, tally: Tally) {
        self.has_anonymous_steals |= tally.has_anonymous_steals;
        for ((source, name, worker), starts) in resolver.drain(tally.starts) {
            if resolver.observes(source, subject::TASKS) {
                let name = resolver.names[name].to_owned();
                let key = (name.clone(), resolver.worker(source, worker));
                *self.by_worker.entry(key).or_default() += starts.all;
                if resolver.observes(source, subject::STEALS) {
                    let sum = self.by_name.entry(name).or_default();
                    (sum.all, sum.stolen) = (sum.all + starts.all, sum.stolen + starts.stolen);
                }
            }
        }
    }

    /// The counts, and the shares stolen with the most stolen first, if every steal named its task.
    pub fn finish(self, common: &Common<'_>) -> (Vec<TaskCount>, Option<Vec<Stolen>>) {
        let mut counts =
            Vec::from_iter(self.by_worker.into_iter().map(|((name, worker), count)| {
                let worker = common.workers.of(worker);
                TaskCount {
                    location: common.locations.get(&name).cloned(),
                    name,
                    worker,
                    count,
                }
            }));
        counts.sort_by_cached_key(|row| (row.name.clone(), unknown_last(row.worker)));
        let mut stolen = Vec::from_iter(self.by_name.into_iter().map(|(name, starts)| Stolen {
            location: common.locations.get(&name).cloned(),
            name,
            tasks: starts.all,
            stolen: starts.stolen,
            share: starts.stolen as f64 / starts.all as f64,
        }));
        stolen.sort_by_key(|row| Reverse(row.stolen));
        (counts, (!self.has_anonymous_steals).then_some(stolen))
    }
}
