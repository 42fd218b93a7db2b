//! What every command tells its user beside its result: progress, notes and refusals.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use trace_analysis::analyses::provenance::Quality;
use trace_analysis::model::Recording;
use trace_analysis::pairing::Filter;
use trace_analysis::text::notes;
use trace_analysis::text::units::{TIME_UNIT, some_of};
use trace_format::printable;

use crate::files::Staging;
use crate::ingest;

pub const CANNOT_WRITE: &str = "cannot write to standard output";
pub const MIXED_UNITS: &str =
    "a coreprof file counts ticks, and another trace nanoseconds. Give its rate with --clock-rate";

/// Less than this is read before a progress bar could be of use.
const LONG_READ_BYTES: u64 = 4 << 20;

/// Says how far the files can be trusted, for the commands that make no report.
pub fn quality_of(recordings: Vec<Recording>, filter: &Filter) -> Result<Quality> {
    let mut quality = Quality::default();
    for mut recording in recordings {
        recording.narrow(|pid| filter.has_process(pid));
        quality.add(&recording);
    }
    quality.finish(filter);
    adopt_time_unit(&quality)?;
    Ok(quality)
}

pub fn adopt_time_unit(quality: &Quality) -> Result<()> {
    TIME_UNIT.set(quality.time_unit().context(MIXED_UNITS)?);
    Ok(())
}

/// The output of `html` or `stats`. It is claimed before the work, so that a wrong name costs nothing.
pub struct OutputFile<'a>(&'a Path, Staging);

impl<'a> OutputFile<'a> {
    pub fn claim(files: &[PathBuf], path: &'a Path) -> Result<Self> {
        refuse_to_overwrite(files, path)?;
        let staging =
            Staging::for_file(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self(path, staging))
    }

    pub fn write(self, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        let Self(path, staging) = self;
        (staging
            .create(path)
            .and_then(|mut file| fill(&mut file).and_then(|()| file.flush())))
        .and_then(|()| staging.commit())
        .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Leaves out each file that repeats an earlier one, as overlapping globs do, and says so.
pub fn once_each(files: &[PathBuf]) -> Vec<PathBuf> {
    let (distinct, repeats) = ingest::distinct(files);
    let repeats = repeats
        .iter()
        .map(|(path, first)| format!("{} (as {})", path.display(), first.display()));
    if repeats.len() > 0 {
        tell(&format!(
            "Named before, and counted once: {}",
            some_of(repeats, 4)
        ));
    }
    distinct
}

pub fn refuse_to_overwrite(files: &[PathBuf], output: &Path) -> Result<()> {
    let target = output.canonicalize().ok();
    ensure!(
        target.is_none() || files.iter().all(|file| file.canonicalize().ok() != target),
        "{} is one of the traces. Give -o another name",
        output.display()
    );
    Ok(())
}

/// It is drawn on standard error if that is a terminal, without colour, and cleared when it is dropped.
pub fn progress(files: &[PathBuf]) -> ProgressBar {
    let bytes = files
        .iter()
        .filter_map(|file| Some(file.metadata().ok()?.len()))
        .sum();
    if bytes < LONG_READ_BYTES {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("Reading {wide_bar} {percent}%, {eta} left");
    ProgressBar::new(bytes)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

/// Puts the notes on standard error, for output that has no room for them.
pub fn tell_notes(quality: &Quality) {
    tell(&notes::events(quality));
    notes::all(quality).iter().for_each(|note| tell(note));
}

pub fn check_complete(quality: &Quality, is_strict: bool) -> Result<()> {
    for damage in notes::damage(quality) {
        tell(&format!("warning: {damage}"));
    }
    ensure!(
        quality.complete || !is_strict,
        "a trace is incomplete, and --strict was given"
    );
    Ok(())
}

pub fn tell(line: &str) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}
