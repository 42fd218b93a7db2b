//! Reads the Projections logs of Charm++: an `.sts` file, and beside it a log for each PE.

mod join;
mod lines;
mod log;
mod record;
mod sts;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::ProgressBar;
use trace_analysis::model::limits::PROJECTIONS_WINDOW;
use trace_format::Definition;
use trace_format::definition::{Run, Worker, subject};

pub use log::begins_log;
pub use sts::begins_sts;

use super::error::ReadError;
use super::input::{Format, Input};
use super::intake::Intake;
use super::reorder::Reorder;
use join::Joiner;
use log::Log;
use sts::Sts;

/// The `.sts` file, if `path` is a folder with one.
pub fn run_in(path: &Path) -> Result<Option<PathBuf>, ReadError> {
    let paths = path.read_dir().into_iter().flatten().flatten();
    let mut runs = (paths.map(|entry| entry.path())).filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // The summary mode of Charm++ has an .sts file of its own, and no logs.
        name.trim_end_matches(".gz").ends_with(".sts") && !name.ends_with(".sum.sts")
    });
    match (runs.next(), runs.next()) {
        (Some(_), Some(_)) => Err(ReadError::refused(
            "the folder holds several Projections runs. Name the .sts file of one",
        )),
        (run, _) => Ok(run),
    }
}

pub fn read(path: &Path, input: Input, intake: &mut Intake<'_>) -> Result<()> {
    if input.format == Format::ProjectionsLog {
        let why = "it is the log of one PE. Name the .sts file beside it, or their folder";
        return Err(ReadError::refused(why).into());
    }
    let mut joiner = Joiner::new(Sts::read(input.bytes)?);
    intake.runtime = "charm";
    let mut logs = open_logs(path, &joiner.sts, intake)?;
    let (mut heads, mut records) = (BinaryHeap::new(), Vec::new());
    for (index, (_, log)) in logs.iter_mut().enumerate() {
        let first = log.next()?;
        heads.extend(first.map(|(time_ns, _)| Reverse((time_ns, index))));
        records.push(first.map(|(_, record)| record));
    }
    let start_ns = heads.peek().map_or(0, |head| head.0.0);
    let mut window = Reorder::new(PROJECTIONS_WINDOW);
    while let Some(Reverse((time_ns, index))) = heads.pop()
        && let Some(record) = records[index]
    {
        let (pe, log) = &mut logs[index];
        let decoded = joiner.foresee(*pe, record);
        window.push(time_ns, (*pe, decoded));
        if window.is_full() {
            window.pop(|time_ns, &(pe, decoded)| joiner.send(time_ns, pe, decoded, intake))?;
        }
        if let Some((time_ns, record)) = log.next()? {
            heads.push(Reverse((time_ns, index)));
            records[index] = Some(record);
        }
    }
    while !window.is_empty() {
        window.pop(|time_ns, &(pe, decoded)| joiner.send(time_ns, pe, decoded, intake))?;
    }

    for (_, log) in &logs {
        for damage in log.faults() {
            (intake.recording).note_damage(format_args!("{}: {damage}", log.name));
        }
    }
    define(
        &joiner.sts,
        start_ns,
        logs.iter().map(|&(pe, _)| pe),
        intake,
    );
    Ok(())
}

/// A missing log leaves the run incomplete. With none at all, there is nothing to read.
fn open_logs(
    path: &Path,
    sts: &Sts,
    intake: &mut Intake<'_>,
) -> Result<Vec<(u32, Log)>, ReadError> {
    let stem = match path.extension().is_some_and(|extension| extension == "gz") {
        true => path.with_extension(""),
        false => path.into(),
    };
    let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    let mut logs = Vec::new();
    for pe in 0..sts.pes {
        let paths = ["", ".gz"].map(|suffix| stem.with_extension(format!("{pe}.log{suffix}")));
        let Some(path) = paths.iter().find(|path| path.is_file()) else {
            let missing = format!("the log of PE {pe}, {}[.gz], is missing", name(&paths[0]));
            intake.recording.note_damage(missing);
            continue;
        };
        let name = name(path);
        match Input::open(path, &ProgressBar::hidden()) {
            Ok(input) if input.format == Format::ProjectionsLog => {
                logs.push((pe, Log::new(name, sts.layout, input.bytes)));
            }
            Err(cause) if cause.kind() != ErrorKind::InvalidData => {
                return Err(ReadError::refused(format!("{name}: {cause}")));
            }
            _ => intake.recording.note_damage(format_args!(
                "{name} is empty, damaged or no text log (those of +binary-trace are not read)"
            )),
        }
    }
    match intake.recording.damage.first() {
        Some(first) if logs.is_empty() => Err(ReadError::refused(format!(
            "it has no log that can be read: {first}. Keep the logs beside the .sts file"
        ))),
        _ => Ok(logs),
    }
}

fn define(sts: &Sts, start_ns: u64, pes: impl Iterator<Item = u32>, intake: &mut Intake<'_>) {
    let recording = &mut *intake.recording;
    if !sts.is_whole {
        recording.note_damage("the .sts file is cut short, and some names may be missing");
    }
    sts.names.add_excess_to(&mut recording.excess);
    recording.define(Definition::Run(Run {
        recorder: format!("Projections {}", sts.version),
        host: sts.host.clone(),
        start_ns,
        ..Run::default()
    }));
    for id in pes {
        recording.define(Definition::Worker(Worker {
            runtime: intake.runtime.into(),
            id,
            name: format!("PE {id}"),
            kind: Some("PE".into()),
            tid: Some(id + 1),
            ..Worker::default()
        }));
    }
    use subject::*;
    intake.cover(&[TASKS, EXECUTION, QUEUE_WAIT, MESSAGES], None);
    let reason = "Projections logs do not record this";
    intake.cover(&[STEALS, COPIES, DEPENDENCIES], Some(reason));
}
