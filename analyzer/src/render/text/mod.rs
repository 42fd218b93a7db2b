//! The report, or a part of it, for a terminal.

mod labels;
mod latency;
mod matrix;
mod overview;
mod page;

use std::io::{self, Write};

use super::{Topic, notes};
use crate::analysis::report::{Quality, Report};
use page::Page;

/// The rows of each table in `report`, which should fit about one screen.
const BRIEF_ROWS: usize = 8;

/// The rows of a matrix that has the screen to itself.
const FULL_ROWS: usize = 40;

pub fn report(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut page = Page::default();
    overview::runs(&report.quality.traces, &mut page);
    caveats(&report.quality, &mut page);
    overview::tasks(report, BRIEF_ROWS, &mut page);
    latency::tables(report, BRIEF_ROWS, &mut page);
    matrix::steals(report, BRIEF_ROWS, &mut page);
    matrix::copies(report, BRIEF_ROWS, &mut page);
    matrix::messages(report, BRIEF_ROWS, &mut page);
    overview::instants(&report.instants, BRIEF_ROWS, &mut page);
    overview::counters(&report.counters, BRIEF_ROWS, &mut page);
    page.write(out)
}

pub fn topic(report: &Report, topic: Topic, out: &mut impl Write) -> io::Result<()> {
    let mut page = Page::default();
    caveats(&report.quality, &mut page);
    match topic {
        Topic::Latency => {
            latency::tables(report, usize::MAX, &mut page);
            latency::histograms(&report.latency, &mut page);
        }
        Topic::Steals => matrix::steals(report, FULL_ROWS, &mut page),
        Topic::Copies => matrix::copies(report, FULL_ROWS, &mut page),
    }
    page.write(out)
}

/// These come before the numbers that they qualify.
fn caveats(quality: &Quality, page: &mut Page) {
    page.line(&notes::events(quality));
    for note in notes::all(quality) {
        page.line(&format!("! {note}"));
    }
}
