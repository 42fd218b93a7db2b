//! The sections that only `report` has: the runs, the workers, instants and counters.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::iter::once;

use trace_format::definition::Setting;

use super::labels::Labels;
use super::names::ShortNames;
use super::page::{self, Page, Table, bar};
use super::units::{counted, duration, number, some_of};
use crate::analyses::counters::Counter;
use crate::analyses::instants::Instant;
use crate::analyses::provenance::Trace;
use crate::report::Report;

const WHOLE_REPORT: &str = "report --format json";
const RUNS_SHOWN: usize = 4;
const LONGEST_COMMAND: usize = 200;
const BAR_WIDTH: usize = 24;

pub fn runs(traces: &[Trace], page: &mut Page) {
    for trace in traces.iter().take(RUNS_SHOWN) {
        let host = trace.host.as_deref().unwrap_or("an unknown host");
        let length = trace.duration_ns.map_or("an unknown time".into(), duration);
        page.line(&format!("{}: recorded for {length} on {host}", trace.path));
        for process in trace.processes.iter().take(RUNS_SHOWN) {
            let command = abridged(&process.command_line());
            let (pid, how, fate) = (process.pid, process.origin(), process.fate());
            page.line(&format!("  {command}  (pid {pid}, {how}, {fate})"));
        }
        page.more(trace.processes.len(), RUNS_SHOWN, WHOLE_REPORT);
        let settings = BTreeSet::from_iter(trace.settings.iter().filter_map(setting));
        if !settings.is_empty() {
            page.line(&format!("  {}", some_of(settings, RUNS_SHOWN)));
        }
    }
    page.more(traces.len(), RUNS_SHOWN, WHOLE_REPORT);
}

fn setting(setting: &Setting) -> Option<String> {
    let value = setting.value.as_ref()?;
    Some(format!("{} {}: {value}", setting.runtime, setting.name))
}

/// Cuts a command line to a length that can be read.
pub fn abridged(command: &str) -> String {
    match command.char_indices().nth(LONGEST_COMMAND) {
        Some((end, _)) => format!("{}…", &command[..end]),
        None => command.into(),
    }
}

pub fn tasks(report: &Report, most_rows: usize, page: &mut Page) {
    let Some(total) = report.tasks else {
        return;
    };
    let mut counts: Vec<_> = (report.workers.iter())
        .filter_map(|worker| Some((Some(worker.identity.id), worker.tasks?)))
        .collect();
    let mut heading = format!("Tasks: {}", number(total));
    if !counts.is_empty() {
        heading += &format!(" on {}", counted(counts.len() as u64, "worker"));
    }
    let idle = counts.iter().filter(|&&(_, tasks)| tasks == 0).count();
    if idle > 0 {
        heading += &format!(", of which {} ran none", number(idle as u64));
    }
    let workers = counts.len();
    let unplaced = total - counts.iter().map(|&(_, tasks)| tasks).sum::<u64>();
    if workers > most_rows {
        heading += "; the busiest and the least busy:";
        counts.sort_by_key(|&(_, tasks)| Reverse(tasks));
        counts.drain(most_rows / 2..workers - most_rows / 2);
    }
    counts.extend((unplaced > 0).then_some((None, unplaced)));

    let labels = Labels::of_workers(report);
    let largest = counts.iter().map(|&(_, tasks)| tasks).max().unwrap_or(0);
    let rows = counts.iter().map(|&(id, tasks)| {
        let name = format!("  {}", labels.get(id));
        vec![name, number(tasks), bar(tasks, largest, BAR_WIDTH)]
    });
    page.blank();
    page.line(&heading);
    page.table(&Table::new(rows).with_last_column_left());
    page.more(workers, most_rows, WHOLE_REPORT);
}

pub fn instants(report: &Report, most_rows: usize, page: &mut Page) {
    let (instants, names) = (&report.instants, ShortNames::of(report));
    let row = |instant: &Instant| vec![names.cell(&instant.name), number(instant.count)];
    section(&["Instants", "count"], instants, row, most_rows, page);
}

pub fn counters(report: &Report, most_rows: usize, page: &mut Page) {
    let (counters, names) = (&report.counters, ShortNames::of(report));
    let row = |counter: &Counter| {
        let readings = counter.readings;
        let values = [readings.min, readings.max, readings.last];
        let values = values.map(|value| value.map_or("?".into(), |value| value.to_string()));
        let keys = [
            names.cell(&counter.name),
            counter.owner.pid.to_string(),
            number(readings.count),
        ];
        [keys, values].concat()
    };
    let heading = ["Counters", "pid", "count", "min", "max", "last"];
    section(&heading, counters, row, most_rows, page);
}

fn section<T>(
    heading: &[&str],
    items: &[T],
    row: impl Fn(&T) -> Vec<String>,
    most_rows: usize,
    page: &mut Page,
) {
    if items.is_empty() {
        return;
    }
    let heading = page::heading(heading);
    let rows = items.iter().take(most_rows).map(row);
    page.blank();
    page.table(&Table::new(once(heading).chain(rows)));
    page.more(items.len(), most_rows, WHOLE_REPORT);
}
