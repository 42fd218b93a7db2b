//! Percentile tables and histograms.

use std::iter::once;

use super::labels::{self, Labels};
use super::names::ShortNames;
use super::page::{self, Page, Table, bar, sparkline};
use super::units::{duration, number};
use crate::analyses::distribution::Bin;
use crate::analyses::latency::{Latency, Metric};
use crate::report::Report;

const BAR_WIDTH: usize = 40;

/// One table for all metrics, so that their columns line up.
pub fn tables(report: &Report, all: &[Latency], most_rows: usize, page: &mut Page) {
    let (names, workers) = (ShortNames::of(report), Labels::of_workers(report));
    let is_nested = |row: &Latency| row.statistics.self_ns != row.statistics.total_ns;
    let with_self = all.iter().any(is_nested);
    let (mut rows, mut shown) = (Vec::new(), 0);
    for alike in all.chunk_by(|a, b| a.metric == b.metric) {
        rows.push(Vec::new());
        rows.push(heading(alike[0].metric, with_self));
        rows.extend(
            alike
                .iter()
                .take(most_rows)
                .map(|latency| row(latency, &names, &workers, with_self)),
        );
        shown += alike.len().min(most_rows);
    }
    page.table(&Table::new(rows).with_last_column_left());
    page.more(all.len(), shown, "latency");
}

fn heading(metric: Metric, with_self: bool) -> Vec<String> {
    let cells = [labels::metric(metric), "count", "total"].into_iter();
    let cells = cells.chain(with_self.then(|| self_cell(metric, "self")));
    let cells = cells.chain(["p50", "p90", "p99", "p99.9", "max", "min … max"]);
    cells.map(String::from).collect()
}

fn row(latency: &Latency, names: &ShortNames, workers: &Labels, with_self: bool) -> Vec<String> {
    let times = &latency.statistics;
    [
        format!("  {}", name(latency, names, workers)),
        number(times.count),
        duration(times.total_ns),
    ]
    .into_iter()
    .chain(with_self.then(|| self_cell(latency.metric, duration(times.self_ns))))
    .chain(
        [
            times.p50_ns,
            times.p90_ns,
            times.p99_ns,
            times.p999_ns,
            times.max_ns,
        ]
        .map(duration),
    )
    .chain(once(shape(&times.histogram)))
    .collect()
}

/// Nothing nests in a wait or a copy, so their cells are blank, and only keep the columns in line.
fn self_cell<T: Default>(metric: Metric, cell: T) -> T {
    match metric {
        Metric::Execution | Metric::Span => cell,
        _ => T::default(),
    }
}

fn shape(bins: &[Bin]) -> String {
    sparkline(&Vec::from_iter(bins.iter().map(|bin| bin.count)))
}

pub fn histograms(report: &Report, page: &mut Page) {
    let (all, workers) = (&report.latency, Labels::of_workers(report));
    let names = ShortNames::of(report);
    if all.is_empty() {
        page.blank();
        page.line("No task or span was measured.");
    }
    // Groups are for comparing, which their rows in the table do best.
    for latency in all.iter().filter(|latency| latency.group.is_none()) {
        page.blank();
        page.line(&format!(
            "{}: {}",
            labels::metric(latency.metric),
            name(latency, &names, &workers)
        ));
        let bins = &latency.statistics.histogram;
        let largest = bins.iter().map(|bin| bin.count).max().unwrap_or(0);
        // A run of empty bins takes one line.
        let runs = bins.chunk_by(|a, b| a.count == 0 && b.count == 0);
        let rows = runs.map(|run| {
            let (first, last) = (&run[0], &run[run.len() - 1]);
            vec![
                format!(
                    "{:>9} … {:>7}",
                    duration(first.min_ns),
                    duration(last.max_ns)
                ),
                number(first.count),
                bar(first.count, largest, BAR_WIDTH),
            ]
        });
        page.table(&Table::new(rows).with_last_column_left());
        slowest(latency, &workers, page);
    }
}

fn name(latency: &Latency, names: &ShortNames, workers: &Labels) -> String {
    let name = names.interval(&latency.name, latency.state.as_deref());
    match &latency.group {
        Some(group) => format!("{name} on {}", workers.group(group)),
        None => name,
    }
}

fn slowest(latency: &Latency, workers: &Labels, page: &mut Page) {
    let rows = latency.statistics.slowest.iter().map(|instance| {
        let place = match instance.worker {
            Some(_) => workers.get(instance.worker).into(),
            None => format!("thread {}/{}", instance.pid, instance.tid),
        };
        let at = format!(
            "{}.{:06} s",
            instance.at_ns / 1_000_000_000,
            instance.at_ns / 1000 % 1_000_000
        );
        vec![
            format!("{:>11}", duration(instance.duration_ns)),
            at,
            instance.id.to_string(),
            place,
        ]
    });
    let heading = page::heading(&["    slowest", "at", "id", "on"]);
    page.table(&Table::new(once(heading).chain(rows)).with_last_column_left());
}
