//! Compares runs: those before a change with those after it, or those at several widths.

mod changes;
mod run;
mod scaling;
mod setup;
mod spread;

use serde::Serialize;

pub use self::changes::{Change, WHOLE_ELAPSED};
pub use self::run::Run;
use self::run::are_seen_alike;
pub use self::scaling::{Growth, Width};
pub use self::setup::Difference;
use crate::analyses::budget::Part;
use crate::analyses::provenance::Quality;

#[derive(Debug, Serialize)]
pub struct Diff<'a> {
    /// These two are of each side's first run.
    pub before: &'a Quality,
    pub after: &'a Quality,
    pub runs: Vec<Member<'a>>,
    /// This is a share: 0.1 is 10%.
    pub threshold: Option<f64>,
    pub setup: Vec<Difference>,
    pub changes: Vec<Change>,
    /// The narrowest comes first. It is empty unless the sides differ in their workers.
    pub scaling: Vec<Width>,
}

#[derive(Debug, Serialize)]
pub struct Member<'a> {
    /// `None` for a run that is only in the scaling table.
    pub side: Option<Side>,
    #[serde(flatten)]
    pub run: &'a Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Before,
    After,
}

impl<'a> Diff<'a> {
    /// `None` if a side has no run.
    pub fn new(before: &'a [Run], after: &'a [Run], threshold: Option<f64>) -> Option<Self> {
        Self::with_others([before, &[], after], threshold)
    }

    /// Compares the widest runs with the narrowest. `None` unless there are two widths or more, and
    /// that of each run is known.
    pub fn by_width(runs: &'a mut [Run], threshold: Option<f64>) -> Option<Self> {
        runs.sort_by_key(|run| run.workers);
        let runs: &[Run] = runs;
        runs.first()?.workers?;
        let mut widths = runs.chunk_by(|a, b| a.workers == b.workers);
        let (before, after) = (widths.next()?, widths.next_back()?);
        let between = &runs[before.len()..runs.len() - after.len()];
        Self::with_others([before, between, after], threshold)
    }

    fn with_others(groups: [&'a [Run]; 3], threshold: Option<f64>) -> Option<Self> {
        let [before, _, after] = groups;
        let sides = [Some(Side::Before), None, Some(Side::After)];
        let members = (sides.into_iter().zip(groups))
            .flat_map(|(side, runs)| runs.iter().map(move |run| Member { side, run }));
        // Runs of one width on both sides differ in something else, and must not be pooled.
        let shares_width = |run: &Run| after.iter().any(|other| other.workers == run.workers);
        Some(Self {
            before: &before.first()?.quality,
            after: &after.first()?.quality,
            runs: members.collect(),
            threshold,
            setup: setup::differences([before, after]),
            changes: changes::all([before, after], threshold),
            scaling: match before.iter().any(shares_width) {
                true => Vec::new(),
                false => scaling::table(groups.into_iter().flatten()),
            },
        })
    }

    /// Whether a side has several runs, so that there is a spread to judge by.
    pub fn has_spread(&self) -> bool {
        (self.runs.iter().filter(|run| run.side.is_some())).count() > 2
    }

    /// The part of the budget that grew most, or with a negative `direction` shrank most, and by how much.
    pub fn largest_move(&self, direction: f64) -> Option<(Part, f64)> {
        let unseen_ns = are_seen_alike(self.runs.iter().map(|member| member.run)).then_some(0.0);
        let real = (self.changes.iter()).filter(|change| change.stands_out != Some(false));
        let moves = real.filter_map(|change| {
            let ns =
                (change.after.or(unseen_ns)? - change.before.or(unseen_ns)?) * direction.signum();
            Some((change.part?, ns)).filter(|_| ns > 0.0)
        });
        moves.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// How many measures are worse by more than the threshold. `None` if none could be judged.
    pub fn regressions(&self) -> Option<u64> {
        let verdicts = self.changes.iter().filter_map(|change| change.regressed);
        verdicts.map(u64::from).reduce(|a, b| a + b)
    }
}
