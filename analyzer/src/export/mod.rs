//! Writes traces in the formats of other tools.
//!
//! A first reading gathers definitions, which may come last. In the second, `pairing` turns events
//! into the items of `item`, and one writer for each format streams those out.

mod coreprof;
mod dot;
mod item;
mod open_task;
mod output;
mod pairing;
mod paje;
mod parquet;
mod perfetto;
mod places;
mod projections;
mod rec;

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use trace_format::Kind;

use crate::ingest::{self, Reading, Survey};
use crate::model::{Filter, Names, Recording, Threads};
use item::{Cargo, Stage, Writer};
use output::Output;
use pairing::Pairing;
use places::Places;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Target {
    /// A protobuf trace for Perfetto's UI
    Perfetto,
    /// A Paje trace, for ViTE and pj_dump
    Paje,
    /// A folder with an .sts file and logs, for Charm++'s Projections
    Projections,
    /// A coreprof.dat file
    Coreprof,
    /// A folder of Parquet tables, split by process
    Parquet,
    /// The task graph, for Graphviz
    Dot,
    /// StarPU's tasks.rec
    Rec,
}

impl Target {
    fn create(self, path: &Path) -> Result<Box<dyn Writer>> {
        Ok(match self {
            Self::Perfetto => Box::new(perfetto::Perfetto::create(path)?),
            Self::Paje => Box::new(paje::Paje::create(path)?),
            Self::Projections => Box::new(projections::Projections::create(path)?),
            Self::Coreprof => Box::new(coreprof::Coreprof::create(path)?),
            Self::Parquet => Box::new(parquet::Parquet::create(path)?),
            Self::Dot => Box::new(dot::Dot::create(path)?),
            Self::Rec => Box::new(rec::Rec::create(path)?),
        })
    }
}

/// Nothing is created unless every trace can be read.
pub fn export(
    paths: &[PathBuf],
    filter: &Filter,
    reading: &Reading,
    target: Target,
    output: &Path,
) -> Result<Vec<Recording>> {
    let mut recordings = Vec::new();
    let mut seen = vec![(Threads::default(), Vec::new()); paths.len()];
    let watch = |file: usize, event: &trace_format::Event<'_>| {
        let (threads, timed) = &mut seen[file];
        let cargo = match event.kind {
            Kind::TaskStart {
                worker: Some(id), ..
            } => return threads.assign(event.source, id),
            Kind::CopyEnd { .. } => Cargo::Copy,
            Kind::MessageReceive { .. } => Cargo::Message,
            _ => return,
        };
        if !timed.contains(&cargo) {
            timed.push(cargo);
        }
    };
    let survey = Survey::watching(paths, filter, reading, watch, |it| recordings.push(it))?;

    let cannot_write = || format!("cannot write {}", output.display());
    let stage = Stage {
        processes: Vec::new(),
        lanes: Vec::new(),
        names: Names::new(filter),
    };
    let mut out = Output::new(target.create(output).with_context(cannot_write)?, stage);
    for (file, (threads, timed)) in seen.into_iter().enumerate() {
        let places = Places::new(&recordings[file], threads, filter, &mut out.stage);
        let mut pairing = Pairing::new(&mut out, places, &survey.scopes[file], &timed);
        let mut recording = ingest::read(&paths[file], reading, |event, losses| {
            let at_ns = survey.time_base.common(file, event.time_ns);
            pairing.add(at_ns, event, losses).with_context(cannot_write)
        })?;
        (pairing.finish(&mut recording.excess)).with_context(cannot_write)?;
        recordings[file] = recording;
    }
    if let Some(last) = recordings.last_mut() {
        last.excess.add(out.stage.names.excess());
    }
    out.writer.finish(&out.stage).with_context(cannot_write)?;
    Ok(recordings)
}

type Stream = BufWriter<File>;

fn create(path: &Path) -> io::Result<Stream> {
    File::create(path).map(|file| BufWriter::with_capacity(64 << 10, file))
}

/// Milliseconds with all their nanoseconds, as StarPU's tools write times.
fn write_ms(out: &mut impl io::Write, ns: u64) -> io::Result<()> {
    let mut digits = itoa::Buffer::new();
    out.write_all(digits.format(ns / 1_000_000).as_bytes())?;
    out.write_all(b".")?;
    out.write_all(&digits.format(1_000_000 + ns % 1_000_000).as_bytes()[1..])
}
