//! Turns a file's lanes into the time of each runtime's workers.

use std::collections::BTreeMap;

use trace_format::definition::subject;

use super::lane::{
    Accounts,
    Use::{self, *},
};
use super::{Activity, Pool};
use crate::analysis::file::{File, Place};
use crate::analysis::gauges::Gauges;
use crate::analysis::report::Split;
use crate::analysis::utilisation::Crew;
use crate::model::{Filter, Owner};

const TASKS: [Use; 2] = [Executing, ExecutingOther];
const ASLEEP: [Use; 2] = [Idle, Waiting];
const STATES: [Use; 4] = [Fetching, Overhead, Progress, Idle];

/// What a runtime's events can tell.
#[derive(Clone, Copy)]
struct Sight {
    uses: u16,
    knows_ready: bool,
    picks_names: bool,
}

impl Sight {
    fn saw(self, uses: &[Use]) -> bool {
        uses.iter().any(|usage| self.uses & usage.bit() != 0)
    }
}

impl Activity {
    pub fn finish(mut self, file: &mut File<'_>, filter: &Filter) -> (Vec<Crew>, Option<Gauges>) {
        file.quality.over_limit.add(self.by_thread.excess());
        let mut workers = BTreeMap::<Owner, BTreeMap<u32, Accounts>>::new();
        for (&(runtime, id), pids) in &file.definers {
            for &pid in pids.iter().filter(|&&pid| filter.has_process(pid)) {
                let crew = workers
                    .entry(file.recording.owner(pid, runtime))
                    .or_default();
                crew.insert(id, Accounts::default());
            }
        }
        for lane in &mut self.lanes {
            let pool = &self.pools[lane.source.index()];
            lane.charge(pool.read(self.clock), pool.reading);
            if let Some((owner, id)) = file.identify(lane.source, Place::new(lane.worker, lane.tid))
                && owner == file.owner(lane.source)
            {
                workers
                    .entry(owner)
                    .or_default()
                    .entry(id)
                    .or_default()
                    .add(lane.settled());
            }
        }
        let pools: BTreeMap<_, _> = (file.sources.ids().map(|id| file.owner(id)))
            .zip(&self.pools)
            .collect();
        let mut uses = BTreeMap::<&str, u16>::new();
        for (owner, pool) in &pools {
            *uses.entry(&owner.runtime).or_default() |= pool.uses;
        }

        let (mut crews, unused) = (Vec::new(), Pool::default());
        for (owner, mut accounts) in workers {
            let observes = |subject| file.recording.why_unobserved(&owner, subject).is_none();
            let mut sight = Sight {
                uses: uses.get(&*owner.runtime).copied().unwrap_or(0),
                // A lost start would leave its task ready for ever.
                knows_ready: observes(subject::QUEUE_WAIT) && !self.has_gaps,
                picks_names: !filter.names.is_empty(),
            };
            // Those of a part of the run would pass for the whole, and what followed for overhead.
            let states = file.recording.coverage(&owner, subject::WORKER_STATES);
            if states.is_some_and(|it| it.not_observable.is_some()) {
                for usage in STATES {
                    sight.uses &= !usage.bit();
                    accounts.values_mut().for_each(|it| it.forget(usage));
                }
            }
            sight.knows_ready &= sight.saw(&TASKS);
            let is_timed = match sight.saw(&TASKS) {
                true => observes(subject::EXECUTION),
                false => sight.saw(&[Region]),
            };
            if !is_timed {
                continue;
            }
            let pool = pools.get(&owner).copied().unwrap_or(&unused);
            let splits = accounts.keys().zip(splits(pool, &accounts, sight));
            crews.push(Crew {
                file: file.index,
                window_ns: pool.first_ns.map(|first_ns| (first_ns, pool.last.now_ns)),
                backlog_ns: sight
                    .knows_ready
                    .then(|| pool.demand_ns.iter().skip(2).sum()),
                workers: splits
                    .filter(|&(&id, _)| filter.has_worker(Some(id)))
                    .filter_map(|(&id, split)| Some((file.worker(&owner, Some(id))?, split)))
                    .collect(),
                runtime: owner.runtime,
            });
        }
        let gauges = self
            .gauges
            .map(|it| it.finish(file.index, self.clock.now_ns));
        (crews, gauges)
    }
}

/// Each worker's time, but for its idle time, which is what its window leaves.
fn splits(pool: &Pool, workers: &BTreeMap<u32, Accounts>, sight: Sight) -> Vec<Split> {
    // Time in no task and no state, while a task was ready.
    let between_ns = |it: &Accounts| {
        let accounted = [
            Executing,
            ExecutingOther,
            Fetching,
            Overhead,
            Progress,
            Idle,
            Waiting,
        ];
        u128::from(pool.reading.ready_ns).saturating_sub(it.ready_ns(&accounted))
    };
    // One ready task is the missed chance of one worker, and not of all that are free. So the time
    // in which each was free beside a ready task is scaled to what those tasks could have filled.
    let (mut fillable_ns, mut free_ns) = (0, 0);
    for (demand, &ns) in pool.demand_ns.iter().enumerate() {
        fillable_ns += demand.min(workers.len()) as u128 * u128::from(ns);
    }
    for it in workers.values() {
        fillable_ns =
            fillable_ns.saturating_sub(it.all_ns(&TASKS) + it.ready_ns(&[Fetching, Overhead]));
        free_ns += between_ns(it) + it.ready_ns(&[Progress, Idle, Waiting]);
    }
    let missed = |ns: u128| match sight.knows_ready {
        true => ns.saturating_mul(fillable_ns.min(free_ns)) / free_ns.max(1),
        false => 0,
    };
    let wall_ns = pool
        .first_ns
        .map_or(0, |first_ns| pool.last.now_ns - first_ns);

    let split = |it: &Accounts| {
        // Where the runtime marks its idle time, the unmarked time is spent finding a task.
        let (seeking_ns, unmarked_ns) = match sight.saw(&[Idle]) {
            true => (between_ns(it), 0),
            false => (0, between_ns(it)),
        };
        Split {
            executing_ns: it.all_ns(if sight.saw(&TASKS) { &TASKS } else { &[Region] }),
            matching_ns: sight.picks_names.then(|| it.all_ns(&[Executing])),
            fetching_ns: sight.saw(&[Fetching]).then(|| it.all_ns(&[Fetching])),
            overhead_ns: (sight.saw(&[Overhead, Progress, Idle]))
                .then(|| it.all_ns(&[Overhead]) + missed(it.ready_ns(&[Progress]) + seeking_ns)),
            idle_with_ready_ns: (sight.knows_ready)
                .then(|| missed(it.ready_ns(&ASLEEP) + unmarked_ns)),
            unknown_ns: it.all_ns(&[Unknown]) + u128::from(wall_ns - pool.reading.all_ns),
            ..Split::default()
        }
    };
    workers.values().map(split).collect()
}
