//! The task graph, for Graphviz. Vertices have the names that StarPU's tool gives them.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use trace_analysis::model::Name;
use trace_analysis::model::locations::describe;
use trace_format::printable;

use super::item::{Item, ProcessId, Stage, Writer};
use super::stream::Stream;
use crate::files::Staging;

pub struct Dot(Stream);

impl Dot {
    pub fn create(path: &Path, staging: &Staging) -> io::Result<Self> {
        let mut out = staging.create(path)?;
        writeln!(out, "digraph tasks {{\n  rankdir=LR;")?;
        Ok(Self(out))
    }
}

enum Vertex {
    Task(ProcessId, u64),
    Tag(ProcessId, u64),
}

impl fmt::Display for Vertex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Task(0, id) => write!(f, "task_{id}"),
            Self::Tag(0, id) => write!(f, "tag_{id:x}"),
            Self::Task(process, id) => write!(f, "p{process}_task_{id}"),
            Self::Tag(process, id) => write!(f, "p{process}_tag_{id:x}"),
        }
    }
}

impl Writer for Dot {
    fn write(&mut self, _: u64, item: &Item<'_>, stage: &Stage) -> Result<()> {
        let out = &mut self.0;
        match *item {
            Item::Task { process, id, task } => {
                let vertex = Vertex::Task(process, id);
                let name = task.name.unwrap_or(Name::UNNAMED);
                let label = escaped(&stage.names[name]);
                let style = task.start_ns.map_or("dotted", |_| "solid");
                write!(
                    out,
                    "  {vertex} [label=\"{label}\", shape=box, style={style}"
                )?;
                if let Some(location) = stage.location(name) {
                    write!(out, ", xlabel=\"{}\"", escaped(&describe(location)))?;
                }
                writeln!(out, "];")?;
                for &before in &task.after {
                    writeln!(out, "  {} -> {vertex};", Vertex::Task(process, before))?;
                }
                if let Some(tag) = task.tag.map(|tag| Vertex::Tag(process, tag)) {
                    writeln!(out, "  {tag} -> {vertex} -> {tag} [style=dashed];")?;
                }
            }
            Item::TagDependency {
                process,
                before,
                after,
            } => {
                let [before, after] = [before, after].map(|tag| Vertex::Tag(process, tag));
                writeln!(out, "  {before} -> {after};")?;
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: &Stage) -> Result<()> {
        writeln!(self.0, "}}")?;
        Ok(self.0.flush()?)
    }
}

fn escaped(text: &str) -> Cow<'_, str> {
    match printable(text) {
        text if text.contains(['\\', '"', '&']) => {
            let text = text.replace('\\', r"\\").replace('"', "\\\"");
            text.replace('&', "&amp;").into()
        }
        text => text,
    }
}
