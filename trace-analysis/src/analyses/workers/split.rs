//! Splits the time of a file's workers by its use, as far as their runtime's events can tell.

use std::collections::BTreeMap;

use trace_format::definition::subject;

use super::pool::{Clocks, Pool};
use super::tally::Tally;
use super::timesheet::Accounts;
use super::utilisation::Split;
use crate::analyses::members::Key;
use crate::analyses::resolver::Resolver;
use crate::model::Use::{self, *};
use crate::model::{Directory, Life, Place, SourceId};
use crate::pairing::Filter;

const TASKS: [Use; 2] = [Executing, ExecutingOther];
const WORK: [Use; 3] = [Executing, ExecutingOther, Region];
const ASLEEP: [Use; 2] = [Idle, Waiting];
const STATES: [Use; 4] = [Fetching, Overhead, Progress, Idle];

/// Tasks that were queued before an attach cannot be counted as ready. If they last for more than
/// one part in this many of the window, idle time is not split.
const UNCOUNTED_PART: u64 = 20;

/// The time of a pool's workers, on their file's clock.
#[derive(Debug)]
pub struct PoolTime {
    pub file: usize,
    pub source: SourceId,
    pub runtime: String,
    /// `None` if the pool ran nothing.
    pub window_ns: Option<(u64, u64)>,
    /// How long it had two or more tasks executing or ready.
    pub backlog_ns: Option<u64>,
    /// Idle time is left out, since it is what the window leaves.
    pub workers: Vec<(Key, Split, Life<u64>)>,
}

/// What is known of a worker at the end of its file.
#[derive(Default)]
struct Record {
    accounts: Accounts,
    /// It lives from the beginning of its first thread to the end of its last.
    threads: Vec<u32>,
    has_events: bool,
    unseen_region_ns: u128,
}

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

impl Tally {
    /// The workers of each pool: those that were defined, and those that ran something.
    fn records(
        &mut self,
        directory: &Directory,
        filter: &Filter,
    ) -> BTreeMap<SourceId, BTreeMap<u32, Record>> {
        let mut pools = BTreeMap::<_, BTreeMap<_, Record>>::new();
        for (&(source, id), worker) in &directory.workers {
            if filter.has_process(worker.pid) {
                let record = pools.entry(source).or_default().entry(id).or_default();
                record.threads.extend(worker.tid);
            }
        }
        let mut threads = vec![Vec::new(); self.timesheets.len()];
        for (&(timesheet, tid), ()) in self.threads.iter() {
            threads[timesheet].push(tid);
        }
        for (timesheet, threads) in self.timesheets.iter_mut().zip(threads) {
            let pool = &self.pools[timesheet.source.index()];
            timesheet.charge(pool.read(self.now_ns), pool.reading);
            let place = Place::new(timesheet.worker, timesheet.tid);
            if let Some((source, id)) = directory.worker(timesheet.source, place)
                && source == timesheet.source
            {
                let record = pools.entry(source).or_default().entry(id).or_default();
                record.accounts.add(timesheet.settled());
                record.threads.extend(threads);
                record.has_events = true;
                record.unseen_region_ns += timesheet.unseen_region_ns;
            }
        }
        pools
    }

    pub(super) fn split(&mut self, resolver: &mut Resolver<'_>, filter: &Filter) -> Vec<PoolTime> {
        for excess in [
            self.by_thread.excess(),
            self.threads.excess(),
            self.lives.excess(),
        ] {
            resolver.quality.over_limit.add(excess);
        }
        let (directory, recording) = (resolver.directory, resolver.recording);
        let mut uses = BTreeMap::<&str, u16>::new();
        for (owner, pool) in directory.owners().iter().zip(&self.pools) {
            *uses.entry(&owner.runtime).or_default() |= pool.uses;
        }
        let mut times = Vec::new();
        for (source, mut workers) in self.records(directory, filter) {
            let owner = directory.owner(source);
            let pool = self.pool(source, owner.pid).clone();
            let observes = |subject| recording.why_unobserved(owner, subject).is_none();
            let mut sight = Sight {
                uses: uses.get(&*owner.runtime).copied().unwrap_or(0),
                // A lost start would leave its task ready for ever.
                knows_ready: observes(subject::QUEUE_WAIT) && !pool.has_gaps,
                picks_names: !filter.names.is_empty(),
            };
            // States from a part of the run would pass for the whole, and what followed for overhead.
            let is_withdrawn = |subject| recording.is_withdrawn(owner, subject);
            if is_withdrawn(subject::WORKER_STATES) {
                for usage in STATES {
                    sight.uses &= !usage.bit();
                    (workers.values_mut()).for_each(|worker| worker.accounts.forget(usage));
                }
            }
            sight.knows_ready &= sight.saw(&TASKS);
            // A task that was never seen ready may have lost that event alone.
            sight.knows_ready &= pool.unready_ns == 0 || !recording.losses.has_lost_values;
            if recording.began_late(owner) {
                let first_ns = pool.first_ns.unwrap_or(pool.last_ns);
                let uncounted_ns = pool.unready_ns.saturating_sub(first_ns);
                sight.knows_ready &= uncounted_ns <= (pool.last_ns - first_ns) / UNCOUNTED_PART;
                // A task that was under way at the attach shows only when it ends, which it has
                // surely done if its program has.
                let silent = workers.values_mut().filter(|worker| !worker.has_events);
                for worker in silent.filter(|_| !recording.has_exited(owner)) {
                    worker
                        .accounts
                        .charge(Unknown, Clocks::default(), pool.reading);
                }
            }
            let is_timed = match sight.saw(&TASKS) {
                true => observes(subject::EXECUTION),
                false => sight.saw(&[Region]),
            };
            // Without these, a part of the run would pass for idle, or its waits for work.
            if !is_timed || is_withdrawn(subject::REGIONS) || is_withdrawn(subject::BARRIERS) {
                continue;
            }
            let workers = Vec::from_iter(workers.into_iter().map(|(id, record)| {
                Worker {
                    id,
                    life_ns: record.life(|tid| directory.life_ns(source, tid)),
                    readings: (record.life(|tid| self.lives.get((source, tid))))
                        .within(Clocks::default(), pool.reading),
                    accounts: record.accounts,
                    unseen_region_ns: record.unseen_region_ns,
                }
            }));
            let selected = (workers.iter().zip(splits(&pool, &workers, sight)))
                .filter(|(worker, _)| filter.has_worker(Some(worker.id)))
                .filter_map(|(worker, split)| {
                    Some((
                        resolver.worker(source, Some(worker.id))?,
                        split,
                        worker.life_ns,
                    ))
                });
            times.push(PoolTime {
                workers: selected.collect(),
                file: resolver.file,
                source,
                runtime: owner.runtime.clone(),
                window_ns: pool.first_ns.map(|first_ns| (first_ns, pool.last_ns)),
                backlog_ns: (sight.knows_ready).then(|| pool.demand_ns.iter().skip(2).sum()),
            });
        }
        times
    }
}

impl Record {
    /// With no thread of its own, it lives as long as thread 0, which is its image.
    fn life<T: Ord + Copy>(&self, of_thread: impl Fn(u32) -> Life<T>) -> Life<T> {
        let lives = self.threads.iter().map(|&tid| of_thread(tid));
        lives.reduce(Life::hull).unwrap_or_else(|| of_thread(0))
    }
}

struct Worker {
    id: u32,
    accounts: Accounts,
    unseen_region_ns: u128,
    life_ns: Life<u64>,
    /// The pool's clocks at the two ends of its life.
    readings: (Clocks, Clocks),
}

impl Worker {
    /// Its time in no task and no state, while a task was ready.
    fn between_ns(&self) -> u128 {
        let accounted_ns =
            [&WORK[..], &STATES, &[Waiting, Unknown]].map(|uses| self.accounts.ready_ns(uses));
        let (begin, end) = self.readings;
        u128::from(end.ready_ns.saturating_sub(begin.ready_ns))
            .saturating_sub(accounted_ns.iter().sum())
    }

    /// How long its pool's clocks stood still while it lived.
    fn in_gaps_ns(&self, pool: &Pool) -> u128 {
        let (from_ns, until_ns) =
            (self.life_ns).within(pool.first_ns.unwrap_or(pool.last_ns), pool.last_ns);
        let (begin, end) = self.readings;
        (until_ns - from_ns)
            .saturating_sub(end.all_ns - begin.all_ns)
            .into()
    }
}

fn splits(pool: &Pool, workers: &[Worker], sight: Sight) -> Vec<Split> {
    // One ready task is the missed chance of one worker, and not of all that are free. So the time
    // in which each was free beside a ready task is scaled to what those tasks could have filled.
    let (mut fillable_ns, mut free_ns) = (0, 0);
    for (demand, &ns) in pool.demand_ns.iter().enumerate() {
        fillable_ns += demand.min(workers.len()) as u128 * u128::from(ns);
    }
    for worker @ Worker { accounts, .. } in workers {
        let busy_ns = accounts.all_ns(&TASKS) + accounts.ready_ns(&[Fetching, Overhead, Unknown]);
        fillable_ns = fillable_ns.saturating_sub(busy_ns);
        free_ns += worker.between_ns() + accounts.ready_ns(&[Progress, Idle, Waiting]);
    }
    let missed = |ns: u128| match sight.knows_ready {
        true => ns.saturating_mul(fillable_ns.min(free_ns)) / free_ns.max(1),
        false => 0,
    };
    let split = |worker @ Worker { accounts, .. }: &Worker| {
        // Where the runtime marks its idle time, the unmarked time is spent finding a task.
        let (seeking_ns, unmarked_ns) = match sight.saw(&[Idle]) {
            true => (worker.between_ns(), 0),
            false => (0, worker.between_ns()),
        };
        let unseen_ns = match sight.saw(&TASKS) {
            true => 0,
            false => worker.unseen_region_ns,
        };
        Split {
            executing_ns: accounts.all_ns(&WORK),
            matching_ns: sight.picks_names.then(|| accounts.all_ns(&[Executing])),
            fetching_ns: sight.saw(&[Fetching]).then(|| accounts.all_ns(&[Fetching])),
            overhead_ns: (sight.saw(&[Overhead, Progress, Idle])).then(|| {
                accounts.all_ns(&[Overhead]) + missed(accounts.ready_ns(&[Progress]) + seeking_ns)
            }),
            idle_with_ready_ns: (sight.knows_ready)
                .then(|| missed(accounts.ready_ns(&ASLEEP) + unmarked_ns)),
            unknown_ns: accounts.all_ns(&[Unknown]) + unseen_ns + worker.in_gaps_ns(pool),
            ..Split::default()
        }
    };
    workers.iter().map(split).collect()
}
