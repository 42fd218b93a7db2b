//! Pairs and counts events, and sums files into a [`Report`].
//!
//! Definitions may come last, so a file is first tallied by its raw ids (`tally`). At its end, its
//! definitions say what those ids mean and which counts can be trusted (`totals`).

mod distribution;
mod intervals;
mod nesting;
mod quality;
pub mod report;
mod roster;
mod tally;
mod totals;

use std::path::PathBuf;

use crate::ingest::{self, ReadError};
use report::Report;
use tally::Tally;
use totals::Totals;

pub fn analyze(paths: &[PathBuf]) -> Result<Report, ReadError> {
    let mut totals = Totals::default();
    for path in paths {
        let mut tally = Tally::default();
        let recording = ingest::read(path, |event, losses| {
            tally.add(event, losses, &mut totals.names);
            Ok::<_, ReadError>(())
        })?;
        totals.add(&recording, tally);
    }
    Ok(totals.into_report())
}
