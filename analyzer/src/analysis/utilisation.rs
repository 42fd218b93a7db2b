//! Gives each worker its window, from the first task to the last, and sums their time.

use std::collections::BTreeMap;

use super::report::{Split, Utilisation, WorkerTime};
use super::roster::{Ids, Key};
use crate::model::TimeBase;

/// The workers of one runtime in one process.
#[derive(Debug)]
pub struct Crew {
    pub file: usize,
    pub runtime: String,
    /// On the file's clock. `None` if the crew ran nothing.
    pub window_ns: Option<(u64, u64)>,
    /// How long it had two or more tasks executing or ready.
    pub backlog_ns: Option<u64>,
    pub workers: Vec<(Key, Split)>,
}

pub fn summarize(crews: &[Crew], base: &TimeBase, ids: &Ids) -> Option<Utilisation> {
    let own_window = |crew: &Crew| {
        let (from_ns, until_ns) = crew.window_ns?;
        Some((
            base.common(crew.file, from_ns),
            base.common(crew.file, until_ns),
        ))
    };
    // Processes that overlap are taken for one job, in which one that ends early is idle.
    let mut jobs = BTreeMap::<&str, Vec<_>>::new();
    for crew in crews {
        jobs.entry(&crew.runtime)
            .or_default()
            .extend(own_window(crew));
    }
    jobs.values_mut().for_each(join_overlaps);

    let (mut workers, mut windows) = (BTreeMap::<u32, WorkerTime>::new(), Vec::new());
    for crew in crews {
        let (jobs, own) = (&jobs[&*crew.runtime], own_window(crew));
        let job = jobs.iter().find(|job| own.is_none_or(|own| own.0 <= job.1));
        let Some(&(from_ns, until_ns)) = job.filter(|job| job.0 < job.1) else {
            continue;
        };
        windows.push((from_ns, until_ns));
        for &(key, split) in &crew.workers {
            let (worker, split) = (ids.of(Some(key))?, split.within(until_ns - from_ns));
            let backlog_ns = crew.backlog_ns;
            (workers.entry(worker))
                .and_modify(|it| it.split = it.split + split)
                .or_insert(WorkerTime {
                    worker,
                    split,
                    backlog_ns,
                });
        }
    }
    join_overlaps(&mut windows);

    let workers: Vec<_> = workers.into_values().collect();
    let total = workers.iter().map(|it| it.split).reduce(|a, b| a + b)?;
    let busiest_ns = workers.iter().map(|it| it.split.executing_ns).max()?;
    let mean_ns = total.executing_ns as f64 / workers.len() as f64;
    Some(Utilisation {
        from_ns: windows.first()?.0,
        until_ns: windows.last()?.1,
        elapsed_ns: windows
            .iter()
            .map(|(from_ns, until_ns)| until_ns - from_ns)
            .sum(),
        share: total.share(total.executing_ns),
        imbalance: (busiest_ns > 0).then(|| busiest_ns as f64 / mean_ns),
        total,
        workers,
    })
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

impl Split {
    /// Counts all of the window that has no other use as idle.
    fn within(mut self, window_ns: u64) -> Self {
        self.window_ns = window_ns.into();
        let known = [self.fetching_ns, self.overhead_ns].into_iter().flatten();
        let used_ns = self.executing_ns + self.unknown_ns + known.sum::<u128>();
        self.idle_ns = self.window_ns.saturating_sub(used_ns);
        self.idle_with_ready_ns = self.idle_with_ready_ns.map(|ns| ns.min(self.idle_ns));
        self.idle_no_ready_ns = self.idle_with_ready_ns.map(|ns| self.idle_ns - ns);
        self
    }
}
