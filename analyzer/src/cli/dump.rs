//! Prints the events of several files in the order of their times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use anyhow::{Context, Result};

use super::CANNOT_WRITE;
use crate::ingest::{self, Reading, Survey};
use crate::model::{Filter, Recording, Scope};
use crate::render::dump::Dump;

/// How many lines a file's reader may be ahead.
const READ_AHEAD: usize = 1024;

pub fn run(
    paths: &[PathBuf],
    filter: &Filter,
    as_json: bool,
    reading: &Reading,
    out: &mut impl Write,
) -> Result<Vec<Recording>> {
    let (scopes, origins_ns) = if paths.len() == 1 && !filter.is_active() {
        (vec![Scope::default()], vec![0])
    } else {
        let survey = Survey::of(paths, filter, reading)?;
        (survey.scopes, survey.time_base.origins_ns)
    };
    let mut dumps =
        (paths.iter().zip(scopes).zip(&origins_ns)).map(|((path, scope), origin_ns)| {
            (
                path,
                Dump::new(path, as_json, scope, origins_ns[0] - origin_ns),
            )
        });
    if paths.len() == 1
        && let Some((path, mut dump)) = dumps.next()
    {
        let recording = ingest::read(path, reading, |event, _| {
            dump.event(event, out).context(CANNOT_WRITE)
        });
        return Ok(vec![recording?]);
    }
    // Reading pushes events, so each file needs a thread for its lines to be pulled.
    thread::scope(|threads| {
        let (mut readers, mut receivers) = (Vec::new(), Vec::new());
        for (path, mut dump) in dumps {
            let (sender, receiver) = sync_channel(READ_AHEAD);
            let read = move || {
                ingest::read(path, reading, |event, _| {
                    let mut line = Vec::new();
                    dump.event(event, &mut line)?;
                    anyhow::Ok(sender.send((dump.shifted(event.time_ns), line))?)
                })
            };
            let reader = thread::Builder::new().spawn_scoped(threads, read);
            readers.push(reader.context("cannot read so many files at once: name fewer")?);
            receivers.push(receiver);
        }
        merge(receivers, out).context(CANNOT_WRITE)?;
        let finished = readers.into_iter().map(|reader| reader.join());
        finished
            .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn merge(files: Vec<Receiver<(i128, Vec<u8>)>>, out: &mut impl Write) -> std::io::Result<()> {
    let next = |file: usize| {
        let (time_ns, line) = files[file].recv().ok()?;
        Some(Reverse((time_ns, file, line)))
    };
    let mut heads: BinaryHeap<_> = (0..files.len()).filter_map(next).collect();
    while let Some(Reverse((_, file, line))) = heads.pop() {
        out.write_all(&line)?;
        heads.extend(next(file));
    }
    Ok(())
}
