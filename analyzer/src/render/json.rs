//! The report, or a part of it, as one JSON object.

use std::io::{self, Write};

use serde::Serialize;

use super::Topic;
use crate::analysis::report::{Latency, Node, Quality, Report, Steals, Traffic, Worker};

/// Rises only if a key changes its meaning.
const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Document<T> {
    schema: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize)]
struct Excerpt<'a> {
    #[serde(flatten)]
    quality: &'a Quality,
    #[serde(flatten)]
    part: Part<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Part<'a> {
    Latency {
        latency: &'a [Latency],
    },
    Steals {
        workers: &'a [Worker],
        steals: &'a Option<Steals>,
    },
    Copies {
        nodes: &'a [Node],
        copies: &'a Option<Traffic>,
    },
}

pub fn report(report: &Report, out: &mut impl Write) -> io::Result<()> {
    write(report, out)
}

pub fn topic(report: &Report, topic: Topic, out: &mut impl Write) -> io::Result<()> {
    let Report {
        quality,
        latency,
        workers,
        steals,
        nodes,
        copies,
        ..
    } = report;
    let part = match topic {
        Topic::Latency => Part::Latency { latency },
        Topic::Steals => Part::Steals { workers, steals },
        Topic::Copies => Part::Copies { nodes, copies },
    };
    write(Excerpt { quality, part }, out)
}

fn write(content: impl Serialize, out: &mut impl Write) -> io::Result<()> {
    let schema = SCHEMA;
    serde_json::to_writer_pretty(&mut *out, &Document { schema, content })?;
    writeln!(out)
}
