//! The command line: which analysis runs, where its output goes, and the exit status.

mod args;
mod convert;
mod dump;
mod manual;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{CommandFactory, Parser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use trace_format::printable;

use crate::analysis::diff::Diff;
use crate::analysis::report::{Quality, Report};
use crate::analysis::{self, Options, TreeShape};
use crate::model::limits::{BRIEF_GRAPH, GRAPH};
use crate::model::{Filter, Recording};
use crate::render::units::{TIME_UNIT, counted, percent};
use crate::render::{Topic, csv, html, json, notes, text};
use args::*;
pub use manual::Manual;

/// Reports what a task runtime did, from the traces that `tracer` recorded.
#[derive(Parser)]
#[command(name = "analyzer", version)]
#[command(after_help = "Start with `analyzer report`, which reads ./tracer.trace.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

const CANNOT_WRITE: &str = "cannot write to standard output";
const MIXED_UNITS: &str =
    "a coreprof file counts ticks, and another trace nanoseconds. Give its rate with --clock-rate";

/// Less than this is read before a progress bar could be of use.
const LONG_READ_BYTES: u64 = 4 << 20;

/// Has an exit status of its own, so that a script can tell a slower run from a broken one.
#[derive(Debug, thiserror::Error)]
#[error("{} regressed by more than {}", counted(*.0, "measure"), percent(*.1))]
struct Regression(u64, f64);

impl Cli {
    pub fn run(self) -> ExitCode {
        let error = match dispatch(&self.command, &mut BufWriter::new(io::stdout().lock())) {
            Err(error) if !is_closed_pipe(&error) => error,
            _ => return ExitCode::SUCCESS,
        };
        if let Some(usage) = error.downcast_ref::<clap::Error>() {
            usage.exit();
        }
        tell(&format!("error: {error:#}"));
        ExitCode::from(match error {
            _ if error.is::<Regression>() => 3,
            _ if error.is::<convert::NoInput>() => 77,
            _ => 1,
        })
    }
}

fn dispatch(command: &Command, out: &mut impl Write) -> Result<()> {
    let mut options = Options::default();
    let (topic, args) = match command {
        Command::Report(args) => return report(args, out),
        Command::Diff(args) => return diff(args, out),
        Command::Html { input, output } => return page(input, output),
        Command::Dump(args) => return dump(args, out),
        Command::Export(args) => return convert::export(args),
        Command::Stats(args) => return convert::stats(args, out),
        Command::Manual(it) => return it.write(Cli::command(), out),
        Command::Steals(args) => (Topic::Steals, args),
        Command::Copies(args) => (Topic::Copies, args),
        Command::Workers(args) => {
            options.over_time = true;
            (Topic::Workers, args)
        }
        Command::CriticalPath(args) => {
            options.graph = Some(GRAPH);
            (Topic::CriticalPath, args)
        }
        Command::Latency { table, by } => {
            options.group_by = *by;
            (Topic::Latency, table)
        }
        Command::Tree { table, per_thread } => {
            options.tree = Some(if *per_thread {
                TreeShape::ByThread
            } else {
                TreeShape::Merged
            });
            (Topic::Tree, table)
        }
    };
    table(topic, args, options, out)
}

fn analyze(files: &[PathBuf], selection: &Selection, options: Options) -> Result<Report> {
    let filter = selection.filter()?;
    let reading = selection.hints.reading(progress(files));
    let report = analysis::analyze(files, Options { filter, ..options }, &reading)?;
    adopt_time_unit(&report.quality)?;
    Ok(report)
}

/// For the commands that analyze nothing.
fn quality_of(recordings: Vec<Recording>, filter: &Filter) -> Result<Quality> {
    let mut quality = Quality::default();
    for mut recording in recordings {
        recording.narrow(filter);
        quality.add(&recording);
    }
    quality.finish(filter);
    adopt_time_unit(&quality)?;
    Ok(quality)
}

fn adopt_time_unit(quality: &Quality) -> Result<()> {
    TIME_UNIT.set(quality.time_unit().context(MIXED_UNITS)?);
    Ok(())
}

fn refuse_to_overwrite(files: &[PathBuf], output: &Path) -> Result<()> {
    let target = output.canonicalize().ok();
    ensure!(
        target.is_none() || files.iter().all(|it| it.canonicalize().ok() != target),
        "{} is one of the traces. Give -o another name",
        output.display()
    );
    Ok(())
}

/// Drawn on standard error if that is a terminal, without colour, and cleared when it is dropped.
fn progress(files: &[PathBuf]) -> ProgressBar {
    let bytes = files
        .iter()
        .filter_map(|it| Some(it.metadata().ok()?.len()))
        .sum();
    if bytes < LONG_READ_BYTES {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("Reading {wide_bar} {percent}%, {eta} left");
    ProgressBar::new(bytes)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}

fn report(args: &DocumentArgs, out: &mut impl Write) -> Result<()> {
    let options = Options {
        graph: Some(BRIEF_GRAPH),
        ..Options::default()
    };
    let report = analyze(&args.input.files, &args.input.selection, options)?;
    match args.format {
        DocumentFormat::Text => text::report(&report, out),
        DocumentFormat::Json => json::report(&report, out),
    }
    .and_then(|()| out.flush())
    .context(CANNOT_WRITE)?;
    check_complete(&report.quality, args.input.selection.strict)
}

fn table(topic: Topic, args: &TableArgs, options: Options, out: &mut impl Write) -> Result<()> {
    let report = analyze(&args.input.files, &args.input.selection, options)?;
    match args.format {
        TableFormat::Text => text::topic(&report, topic, out),
        TableFormat::Json => json::topic(&report, topic, out),
        TableFormat::Csv => csv::topic(&report, topic, out),
    }
    .and_then(|()| out.flush())
    .context(CANNOT_WRITE)?;
    if args.format == TableFormat::Csv {
        tell_notes(&report.quality);
        for reason in report.critical_path.iter().flat_map(|it| &it.missing) {
            tell(&format!("Missing from the critical path: {reason}"));
        }
    }
    check_complete(&report.quality, args.input.selection.strict)
}

fn diff(args: &DiffArgs, out: &mut impl Write) -> Result<()> {
    let read = |path| {
        analyze(
            std::slice::from_ref(path),
            &args.selection,
            Options::default(),
        )
    };
    let (before, after) = (read(&args.before)?, read(&args.after)?);
    ensure!(
        before.quality.time_unit() == after.quality.time_unit(),
        MIXED_UNITS
    );
    let diff = Diff::new(&before, &after, args.threshold);
    let written = match args.format {
        TableFormat::Text => text::diff(&diff, out),
        TableFormat::Json => json::diff(&diff, out),
        TableFormat::Csv => csv::diff(&diff, out),
    }
    .and_then(|()| out.flush());
    for quality in [diff.before, diff.after] {
        if args.format == TableFormat::Csv {
            tell_notes(quality);
        }
        check_complete(quality, args.selection.strict)?;
    }
    // The verdict comes first, so that `| head` cannot hide it.
    match (args.threshold, diff.regressions()) {
        (Some(_), None) => bail!("the traces have no measure in common for --threshold to judge"),
        (Some(threshold), Some(count @ 1..)) => Err(Regression(count, threshold).into()),
        _ => written.context(CANNOT_WRITE),
    }
}

fn page(input: &Input, output: &Path) -> Result<()> {
    refuse_to_overwrite(&input.files, output)?;
    let options = Options {
        graph: Some(BRIEF_GRAPH),
        over_time: true,
        timeline: true,
        ..Options::default()
    };
    let report = analyze(&input.files, &input.selection, options)?;
    File::create(output)
        .and_then(|mut file| html::page(&report, &mut file))
        .with_context(|| format!("cannot write {}", output.display()))?;
    tell(&format!("Wrote {}", output.display()));
    check_complete(&report.quality, input.selection.strict)
}

fn dump(args: &DocumentArgs, out: &mut impl Write) -> Result<()> {
    let (files, filter) = (&args.input.files, args.input.selection.filter()?);
    let as_json = args.format == DocumentFormat::Json;
    // On one terminal, a bar would be drawn among the lines.
    let progress = if io::stdout().is_terminal() {
        ProgressBar::hidden()
    } else {
        progress(files)
    };
    let reading = args.input.selection.hints.reading(progress);
    let quality = quality_of(dump::run(files, &filter, as_json, &reading, out)?, &filter)?;
    drop(reading);
    out.flush().context(CANNOT_WRITE)?;
    tell_notes(&quality);
    check_complete(&quality, args.input.selection.strict)
}

/// For output that has no room for them.
fn tell_notes(quality: &Quality) {
    tell(&notes::events(quality));
    notes::all(quality).iter().for_each(|note| tell(note));
}

fn check_complete(quality: &Quality, is_strict: bool) -> Result<()> {
    for damage in notes::damage(quality) {
        tell(&format!("warning: {damage}"));
    }
    ensure!(
        quality.complete || !is_strict,
        "a trace is incomplete, and --strict was given"
    );
    Ok(())
}

fn tell(line: &str) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
