//! Nested tasks and spans.

use std::iter::once;

use super::page::{Page, Table, heading};
use crate::analysis::report::{Branch, Report};
use crate::render::labels::{self, Labels};
use crate::render::units::{duration, number, percent, shorten};

/// Deeper branches state their depth in place of more indentation.
const DEEPEST_INDENT: usize = 12;
const MOST_ROWS: usize = 1000;

pub fn all(report: &Report, page: &mut Page) {
    if report.tree.is_empty() {
        page.blank();
        page.line("No task or span was measured.");
    }
    let workers = Labels::of_workers(report);
    let shown = &report.tree[..report.tree.len().min(MOST_ROWS)];
    for branches in shown.chunk_by(|a, b| a.thread == b.thread) {
        let title = branches[0]
            .thread
            .as_ref()
            .map_or("All threads".into(), |it| {
                let worker = it
                    .worker
                    .map_or(String::new(), |id| format!(" ({})", workers.get(Some(id))));
                format!("Thread {}/{}{worker}", it.pid, it.tid)
            });
        let heading = heading(&[&title, "count", "total", "self", "of parent"]);
        page.blank();
        page.table(&Table::new(once(heading).chain(branches.iter().map(row))));
    }
    page.more(report.tree.len(), MOST_ROWS, "tree --format csv");
}

fn row(it: &Branch) -> Vec<String> {
    let indent = "  ".repeat(1 + it.depth.min(DEEPEST_INDENT));
    let name = shorten(&labels::interval(&it.name, it.state.as_deref()));
    let name = match it.depth {
        ..=DEEPEST_INDENT => format!("{indent}{name}"),
        depth => format!("{indent}({depth}) {name}"),
    };
    let time = |ns| {
        if it.count > 0 {
            duration(ns)
        } else {
            "?".into()
        }
    };
    let share = it.share.map_or("?".into(), percent);
    vec![
        name,
        number(it.count),
        time(it.total_ns),
        time(it.self_ns),
        share,
    ]
}
