//! Parquet: a folder for each table, and in it a file for each process.

mod table;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::item::{Cargo, Item, Place, ProcessId, Stage, Writer};
use crate::model::Name;
use table::{Schema, Table};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Tasks,
    Spans,
    Steals,
    Copies,
    Messages,
}

impl Subject {
    const ALL: [Self; 5] = [
        Self::Tasks,
        Self::Spans,
        Self::Steals,
        Self::Copies,
        Self::Messages,
    ];

    fn schema(self) -> Schema {
        const TRANSFER: &[&str] = &["id", "src", "dst", "bytes", "start_ns", "end_ns"];
        let (name, texts, numbers): (_, &[_], &[_]) = match self {
            Self::Tasks => (
                "tasks",
                &["name"],
                &[
                    "task",
                    "worker",
                    "node",
                    "priority",
                    "submit_ns",
                    "ready_ns",
                    "start_ns",
                    "end_ns",
                    "execution_ns",
                ],
            ),
            Self::Spans => (
                "spans",
                &["name", "state"],
                &["span", "worker", "tid", "start_ns", "end_ns"],
            ),
            Self::Steals => ("steals", &[], &["task", "thief", "victim", "time_ns"]),
            Self::Copies => ("copies", &[], TRANSFER),
            Self::Messages => ("messages", &[], TRANSFER),
        };
        Schema {
            name,
            texts,
            numbers,
        }
    }
}

pub struct Parquet {
    folder: PathBuf,
    /// For each process so far.
    file_names: Vec<String>,
    taken: BTreeSet<String>,
    closed_processes: usize,
    open: BTreeMap<(ProcessId, Subject), Table>,
}

impl Parquet {
    pub fn create(folder: &Path) -> Result<Self> {
        for subject in Subject::ALL {
            fs::create_dir_all(folder.join(subject.schema().name))?;
        }
        Ok(Self {
            folder: folder.into(),
            file_names: Vec::new(),
            taken: BTreeSet::new(),
            closed_processes: 0,
            open: BTreeMap::new(),
        })
    }

    /// Files are named for their processes, so that ranks can be exported apart into one folder.
    fn name_files(&mut self, stage: &Stage) {
        for (process, owner) in stage
            .processes
            .iter()
            .enumerate()
            .skip(self.file_names.len())
        {
            let host = owner.host.as_deref().unwrap_or("unknown");
            let plain = |text: &str| {
                let safe = |it: char| if it.is_ascii_alphanumeric() { it } else { '-' };
                String::from_iter(text.chars().take(80).map(safe))
            };
            let mut name = format!("{}_{}_{}", plain(host), owner.pid, plain(&owner.runtime));
            if !self.taken.insert(name.clone()) {
                name += &format!("_{process}");
            }
            self.file_names.push(name + ".parquet");
        }
    }

    fn table(&mut self, process: ProcessId, subject: Subject, stage: &Stage) -> Result<&mut Table> {
        self.name_files(stage);
        Ok(match self.open.entry((process, subject)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let schema = subject.schema();
                let path = self
                    .folder
                    .join(schema.name)
                    .join(&self.file_names[process]);
                entry.insert(Table::create(
                    &path,
                    &schema,
                    stage.processes[process].clone(),
                )?)
            }
        })
    }
}

/// Spark has no unsigned integers, so an id of 64 bits keeps its bits and may be negative.
fn signed(value: impl Into<Option<u64>>) -> Option<i64> {
    value.into().map(|it| it as i64)
}

impl Writer for Parquet {
    fn write(&mut self, _: u64, item: &Item<'_>, stage: &Stage) -> Result<()> {
        let mut add = |process, subject, texts: &[Option<Name>], numbers: &[Option<i64>]| {
            self.table(process, subject, stage)?
                .add(texts, numbers, stage)
        };
        let small = |id: Option<u32>| id.map(i64::from);
        match *item {
            Item::Task(it) if it.start_ns.is_some() => add(
                it.process,
                Subject::Tasks,
                &[it.name],
                &[
                    signed(it.id),
                    small(it.worker),
                    small(it.node),
                    it.priority,
                    signed(it.submit_ns),
                    signed(it.ready_ns),
                    signed(it.start_ns),
                    signed(it.end_ns),
                    signed(it.execution_ns),
                ],
            ),
            Item::Span {
                slice,
                start_ns,
                end_ns,
            } => {
                let lane = &stage.lanes[slice.lane];
                let tid = match lane.place {
                    Place::Thread(tid) => Some(tid),
                    _ => None,
                };
                let numbers = [
                    signed(slice.id),
                    small(lane.worker()),
                    small(tid),
                    signed(start_ns),
                    signed(end_ns),
                ];
                add(
                    lane.process,
                    Subject::Spans,
                    &[Some(slice.name), slice.state],
                    &numbers,
                )
            }
            Item::Arrive(it) => {
                let (id, [from, to], start) =
                    (signed(it.id), it.ends.map(small), signed(it.start_ns));
                let numbers = [id, from, to, signed(it.bytes), start, signed(it.end_ns)];
                match it.cargo {
                    Cargo::Steal => add(it.process, Subject::Steals, &[], &[id, to, from, start]),
                    Cargo::Copy => add(it.process, Subject::Copies, &[], &numbers),
                    Cargo::Message => add(it.process, Subject::Messages, &[], &numbers),
                    Cargo::Dependency => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// Every process gets every table, so that no query fails for want of a file.
    fn end_file(&mut self, stage: &Stage) -> Result<()> {
        for process in self.closed_processes..stage.processes.len() {
            for subject in Subject::ALL {
                self.table(process, subject, stage)?;
                (self.open.remove(&(process, subject))).map_or(Ok(()), |it| it.close(stage))?;
            }
        }
        self.closed_processes = stage.processes.len();
        Ok(())
    }

    fn finish(mut self: Box<Self>, stage: &Stage) -> Result<()> {
        self.end_file(stage)
    }
}
