//! The `tracer` command.

mod attach;
mod doctor;
mod dry_run;
mod list;
mod options;
mod quantities;
mod run;
mod top;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use command_manual::Manual;

use crate::terminal;

/// Records the tasks of an unmodified StarPU, Charm++, OpenMP or oneTBB program, or the calls of
/// any program, for `analyzer`
#[derive(Parser)]
#[command(name = "tracer", version, max_term_width = 100)]
enum Command {
    /// Record processes that are already running, until Ctrl-C or their exit
    Attach(attach::Attach),
    /// Start a command and record it, and all that it starts, from the beginning
    Run(run::Run),
    /// Watch the tasks, workers, steals and copies of running processes, live
    Top(top::Top),
    /// Show the runtimes, USDT probes and functions of a process or a binary
    List(list::List),
    /// Check that this kernel and this user can trace, and say how to fix what they cannot
    Doctor,
    #[command(flatten)]
    Manual(Manual),
}

/// `run` passes on its command's status, so its own failure has one that commands do not use.
const RUN_FAILED: u8 = 125;

pub fn main() -> ExitCode {
    let (result, failure) = match Command::parse() {
        Command::Attach(it) => (it.execute().map(|()| 0), 1),
        Command::Run(it) => (it.execute(), RUN_FAILED),
        Command::Top(it) => (it.execute().map(|()| 0), 1),
        Command::List(it) => (it.execute().map(|()| 0), 1),
        Command::Doctor => (doctor::execute().map(|can_trace| u8::from(!can_trace)), 1),
        Command::Manual(it) => {
            let written = it.write(Command::command(), &mut std::io::stdout());
            (written.map(|()| 0), 1)
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        // Such as `tracer list | head`. A failure to write the trace has a context around it.
        let is_closed_pipe = error.chain().count() == 1
            && error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|it| it.kind() == ErrorKind::BrokenPipe);
        if is_closed_pipe {
            return 0;
        }
        report(&error);
        failure
    }))
}

fn report(error: &anyhow::Error) {
    terminal::say(format_args!("error: {error:#}"));
}
