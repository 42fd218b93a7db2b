//! The tables as CSV. An empty field is a value that is not known.

use std::io::{self, Write};

use trace_format::printable;

use super::Topic;
use super::labels::Labels;
use crate::analysis::diff::Diff;
use crate::analysis::report::{Branch, Identity, Latency, Report};

const LATENCY: &str =
    "metric,name,state,count,total_ns,self_ns,min_ns,p50_ns,p90_ns,p99_ns,p999_ns,max_ns";
const STEALS: &str = "thief,thief_name,victim,victim_name,count";
const COPIES: &str = "src,src_name,dst,dst_name,count,bytes,bytes_at_least,bytes_per_second";
const WORKERS: &str = "worker,name,window_ns,executing_ns,matching_ns,fetching_ns,overhead_ns,\
                       idle_ns,idle_with_ready_ns,idle_no_ready_ns,unknown_ns";
const CRITICAL_PATH: &str = "name,count,total_ns,share,work_ns,span_ns,parallelism,best_speedup";
const TREE: &str = "id,parent,depth,host,pid,tid,metric,name,state,count,total_ns,self_ns,share";
const DIFF: &str = "metric,name,state,measure,before,after,change,regressed";

pub fn topic(report: &Report, topic: Topic, out: &mut impl Write) -> io::Result<()> {
    let workers: Vec<_> = report.workers.iter().map(|it| &it.identity).collect();
    match topic {
        Topic::Latency if report.latency.iter().any(|it| it.group.is_some()) => {
            let labels = Labels::of_workers(report);
            let group = |row: &Latency| row.group.as_ref().map(|it| text(&labels.group(it)));
            let rows = report.latency.iter().map(|it| (latency(it), group(it)));
            table(&format!("{LATENCY},group"), rows, out)
        }
        Topic::Latency => table(LATENCY, report.latency.iter().map(latency), out),
        Topic::Steals => {
            let cells = report.steals.iter().flat_map(|it| &it.matrix);
            let rows = cells.map(|it| {
                (
                    [it.thief, it.victim].map(|id| member(&workers, id)),
                    it.count,
                )
            });
            table(STEALS, rows, out)
        }
        Topic::Copies => {
            let nodes: Vec<_> = report.nodes.iter().map(|it| &it.identity).collect();
            let cells = report.copies.iter().flat_map(|it| &it.matrix);
            let rows = cells
                .zip(report.copy_links.iter().flatten())
                .map(|(it, link)| {
                    let (ends, bytes) = (
                        [it.src, it.dst].map(|id| member(&nodes, id)),
                        it.volume.bytes,
                    );
                    (
                        ends,
                        it.volume.count,
                        bytes.exact(),
                        bytes.at_least,
                        link.bytes_per_second,
                    )
                });
            table(COPIES, rows, out)
        }
        Topic::Workers => {
            let rows = report.utilisation.iter().flat_map(|it| &it.workers);
            let rows = rows.map(|it| (member(&workers, Some(it.worker)), it.split));
            table(WORKERS, rows, out)
        }
        Topic::CriticalPath => {
            let rows = report.critical_path.iter().flat_map(|graph| {
                let whole = (
                    graph.work_ns,
                    graph.span_ns,
                    graph.parallelism,
                    graph.best_speedup,
                );
                let path = graph.path.iter().flatten();
                path.map(move |it| (text(&it.name), it.count, it.total_ns, it.share, whole))
            });
            table(CRITICAL_PATH, rows, out)
        }
        Topic::Tree => table(TREE, report.tree.iter().map(branch), out),
    }
}

pub fn diff(diff: &Diff<'_>, out: &mut impl Write) -> io::Result<()> {
    let rows = diff.changes.iter().map(|it| {
        let names = [&it.name, &it.state].map(|it| it.as_deref().map(text));
        (
            it.metric,
            names,
            it.measure,
            [it.before, it.after, it.change],
            it.regressed,
        )
    });
    table(DIFF, rows, out)
}

fn table(
    heading: &str,
    mut rows: impl Iterator<Item: serde::Serialize>,
    out: &mut impl Write,
) -> io::Result<()> {
    // Through memory, because the CSV writer's errors would hide that a pipe was closed.
    let mut csv = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(Vec::new());
    csv.write_record(heading.split(','))?;
    rows.try_for_each(|row| csv.serialize(row))?;
    csv.flush()?;
    out.write_all(csv.get_ref())
}

fn branch(it: &Branch) -> impl serde::Serialize {
    let thread = it.thread.as_ref();
    let host = thread.and_then(|it| it.host.as_deref()).map(text);
    (
        (it.id, it.parent, it.depth),
        (host, thread.map(|it| it.pid), thread.map(|it| it.tid)),
        (it.metric, text(&it.name), it.state.as_deref().map(text)),
        (it.count, it.total_ns, it.self_ns, it.share),
    )
}

fn latency(row: &Latency) -> impl serde::Serialize {
    let it = &row.statistics;
    (
        (row.metric, text(&row.name), row.state.as_deref().map(text)),
        (it.count, it.total_ns, it.self_ns, it.min_ns),
        (it.p50_ns, it.p90_ns, it.p99_ns, it.p999_ns, it.max_ns),
    )
}

fn member(members: &[&Identity], id: Option<u32>) -> (Option<u32>, String) {
    match members.binary_search_by_key(&id, |it| Some(it.id)) {
        Ok(position) => (id, text(&members[position].name)),
        Err(_) => (None, "unknown".into()),
    }
}

/// A leading apostrophe keeps a spreadsheet from running the text as a formula.
fn text(text: &str) -> String {
    let text = printable(text);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}
