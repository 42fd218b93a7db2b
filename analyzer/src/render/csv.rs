//! The tables as CSV. An empty field is a value that is not known.

use std::io::{self, Write};

use trace_format::printable;

use super::Topic;
use crate::analysis::report::{Identity, Latency, Report};

const LATENCY: &str =
    "metric,name,state,count,total_ns,self_ns,min_ns,p50_ns,p90_ns,p99_ns,p999_ns,max_ns";
const STEALS: &str = "thief,thief_name,victim,victim_name,count";
const COPIES: &str = "src,src_name,dst,dst_name,count,bytes,bytes_at_least";

pub fn topic(report: &Report, topic: Topic, out: &mut impl Write) -> io::Result<()> {
    // Through memory, because the CSV writer's errors would hide that a pipe was closed.
    let mut csv = csv::Writer::from_writer(Vec::new());
    match topic {
        Topic::Latency => {
            csv.write_record(LATENCY.split(','))?;
            for row in &report.latency {
                csv.serialize(latency(row))?;
            }
        }
        Topic::Steals => {
            let workers: Vec<_> = report.workers.iter().map(|it| &it.identity).collect();
            csv.write_record(STEALS.split(','))?;
            for row in report.steals.iter().flat_map(|it| &it.matrix) {
                let ends = [row.thief, row.victim].map(|id| member(&workers, id));
                csv.serialize((ends, row.count))?;
            }
        }
        Topic::Copies => {
            let nodes: Vec<_> = report.nodes.iter().map(|it| &it.identity).collect();
            csv.write_record(COPIES.split(','))?;
            for row in report.copies.iter().flat_map(|it| &it.matrix) {
                let ends = [row.src, row.dst].map(|id| member(&nodes, id));
                let bytes = row.volume.bytes;
                csv.serialize((ends, row.volume.count, bytes.exact(), bytes.at_least))?;
            }
        }
    }
    csv.flush()?;
    out.write_all(csv.get_ref())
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
