//! One page that needs no network: the report as data, and the scripts that draw it.
//!
//! The scripts put a traced program's text only into text nodes and onto canvases.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};
use trace_analysis::analyses::timeline::Track;
use trace_analysis::analyses::traffic::Traffic;
use trace_analysis::report::Report;
use trace_analysis::text::labels::{self, Labels};
use trace_analysis::text::names::{ShortNames, lack_of_lines};
use trace_analysis::text::{findings, notes};
use trace_format::printable;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPTS: [&str; 4] = [
    include_str!("common.js"),
    include_str!("timeline.js"),
    include_str!("charts.js"),
    include_str!("page.js"),
];

/// With the limits of the timeline, these bound the size of the page.
const MOST_HISTOGRAMS: usize = 24;
const MOST_CELLS: usize = 1 << 16;

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    summary: Value,
    tracks: Vec<PackedTrack<'a>>,
}

#[derive(Serialize)]
struct PackedTrack<'a> {
    worker: Option<u32>,
    thread: &'a Option<(usize, u32, u32)>,
    depth: u8,
    /// Five numbers each: the start less the previous one, the length, the label, the count, and
    /// the part of the length that is empty.
    blocks: Vec<u64>,
}

pub fn page(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let data = Data {
        summary: summary(report),
        tracks: report.timeline.tracks.iter().map(pack).collect(),
    };
    // Without `<`, no text can end the element or open a comment in it.
    let data = serde_json::to_string(&data)?.replace('<', "\\u003c");
    write!(out, "{PAGE}<style>\n{STYLE}</style>\n")?;
    writeln!(
        out,
        "<script id=\"data\" type=\"application/json\">{data}</script>"
    )?;
    writeln!(
        out,
        "<script>\n\"use strict\";\n{}</script>",
        SCRIPTS.concat()
    )
}

fn pack(track: &Track) -> PackedTrack<'_> {
    let mut previous_ns = 0;
    let blocks = track.blocks.iter().flat_map(|block| {
        let step_ns = block.at_ns - std::mem::replace(&mut previous_ns, block.at_ns);
        [
            step_ns,
            block.length_ns,
            block.label as u64,
            block.count,
            block.length_ns.saturating_sub(block.busy_ns),
        ]
    });
    PackedTrack {
        worker: track.worker,
        thread: &track.thread,
        depth: track.depth,
        blocks: blocks.collect(),
    }
}

fn summary(report: &Report) -> Value {
    let (quality, timeline) = (&report.quality, &report.timeline);
    let (workers, nodes) = (Labels::of_workers(report), Labels::of_nodes(report));
    let names = ShortNames::of(report);
    let name = |name: &str, state: &Option<String>| names.interval(name, state.as_deref());

    let notes = notes::damage(quality)
        .chain(notes::relevant(quality))
        .chain(findings::measurement(report))
        .chain(lack_of_lines(report).map(String::from));
    let gaps = quality.traces.iter().enumerate().flat_map(|(file, trace)| {
        let common = move |ns| quality.time_base.common(file, ns);
        trace
            .gaps
            .iter()
            .map(move |gap| [common(gap.from_ns), common(gap.until_ns)])
    });
    let alike = report.latency.chunk_by(|a, b| a.metric == b.metric);
    let histograms = alike
        .flat_map(|rows| rows.iter().take(MOST_HISTOGRAMS))
        .map(|row| {
            json!({"metric": labels::metric(row.metric), "name": name(&row.name, &row.state),
               "count": row.statistics.count, "p50": row.statistics.p50_ns,
               "p99": row.statistics.p99_ns, "bins": row.statistics.histogram})
        });
    let steals = report.steals.as_ref().map(|steals| {
        let cells = steals
            .matrix
            .iter()
            .map(|steal| (steal.thief, steal.victim, steal.count, None));
        heat_map(cells.collect(), &workers)
    });
    let time = report.utilisation.as_ref();
    let rows = time.iter().flat_map(|time| &time.workers).map(|worker| {
        let split = &worker.split;
        let share = |ns: Option<u128>| ns.map(|ns| split.share(ns));
        let unsplit_ns = split.idle_no_ready_ns.is_none().then_some(split.idle_ns);
        let parts = [
            Some(split.executing_ns),
            split.fetching_ns,
            split.overhead_ns,
            split.idle_with_ready_ns,
            split.idle_no_ready_ns,
            unsplit_ns,
            Some(split.unknown_ns).filter(|&ns| ns > 0),
        ];
        (worker.worker, parts.map(share))
    });
    let worker_names = report
        .workers
        .iter()
        .map(|worker| (worker.identity.id, workers.get(Some(worker.identity.id))));
    let graph = report.critical_path.as_ref();
    json!({
        "files": Vec::from_iter(quality.traces.iter().map(|trace| printable(&trace.path))),
        "events": notes::events(quality),
        "time_unit": quality.time_unit(),
        "notes": Vec::from_iter(notes.map(|note| printable(note.trim_start_matches("! ")).into_owned())),
        "findings": findings::statements(report),
        "absence": findings::absence(report),
        "tasks": report.tasks,
        "elapsed": time.map(|time| time.elapsed_ns),
        "share": time.map(|time| time.share),
        "imbalance": time.and_then(|time| time.imbalance),
        "span": graph.and_then(|graph| graph.span_ns),
        "isSpanDoubtful": graph.is_some_and(|graph| !graph.missing.is_empty()),
        "window": quality.filter.as_ref().map(|filter| [filter.from_ns, filter.until_ns]),
        "workers": Vec::from_iter(worker_names),
        "splits": Vec::from_iter(rows),
        "periods": report.over_time,
        "labels": Vec::from_iter(timeline.labels.iter().map(|(text, state)| (name(text, state), state.is_some()))),
        "arrows": Vec::from_iter(timeline.steals.iter().map(|arrow| (arrow.at_ns, arrow.victim, arrow.thief))),
        "stealCount": report.steals.as_ref().map(|steals| steals.total),
        "tooDeep": timeline.too_deep,
        "gaps": Vec::from_iter(gaps.take(MOST_CELLS)),
        "gapCount": quality.traces.iter().map(|trace| trace.gap_count).sum::<u64>(),
        "histograms": Vec::from_iter(histograms),
        "histogramCount": report.latency.len(),
        "steals": steals,
        "copies": report.copies.as_ref().map(|copies| traffic(copies, &nodes)),
        "messages": report.messages.as_ref().map(|messages| traffic(messages, &workers)),
    })
}

/// A row, a column, a count, and the bytes if they are known.
type Cell = (Option<u32>, Option<u32>, u64, Option<f64>);

fn traffic(traffic: &Traffic, labels: &Labels) -> Value {
    let cells = (traffic.matrix.iter()).map(|link| {
        (
            link.src,
            link.dst,
            link.volume.count,
            link.volume.bytes.exact().map(|bytes| bytes as f64),
        )
    });
    heat_map(cells.collect(), labels)
}

fn heat_map(mut cells: Vec<Cell>, labels: &Labels) -> Value {
    let omitted = cells.len().saturating_sub(MOST_CELLS);
    cells.sort_by_key(|cell| Reverse(cell.2));
    cells.truncate(MOST_CELLS);
    let mut ids: Vec<_> = cells.iter().flat_map(|cell| [cell.0, cell.1]).collect();
    ids.sort_unstable();
    ids.dedup();
    let members: Vec<_> = ids.into_iter().map(|id| (id, labels.get(id))).collect();
    json!({"members": members, "cells": cells, "omitted": omitted})
}
