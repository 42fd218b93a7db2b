//! Pairs and counts events, and sums files into a [`Report`].
//!
//! Definitions may come last, so a file is first counted by its raw ids, on two threads (`tally`,
//! `tracker`). At its end, its definitions say what those ids mean and which counts can be trusted
//! (`file`, `totals`). After the last file, ids and times are put on one scale, and `findings`
//! judges the result.

mod activity;
mod copies;
pub mod diff;
mod distribution;
mod file;
mod findings;
mod followers;
mod gauges;
mod graph;
mod intervals;
mod latencies;
mod live;
mod nesting;
mod overhead;
mod quality;
mod relay;
pub mod report;
mod roster;
mod step;
mod tally;
mod timeline;
mod totals;
mod tracker;
mod tree;
mod utilisation;

use std::path::PathBuf;

pub use latencies::GroupBy;
pub use live::Live;
pub use tree::TreeShape;

use crate::ingest::{self, Reading, Survey};
use crate::model::limits::Limit;
use crate::model::{Filter, Names, Scope};
use report::Report;
use tally::Tally;
use totals::Totals;
use tracker::Tracker;

/// What to look at, and which of the costlier analyses to run.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub filter: Filter,
    pub group_by: Option<GroupBy>,
    /// Finds the critical path of a graph up to this size.
    pub graph: Option<Limit>,
    pub tree: Option<TreeShape>,
    pub over_time: bool,
    pub timeline: bool,
}

pub fn analyze(paths: &[PathBuf], options: Options, reading: &Reading) -> anyhow::Result<Report> {
    let scopes = match options.filter.is_active() {
        true => Survey::of(paths, &options.filter, reading)?.scopes,
        false => vec![Scope::default(); paths.len()],
    };
    let mut totals = Totals::new(options.clone(), Names::new(&options.filter));
    for (path, scope) in paths.iter().zip(scopes) {
        let tracker = Tracker::new(&options, scope.clone(), &totals.names, paths.len());
        let mut tally = Tally::new(scope);
        let (recording, tracker) = relay::track(tracker, |relay| {
            ingest::read(
                path,
                reading,
                #[inline(always)]
                |event, losses| {
                    tally.add(event, losses, &mut totals.names, relay.batch());
                    Ok(())
                },
            )
        })?;
        totals.add(recording, tally, tracker);
    }
    Ok(totals.into_report())
}
