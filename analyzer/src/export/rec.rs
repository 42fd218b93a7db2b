//! StarPU's `tasks.rec`: a record for each task, without the fields that were not observed.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use trace_format::printable;

use super::item::{Item, Stage, Writer};
use super::stream::{Stream, write_ms};
use crate::files::Staging;

pub struct Rec(Stream);

impl Rec {
    pub fn create(path: &Path, staging: &Staging) -> io::Result<Self> {
        staging.create(path).map(Self)
    }

    fn field(&mut self, key: &str, value: Option<impl std::fmt::Display>) -> io::Result<()> {
        value.map_or(Ok(()), |value| writeln!(self.0, "{key}: {value}"))
    }
}

impl Writer for Rec {
    fn write(&mut self, _: u64, item: &Item<'_>, stage: &Stage) -> Result<()> {
        let Item::Task { process, id, task } = *item else {
            return Ok(());
        };
        let name = printable(task.name.map_or("unknown", |name| &stage.names[name]));
        // A backslash at its end would join a line to the next.
        let guard = if name.ends_with('\\') { " " } else { "" };
        writeln!(self.0, "Name: {name}{guard}\nJobId: {id}")?;
        self.field("Priority", task.priority)?;
        if !task.after.is_empty() {
            write!(self.0, "DependsOn:")?;
            (task.after.iter()).try_for_each(|before| write!(self.0, " {before}"))?;
            writeln!(self.0)?;
        }
        if let Some(tag) = task.tag {
            writeln!(self.0, "Tag: {tag:x}")?;
        }
        self.field("WorkerId", task.worker)?;
        self.field("MemoryNode", task.node)?;
        for (key, time_ns) in [
            ("SubmitTime", task.submit_ns),
            ("ReadyTime", task.ready_ns),
            ("StartTime", task.start_ns),
            ("EndTime", task.end_ns),
        ] {
            if let Some(time_ns) = time_ns {
                write!(self.0, "{key}: ")?;
                write_ms(&mut self.0, time_ns)?;
                writeln!(self.0)?;
            }
        }
        let owner = &stage.processes[process];
        self.field("Host", owner.host.as_deref().map(printable))?;
        self.field("Pid", Some(owner.pid).filter(|&pid| pid != 0))?;
        Ok(writeln!(self.0)?)
    }

    fn finish(mut self: Box<Self>, _: &Stage) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
