//! The table of parallel regions and loops.

use std::iter::once;

use super::names::ShortNames;
use super::page::{Page, Table, heading};
use super::units::{counted, duration, number, percent};
use crate::analyses::regions::Region;
use crate::report::Report;

pub fn table(report: &Report, most_rows: usize, page: &mut Page) {
    let shown = &report.regions[..report.regions.len().min(most_rows)];
    if shown.is_empty() {
        return;
    }
    let names = ShortNames::of(report);
    let titles = [
        "Regions and loops",
        "calls",
        "wall",
        "a call",
        "team",
        "imbalance",
        "waiting",
    ];
    let rows = shown.iter().map(|region| row(region, &names));
    page.blank();
    page.table(&Table::new(once(heading(&titles)).chain(rows)));
    page.more(report.regions.len(), most_rows, "report --format json");
    if shown.iter().any(|region| region.calls.is_none()) {
        page.line("! Calls that overlap cannot be told apart, as with nested teams or `nowait`");
    }
    if let count @ 1.. = shown.iter().filter_map(|region| region.left_out).sum() {
        page.line(&format!(
            "! Left out, at a gap or an end of the recording: {}",
            counted(count, "call")
        ));
    }
}

fn row(region: &Region, names: &ShortNames) -> Vec<String> {
    let team = (region.min_team.zip(region.max_team)).map(|(min, max)| match min == max {
        true => min.to_string(),
        false => format!("{min}-{max}"),
    });
    let mean_ns = (region.wall_ns.zip(region.calls)).map(|(ns, calls)| ns / u128::from(calls));
    let cells = [
        region.calls.map(number),
        region.wall_ns.map(duration),
        mean_ns.map(duration),
        team,
        region.imbalance.map(|ratio| format!("{ratio:.2}×")),
        region.waiting_share.map(percent),
    ];
    let label = format!("  {}", names.interval(&region.name, Some(region.state)));
    Vec::from_iter(once(label).chain(cells.map(|cell| cell.unwrap_or("?".into()))))
}
