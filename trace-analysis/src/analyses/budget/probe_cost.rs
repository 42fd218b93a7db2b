//! Spreads the tracer's estimate of its own cost over the threads that paid it.

use std::collections::BTreeMap;

use super::ledger::{Ledger, Stance};
use super::rows::Row;
use super::settle::Settlement;
use super::tally::Tally;
use super::team::Team;

/// The tracer's estimate for a process, spread over its hits or, if none was counted, its CPU time.
#[derive(Clone, Copy, Default)]
pub enum ProbeCost {
    #[default]
    Nothing,
    EachHit(f64),
    ShareOfCpu(f64),
}

impl ProbeCost {
    /// What it comes to in a thread's work, and outside it.
    pub fn of(self, team: &Team, ledger: &Ledger) -> [f64; 2] {
        match self {
            Self::Nothing => [0.0; 2],
            Self::EachHit(ns) => {
                let queued = if ledger.is_first {
                    team.queued_by_first
                } else {
                    0
                };
                [ledger.hits[0] + queued, ledger.hits[1]].map(|hits| hits as f64 * ns)
            }
            Self::ShareOfCpu(share) => [on_cpu_ns(ledger) * share, 0.0],
        }
    }
}

fn on_cpu_ns(ledger: &Ledger) -> f64 {
    ledger.idle(Stance::Running).total_ns() as f64
}

/// The cost for each pid.
pub fn probe_costs(
    tally: &Tally,
    teams: &[(Settlement<'_>, Vec<Row<'_>>)],
) -> BTreeMap<u32, ProbeCost> {
    let mut sums = BTreeMap::<u32, (f64, f64, f64)>::new();
    for (Settlement { team, sight }, rows) in teams {
        let (cost_ns, hits, cpu_ns) = sums.entry(team.pid).or_default();
        *cost_ns = sight.facts.tracer_ns.unwrap_or(0) as f64;
        *hits += team.queued_by_first as f64;
        for ledger in rows.iter().filter_map(|row| row.ledger) {
            *hits += (ledger.hits[0] + ledger.hits[1]) as f64;
            *cpu_ns += on_cpu_ns(ledger);
        }
    }
    let within: f64 = sums.values().map(|&(_, hits, _)| hits).sum();
    let in_window = (within + 1.0) / (within + tally.hits_outside_window as f64 + 1.0);
    let cost = |(cost_ns, hits, cpu_ns): (f64, f64, f64)| match hits > 0.0 {
        true => ProbeCost::EachHit(cost_ns * in_window / hits),
        false => ProbeCost::ShareOfCpu(cost_ns / cpu_ns.max(1.0)),
    };
    sums.into_iter()
        .map(|(pid, sums)| (pid, cost(sums)))
        .collect()
}
