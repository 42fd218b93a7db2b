//! Runs at several widths. A run that scales keeps its budget, so what grew is what holds it back.

use std::collections::BTreeMap;

use serde::Serialize;

use super::run::{Run, are_seen_alike};
use super::spread::Values;
use crate::analyses::budget::{Part, Parts};

/// A part that grew by less than this share of the budget is not named.
const LEAST_GROWTH: f64 = 0.02;

/// The runs on one number of workers. Its times are means.
#[derive(Debug, Serialize)]
pub struct Width {
    pub workers: usize,
    pub runs: usize,
    pub whole_elapsed_ns: f64,
    /// This and all below compare it with the narrowest.
    pub speedup: f64,
    /// The speed-up, over the growth in workers.
    pub efficiency: f64,
    pub parts: Parts,
    /// The largest comes first.
    pub grew: Vec<Growth>,
}

#[derive(Debug, Serialize)]
pub struct Growth {
    pub part: Part,
    pub ns: f64,
    /// This is of the wider budget.
    pub share: f64,
}

/// It is empty unless there are two widths or more.
pub(super) fn table<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<Width> {
    let mut widths = BTreeMap::<_, Vec<_>>::new();
    for run in runs {
        if let Some(workers) = run.workers {
            widths.entry(workers).or_default().push(run);
        }
    }
    let Some((&fewest, narrowest)) = widths.first_key_value().filter(|_| widths.len() > 1) else {
        return Vec::new();
    };
    let width = |(&workers, runs): (&usize, &Vec<&Run>)| {
        let parts = Parts::from_fn(|part| Some(part_ns(runs, part)?.mean.round() as u128));
        let speedup = elapsed_ns(narrowest) / elapsed_ns(runs).max(1.0);
        Width {
            workers,
            runs: runs.len(),
            whole_elapsed_ns: elapsed_ns(runs),
            speedup,
            efficiency: speedup * fewest as f64 / workers.max(1) as f64,
            grew: growth(narrowest, runs, parts.total_ns()),
            parts,
        }
    };
    widths.iter().map(width).collect()
}

fn elapsed_ns(runs: &[&Run]) -> f64 {
    let times_ns = runs.iter().filter_map(|run| run.whole_elapsed_ns);
    Values::of(times_ns.map(|ns| ns as f64)).map_or(0.0, |values| values.mean)
}

fn part_ns(runs: &[&Run], part: Part) -> Option<Values> {
    Values::of(runs.iter().filter_map(|run| run.part_ns(part)))
}

fn growth(narrow: &[&Run], wide: &[&Run], total_ns: u128) -> Vec<Growth> {
    let is_alike = are_seen_alike(narrow.iter().chain(wide).copied());
    let of_part = |part| {
        let before_ns = |run: &&Run| run.part_ns(part).or(is_alike.then_some(0.0));
        let from = Values::of(narrow.iter().filter_map(before_ns))?;
        let to = part_ns(wide, part)?;
        let ns = to.mean - from.mean;
        let share = ns / total_ns.max(1) as f64;
        (share >= LEAST_GROWTH && to.stands_out_from(from) != Some(false)).then_some(Growth {
            part,
            ns,
            share,
        })
    };
    let mut grew = Vec::from_iter(Part::ALL.into_iter().filter_map(of_part));
    grew.sort_by(|a, b| b.ns.total_cmp(&a.ns));
    grew
}
