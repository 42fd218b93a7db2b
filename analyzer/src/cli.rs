//! The command line: which analysis runs, where its output goes, and the exit status.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum};
use trace_format::printable;

use crate::analysis::{self, report::Quality};
use crate::ingest;
use crate::render::{Topic, csv, dump::Dump, json, notes, text};

/// Reports what a task runtime did, from the traces that `tracer` recorded.
#[derive(Parser)]
#[command(name = "analyzer", version)]
#[command(after_help = "Start with `analyzer report`, which reads ./tracer.trace.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Everything, on about one screen
    Report(DocumentArgs),
    /// Histograms of execution, queue wait and spans, for each name
    Latency(TableArgs),
    /// Tasks stolen, by thief and victim
    Steals(TableArgs),
    /// Bytes copied, by source and destination memory node
    Copies(TableArgs),
    /// Every event, one a line
    Dump(DocumentArgs),
}

#[derive(Args)]
struct Input {
    /// The traces to read
    #[arg(value_name = "FILE", default_value = "tracer.trace")]
    files: Vec<PathBuf>,
    /// Exit with status 1 if a trace is cut short or damaged
    #[arg(long)]
    strict: bool,
}

#[derive(Args)]
struct DocumentArgs {
    #[command(flatten)]
    input: Input,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: DocumentFormat,
}

#[derive(Args)]
struct TableArgs {
    #[command(flatten)]
    input: Input,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: TableFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DocumentFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum TableFormat {
    Text,
    Json,
    Csv,
}

const CANNOT_WRITE: &str = "cannot write to standard output";

impl Cli {
    pub fn run(self) -> ExitCode {
        let out = &mut BufWriter::new(io::stdout().lock());
        let outcome = match &self.command {
            Command::Report(args) => report(args, out),
            Command::Latency(args) => table(Topic::Latency, args, out),
            Command::Steals(args) => table(Topic::Steals, args, out),
            Command::Copies(args) => table(Topic::Copies, args, out),
            Command::Dump(args) => dump(args, out),
        };
        match outcome {
            Err(error) if !is_closed_pipe(&error) => {
                tell(&format!("error: {error:#}"));
                ExitCode::FAILURE
            }
            _ => ExitCode::SUCCESS,
        }
    }
}

fn report(args: &DocumentArgs, out: &mut impl Write) -> Result<()> {
    let report = analysis::analyze(&args.input.files)?;
    match args.format {
        DocumentFormat::Text => text::report(&report, out),
        DocumentFormat::Json => json::report(&report, out),
    }
    .and_then(|()| out.flush())
    .context(CANNOT_WRITE)?;
    check_complete(&report.quality, &args.input)
}

fn table(topic: Topic, args: &TableArgs, out: &mut impl Write) -> Result<()> {
    let report = analysis::analyze(&args.input.files)?;
    match args.format {
        TableFormat::Text => text::topic(&report, topic, out),
        TableFormat::Json => json::topic(&report, topic, out),
        TableFormat::Csv => csv::topic(&report, topic, out),
    }
    .and_then(|()| out.flush())
    .context(CANNOT_WRITE)?;
    if args.format == TableFormat::Csv {
        tell_notes(&report.quality);
    }
    check_complete(&report.quality, &args.input)
}

fn dump(args: &DocumentArgs, out: &mut impl Write) -> Result<()> {
    let mut quality = Quality::default();
    for path in &args.input.files {
        let mut dump = Dump::new(path, args.format == DocumentFormat::Json);
        let recording = ingest::read(path, |event, _| {
            dump.event(event, out).context(CANNOT_WRITE)
        })?;
        quality.add(&recording);
    }
    quality.explain_unobserved();
    out.flush().context(CANNOT_WRITE)?;
    tell_notes(&quality);
    check_complete(&quality, &args.input)
}

/// For output that has no room for them.
fn tell_notes(quality: &Quality) {
    tell(&notes::events(quality));
    notes::all(quality).iter().for_each(|note| tell(note));
}

fn check_complete(quality: &Quality, input: &Input) -> Result<()> {
    for damage in notes::damage(quality) {
        tell(&format!("warning: {damage}"));
    }
    ensure!(
        quality.complete || !input.strict,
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
