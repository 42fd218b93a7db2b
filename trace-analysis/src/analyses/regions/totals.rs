//! Sums the calls of each region and loop over all files, by name.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use trace_format::definition::{Location, subject};

use super::series::{Series, Sums};
use super::tally::Tally;
use crate::analyses::resolver::{Common, Resolver};
use crate::model::Name;
use crate::model::limits::TABLE_ROWS;

/// Once one of these is withdrawn, some waits pass for work.
const WAITS: [&str; 3] = [
    subject::WORKER_STATES,
    subject::BARRIERS,
    subject::LOCK_WAITS,
];

/// A parallel region, or a loop in one.
#[derive(Debug, Serialize)]
pub struct Region {
    pub name: String,
    #[serde(rename = "where")]
    pub location: Option<Location>,
    pub state: &'static str,
    /// This and all below are `None` if its calls overlap, so that they cannot be told apart.
    pub calls: Option<u64>,
    /// The calls that overlap a gap or an end of the recording. They are in no other figure.
    pub left_out: Option<u64>,
    /// From the first thread's beginning to the last one's end, in all calls.
    pub wall_ns: Option<u128>,
    pub min_team: Option<usize>,
    pub max_team: Option<usize>,
    /// The work of each call's busiest thread, over the mean.
    pub imbalance: Option<f64>,
    /// The share of the team's time in which a thread waited, had not begun, or was done.
    pub waiting_share: Option<f64>,
}

#[derive(Debug, Default)]
struct Row {
    sums: Sums,
    left_out: u64,
    is_ambiguous: bool,
    hides_waits: bool,
}

/// By name, and by whether it is a loop.
#[derive(Debug, Default)]
pub struct Totals(HashMap<(Name, bool), Row>);

impl Totals {
    pub fn add(&mut self, resolver: &mut Resolver<'_>, mut tally: Tally) {
        tally.finish();
        let refused = (TABLE_ROWS, tally.refused);
        for excess in [tally.by_key.excess(), tally.last_regions.excess(), refused] {
            resolver.quality.over_limit.add(excess);
        }
        for (key, series) in (tally.series.iter()).filter(|(_, series)| series.has_selection) {
            let is_withdrawn = |subject: &&str| {
                let coverage = (resolver.recording).coverage(resolver.owner(key.source), subject);
                coverage.is_some_and(|coverage| coverage.not_observable.is_some())
            };
            let region = series.outer.map(|(index, _)| &tally.series[index].1);
            let row = self.0.entry((key.name, key.is_loop)).or_default();
            row.sums += series.sums;
            row.left_out += series.left_out;
            row.is_ambiguous |= is_ambiguous(series, region);
            row.hides_waits |= WAITS.iter().any(is_withdrawn);
        }
    }

    /// The one with the most wall time comes first.
    pub fn finish(self, common: &Common<'_>) -> Vec<Region> {
        let region = |((name, is_loop), row): ((Name, bool), Row)| {
            let (name, known) = (
                &common.names[name],
                Some(&row).filter(|it| !it.is_ambiguous),
            );
            let timed = known.map(|row| row.sums).filter(|sums| sums.calls > 0);
            let split = timed.filter(|sums| !row.hides_waits && sums.busy_ns > 0);
            let (min_team, max_team) = timed.and_then(|sums| sums.teams).unzip();
            Region {
                name: name.into(),
                location: common.locations.get(name).cloned(),
                state: if is_loop { "loop" } else { "region" },
                calls: known.map(|row| row.sums.calls),
                left_out: known.map(|row| row.left_out),
                wall_ns: timed.map(|sums| sums.wall_ns),
                min_team,
                max_team,
                imbalance: split.map(|sums| sums.busiest_ns as f64 / sums.busy_ns as f64),
                waiting_share: split.map(|sums| {
                    sums.team_ns.saturating_sub(sums.busy_ns) as f64 / sums.team_ns.max(1) as f64
                }),
            }
        };
        let mut regions = Vec::from_iter(self.0.into_iter().map(region));
        regions.sort_by_cached_key(|row| (Reverse((row.wall_ns, row.state)), row.name.clone()));
        regions
    }
}

/// A loop takes the whole team of its `region`. If it seems not to, a thread ran a call ahead.
fn is_ambiguous(series: &Series, region: Option<&Series>) -> bool {
    let smallest = |series: &Series| Some(series.sums.teams?.0);
    let is_short = (smallest(series).zip(region.and_then(smallest)))
        .is_some_and(|(own, of_region)| own < of_region);
    series.has_overlap || series.has_nested && series.has_outermost || is_short
}
