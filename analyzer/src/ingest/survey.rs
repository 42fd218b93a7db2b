//! A first reading of the files, for what must be known before their events can be selected.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use trace_format::{Definition, Event, Kind};

use super::{ReadError, Reading, read};
use crate::model::{Filter, Recording, Scope, Threads, TimeBase};

pub struct Survey {
    pub time_base: TimeBase,
    /// One for each file.
    pub scopes: Vec<Scope>,
}

impl Survey {
    /// Refuses a filter that names a process, or only workers, that no file has.
    pub fn of(paths: &[PathBuf], filter: &Filter, reading: &Reading) -> Result<Self> {
        Self::watching(paths, filter, reading, |_, _| {}, drop)
    }

    /// Also shows each file's events, with the file's position, and then its recording.
    pub fn watching(
        paths: &[PathBuf],
        filter: &Filter,
        reading: &Reading,
        mut on_event: impl FnMut(usize, &Event<'_>),
        mut on_end: impl FnMut(Recording),
    ) -> Result<Self> {
        let progress = &reading.progress;
        progress.inc_length(progress.length().unwrap_or(0));
        let (mut clocks, mut all_threads) = (Vec::new(), Vec::new());
        let (mut pids, mut has_worker) = (BTreeSet::new(), filter.workers.is_empty());
        for (file, path) in paths.iter().enumerate() {
            if path
                .metadata()
                .is_ok_and(|it| !it.is_file() && !it.is_dir())
            {
                return Err(ReadError::not_repeatable().in_file(path));
            }
            let mut threads = Threads::default();
            let recording = read(path, reading, |event, _| {
                on_event(file, event);
                pids.insert(event.source.pid);
                if let Kind::TaskStart {
                    worker: Some(id), ..
                } = event.kind
                    && !filter.workers.is_empty()
                {
                    has_worker |= filter.has_worker(Some(id));
                    threads.assign(event.source, id);
                }
                Ok(())
            })?;
            for definition in recording.definitions() {
                match definition {
                    Definition::Process(it) => _ = pids.insert(it.pid),
                    Definition::Worker(it) => has_worker |= filter.has_worker(Some(it.id)),
                    _ => {}
                }
            }
            threads.complete(&recording);
            all_threads.push(threads);
            clocks.push(recording.clock());
            on_end(recording);
        }
        if let Some(pid) = filter.pids.iter().find(|pid| !pids.contains(pid)) {
            bail!("no trace has a process {pid}. `analyzer report` lists the processes");
        }
        ensure!(
            has_worker,
            "no trace has such a worker. `analyzer workers` lists them"
        );

        let time_base = TimeBase::of(&clocks);
        let scopes = (all_threads.into_iter().enumerate())
            .map(|(file, threads)| Scope::new(filter, &time_base, file, threads))
            .collect();
        Ok(Self { time_base, scopes })
    }
}
