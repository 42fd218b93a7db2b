//! Streams a trace of any format as definitions and time-ordered events of one vocabulary.

pub mod coreprof;
mod error;
mod fxt;
mod input;
mod own;
mod projections;
mod reorder;
mod sink;
mod summary;
mod survey;

use std::path::Path;

use anyhow::Result;
use indicatif::ProgressBar;
use trace_format::Event;
use trace_format::definition::End;

pub use summary::Summary;
pub use survey::Survey;

use crate::model::{Losses, Recording};
use error::ReadError;
use input::{Format, Input};
use sink::Sink;

/// How files are read.
pub struct Reading {
    pub progress: ProgressBar,
    pub coreprof: coreprof::Hints,
}

/// Shows `visit` each event in order, with the losses so far, and returns all else in the file.
pub fn read(
    path: &Path,
    reading: &Reading,
    visit: impl FnMut(&Event<'_>, &Losses) -> Result<()>,
) -> Result<Recording> {
    with_input(path, reading, |path, input| {
        read_input(path, input, reading, visit)
    })
}

/// Opens a file, or the Projections run in a folder, and names it in any error of reading.
fn with_input<T>(
    path: &Path,
    reading: &Reading,
    then: impl FnOnce(&Path, Input) -> Result<T>,
) -> Result<T> {
    let open = || {
        let path = projections::run_in(path)?.unwrap_or_else(|| path.into());
        let input = Input::open(&path, &reading.progress).map_err(ReadError::from)?;
        then(&path, input)
    };
    open().map_err(|error| match error.downcast::<ReadError>() {
        Ok(cause) => cause.in_file(path),
        Err(other) => other,
    })
}

fn read_input(
    path: &Path,
    input: Input,
    reading: &Reading,
    mut visit: impl FnMut(&Event<'_>, &Losses) -> Result<()>,
) -> Result<Recording> {
    let mut recording = Recording::new(path);
    if input.format == Format::Own {
        own::read(input.bytes, &mut recording, visit)?;
        return Ok(recording);
    }
    let sink = &mut Sink::new(&mut recording, &mut visit);
    match input.format {
        Format::Fxt => fxt::read(input.bytes, sink)?,
        Format::Coreprof => coreprof::read(path, input, reading.coreprof, sink)?,
        _ => projections::read(path, input, sink)?,
    }
    let time_ns = recording.end_ns();
    recording.end = (recording.damage_count == 0).then(|| End {
        time_ns,
        reason: "imported".into(),
    });
    Ok(recording)
}
