//! Nested tasks and spans.

use std::iter::once;

use super::labels::Labels;
use super::names::ShortNames;
use super::page::{Page, Table, heading};
use super::units::{duration, number, percent};
use crate::analyses::tree::Branch;
use crate::report::Report;

/// Deeper branches state their depth in place of more indentation.
const DEEPEST_INDENT: usize = 12;
const MOST_ROWS: usize = 1000;

pub fn all(report: &Report, page: &mut Page) {
    if report.tree.is_empty() {
        page.blank();
        page.line("No task or span was measured.");
    }
    let (names, workers) = (ShortNames::of(report), Labels::of_workers(report));
    let shown = &report.tree[..report.tree.len().min(MOST_ROWS)];
    for branches in shown.chunk_by(|a, b| a.thread == b.thread) {
        let title = branches[0]
            .thread
            .as_ref()
            .map_or("All threads".into(), |thread| {
                let worker = thread
                    .worker
                    .map_or(String::new(), |id| format!(" ({})", workers.get(Some(id))));
                format!("Thread {}/{}{worker}", thread.pid, thread.tid)
            });
        let heading = heading(&[&title, "count", "total", "self", "of parent"]);
        page.blank();
        page.table(&Table::new(
            once(heading).chain(branches.iter().map(|branch| row(branch, &names))),
        ));
    }
    page.more(report.tree.len(), MOST_ROWS, "tree --format csv");
}

fn row(branch: &Branch, names: &ShortNames) -> Vec<String> {
    let indent = "  ".repeat(1 + branch.depth.min(DEEPEST_INDENT));
    let name = names.interval(&branch.name, branch.state.as_deref());
    let name = match branch.depth {
        ..=DEEPEST_INDENT => format!("{indent}{name}"),
        depth => format!("{indent}({depth}) {name}"),
    };
    let time = |ns| {
        if branch.count > 0 {
            duration(ns)
        } else {
            "?".into()
        }
    };
    let share = branch.share.map_or("?".into(), percent);
    vec![
        name,
        number(branch.count),
        time(branch.total_ns),
        time(branch.self_ns),
        share,
    ]
}
