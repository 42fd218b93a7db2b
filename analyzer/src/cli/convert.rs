//! The commands that give other tools' text and files: `stats` and `export`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use trace_format::definition::subject;

use super::args::{ExportArgs, StatsArgs};
use super::{
    CANNOT_WRITE, check_complete, progress, quality_of, refuse_to_overwrite, tell, tell_notes,
};
use crate::export;
use crate::ingest::Summary;
use crate::model::Filter;
use crate::render::units::counted;
use crate::render::{notes, stats};

/// Has the exit status of `starpu_fxt_stats`.
#[derive(Debug, thiserror::Error)]
#[error("no input file. Name one, as in `analyzer stats -i FILE`")]
pub struct NoInput;

pub fn stats(args: &StatsArgs, out: &mut impl Write) -> Result<()> {
    let files = args.input.as_slice();
    let path = files.first().ok_or(NoInput)?;
    if let Some(output) = &args.output {
        refuse_to_overwrite(files, output)?;
    }
    let (summary, recording) = Summary::of(path, &args.hints.reading(progress(files)))?;
    let mut quality = quality_of(vec![recording], &Filter::default())?;
    let observed = |subject, count| quality.observers.contains_key(subject).then_some(count);
    let counts = [
        observed(subject::TASKS, summary.tasks),
        observed(subject::STEALS, summary.steals),
    ];
    match &args.output {
        Some(output) => File::create(output)
            .and_then(|mut file| stats::write(&summary, counts, &mut file))
            .with_context(|| format!("cannot write {}", output.display()))?,
        None => (stats::write(&summary, counts, out).and_then(|()| out.flush()))
            .context(CANNOT_WRITE)?,
    }

    let shown = [subject::TASKS, subject::STEALS, subject::COPIES];
    (quality.not_observable).retain(|it| shown.contains(&&*it.subject));
    notes::all(&quality).iter().for_each(|note| tell(note));
    if let count @ 1.. = summary.vague_copies {
        tell(&format!(
            "Left out for want of a node or a size: {}",
            counted(count, "copy record")
        ));
    }
    check_complete(&quality, args.strict)
}

pub fn export(args: &ExportArgs) -> Result<()> {
    let (files, selection) = (&args.input.files, &args.input.selection);
    let filter = selection.filter()?;
    refuse_to_overwrite(files, &args.output)?;
    // Logs that are still to be read could have the names of those that are written.
    let folder = |path: &Path| match path.is_dir() {
        true => path.canonicalize().ok(),
        false => Some(path.canonicalize().ok()?.parent()?.into()),
    };
    let is_run = |it: &&PathBuf| it.is_dir() || it.extension().is_some_and(|it| it == "sts");
    ensure!(
        args.to != export::Target::Projections
            || !args.output.exists()
            || (files.iter().filter(is_run)).all(|it| folder(it) != folder(&args.output)),
        "{} is among the logs to be read. Give -o another folder",
        args.output.display()
    );
    let reading = selection.hints.reading(progress(files));
    let recordings = export::export(files, &filter, &reading, args.to, &args.output)?;
    drop(reading);
    let quality = quality_of(recordings, &filter)?;
    tell(&format!("Wrote {}", args.output.display()));
    tell_notes(&quality);
    check_complete(&quality, selection.strict)
}
