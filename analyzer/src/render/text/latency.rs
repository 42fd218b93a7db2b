//! Percentile tables and histograms.

use std::iter::once;

use super::page::{Page, Table, bar, label, sparkline};
use crate::analysis::report::{Bin, Latency, Metric, Report};
use crate::render::units::{duration, number};

const BAR_WIDTH: usize = 40;

/// One table for all metrics, so that their columns line up.
pub fn tables(report: &Report, most_rows: usize, page: &mut Page) {
    let is_nested = |row: &Latency| row.statistics.self_ns != row.statistics.total_ns;
    let with_self = report.latency.iter().any(is_nested);
    let (mut rows, mut shown) = (Vec::new(), 0);
    for alike in report.latency.chunk_by(|a, b| a.metric == b.metric) {
        rows.push(Vec::new());
        rows.push(heading(alike[0].metric, with_self));
        rows.extend(alike.iter().take(most_rows).map(|it| row(it, with_self)));
        shown += alike.len().min(most_rows);
    }
    page.table(&Table::new(rows).with_last_column_left());
    page.more(report.latency.len(), shown, "latency");
}

fn heading(metric: Metric, with_self: bool) -> Vec<String> {
    let cells = [title(metric), "count", "total"].into_iter();
    let cells = cells.chain(with_self.then_some("self"));
    let cells = cells.chain(["p50", "p90", "p99", "p99.9", "max", "min … max"]);
    cells.map(String::from).collect()
}

fn row(latency: &Latency, with_self: bool) -> Vec<String> {
    let it = &latency.statistics;
    [
        label(&name(latency)),
        number(it.count),
        duration(it.total_ns),
    ]
    .into_iter()
    .chain(with_self.then(|| duration(it.self_ns)))
    .chain([it.p50_ns, it.p90_ns, it.p99_ns, it.p999_ns, it.max_ns].map(duration))
    .chain(once(shape(&it.histogram)))
    .collect()
}

fn shape(bins: &[Bin]) -> String {
    sparkline(&Vec::from_iter(bins.iter().map(|bin| bin.count)))
}

pub fn histograms(all: &[Latency], page: &mut Page) {
    if all.is_empty() {
        page.blank();
        page.line("No task or span was measured.");
    }
    for latency in all {
        page.blank();
        page.line(&format!("{}: {}", title(latency.metric), name(latency)));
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
    }
}

fn title(metric: Metric) -> &'static str {
    match metric {
        Metric::Execution => "Execution",
        Metric::QueueWait => "Queue wait",
        Metric::Span => "Span",
    }
}

fn name(latency: &Latency) -> String {
    match latency.state.as_deref() {
        Some(state) if state != "function" && state != latency.name => {
            format!("{} [{state}]", latency.name)
        }
        _ => latency.name.clone(),
    }
}
