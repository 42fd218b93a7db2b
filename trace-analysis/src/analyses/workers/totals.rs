//! Gives each worker its window, and sums the time of all.
//!
//! Pools of one runtime that overlap in time are taken for one *job*, whose window runs from its
//! first task to its last. A worker's window is the part of that for which it lived.

use std::collections::BTreeMap;

use super::gauges::{self, Gauges, Period};
use super::split::PoolTime;
use super::tally::Tally;
use super::utilisation::{Utilisation, WorkerTime};
use crate::analyses::resolver::{Common, Resolver};
use crate::model::SourceId;
use crate::pairing::Filter;

#[derive(Debug, Default)]
pub struct Totals {
    pools: Vec<PoolTime>,
    gauges: Vec<Gauges>,
}

impl Totals {
    /// Returns the sources whose work was timed, each with whether its ready tasks could be counted.
    pub fn add(
        &mut self,
        resolver: &mut Resolver<'_>,
        mut tally: Tally,
        filter: &Filter,
    ) -> BTreeMap<SourceId, bool> {
        let pools = tally.split(resolver, filter);
        let timed = pools
            .iter()
            .map(|pool| (pool.source, pool.backlog_ns.is_some()));
        let timed = timed.collect();
        self.pools.extend(pools);
        (self.gauges).extend(
            tally
                .gauges
                .map(|gauges| gauges.finish(resolver.file, tally.now_ns)),
        );
        timed
    }

    pub fn finish(&self, common: &Common<'_>) -> (Option<Utilisation>, Vec<Period>) {
        let utilisation = self.utilisation(common);
        let periods = gauges::periods(&self.gauges, common.time, utilisation.as_ref());
        (utilisation, periods)
    }

    fn utilisation(
        &self,
        Common {
            time, workers: ids, ..
        }: &Common<'_>,
    ) -> Option<Utilisation> {
        let own_window = |pool: &PoolTime| {
            let (from_ns, until_ns) = pool.window_ns?;
            Some((
                time.common(pool.file, from_ns),
                time.common(pool.file, until_ns),
            ))
        };
        let mut jobs = BTreeMap::<&str, Vec<_>>::new();
        for pool in &self.pools {
            jobs.entry(&pool.runtime)
                .or_default()
                .extend(own_window(pool));
        }
        jobs.values_mut().for_each(join_overlaps);

        let (mut workers, mut windows) = (BTreeMap::<u32, WorkerTime>::new(), Vec::new());
        let mut changes = Vec::new();
        for pool in &self.pools {
            let (jobs, own) = (&jobs[&*pool.runtime], own_window(pool));
            let job = jobs.iter().find(|job| own.is_none_or(|own| own.0 <= job.1));
            let Some(&(from_ns, until_ns)) = job.filter(|job| job.0 < job.1) else {
                continue;
            };
            windows.push((from_ns, until_ns));
            for &(key, split, life_ns) in &pool.workers {
                let life_ns = life_ns.map(|ns| time.common(pool.file, ns));
                let (begin_ns, end_ns) = life_ns.within(from_ns, until_ns);
                if begin_ns < end_ns {
                    let (worker, split) = (ids.of(Some(key))?, split.within(end_ns - begin_ns));
                    let (backlog_ns, job_ns) = (pool.backlog_ns, u128::from(until_ns - from_ns));
                    changes.extend([(begin_ns, 1), (end_ns, -1)]);
                    (workers.entry(worker))
                        .and_modify(|sum| {
                            (sum.split, sum.job_ns) = (sum.split + split, sum.job_ns + job_ns);
                        })
                        .or_insert(WorkerTime {
                            worker,
                            split,
                            backlog_ns,
                            job_ns,
                        });
                }
            }
        }
        join_overlaps(&mut windows);

        let workers: Vec<_> = workers.into_values().collect();
        let splits = || workers.iter().map(|worker| worker.split);
        let total = splits().reduce(|sum, split| sum + split)?;
        let elapsed_ns = (windows.iter().map(|(from_ns, until_ns)| until_ns - from_ns)).sum();
        changes.sort_unstable();
        let living = changes
            .iter()
            .scan(0, |living, &(_, change): &(u64, isize)| {
                *living += change;
                Some(living.unsigned_abs())
            });
        let at_once = living.max()?.min(workers.len());
        let busiest = workers
            .iter()
            .max_by_key(|worker| worker.split.executing_ns)?;
        let (busiest_ns, mut mean_ns) = (
            busiest.split.executing_ns,
            total.executing_ns as f64 / at_once as f64,
        );
        // Workers that took turns are taken for one, and for as long as the busiest's job.
        if at_once < workers.len() {
            mean_ns *= busiest.job_ns as f64 / elapsed_ns as f64;
        }
        Some(Utilisation {
            from_ns: windows.first()?.0,
            until_ns: windows.last()?.1,
            elapsed_ns,
            share: total.share(total.executing_ns),
            imbalance: (busiest_ns > 0).then(|| (busiest_ns as f64 / mean_ns).max(1.0)),
            total,
            workers,
            at_once,
        })
    }
}

fn join_overlaps(windows: &mut Vec<(u64, u64)>) {
    windows.sort_unstable();
    windows.dedup_by(|next, kept| {
        let overlaps = next.0 <= kept.1;
        if overlaps {
            kept.1 = kept.1.max(next.1);
        }
        overlaps
    });
}
