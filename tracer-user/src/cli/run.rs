//! `tracer run`: starts a command with its probes in place, and passes on its exit status.

use std::ffi::OsString;
use std::future::pending;

use super::dry_run;
use super::options::{Recording, Selection};
use crate::process::{Change, Gate, Process, Watch};
use crate::session::{Mode, Planning, Session, Supervisor, Wake, block_on};
use crate::sys::privilege;
use crate::terminal;

/// `run` passes on its command's status, so its own failure has one that commands do not use.
pub const FAILED: u8 = 125;

#[derive(clap::Args)]
pub struct Run {
    /// Record the first program that has something to probe, and let go of it at once. A debugger
    /// or LeakSanitizer can then attach, but its children are not recorded
    #[arg(long)]
    no_follow: bool,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    recording: Recording,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<u8> {
        let (planning, recording) = (
            self.selection.planning(&self.recording.probing)?,
            self.recording,
        );
        if !recording.dry_run {
            privilege::check()?;
        }
        let gate = Gate::fork(&self.command[0], &self.command[1..])?;
        block_on(async {
            let mut supervisor = Supervisor::new(Some(gate.pid))?;
            if recording.dry_run {
                gate.open()?;
                return print_plan(planning, supervisor).await;
            }
            let destination = recording.destination(gate.pid, |name| std::env::var(name).ok())?;
            let settings = recording.settings(Mode::Run {
                follows: !self.no_follow,
            });
            let mut session = Session::new(
                planning,
                vec![Process::open(gate.pid)?],
                destination,
                settings,
            )?;
            gate.open()?;

            let failure = session.record(&mut supervisor, pending()).await.err();
            // A command that could not be run has said so itself.
            let failure = failure.filter(|_| supervisor.has_begun || supervisor.status.is_none());
            failure.iter().for_each(terminal::error);
            Ok(match supervisor.await_command().await? {
                0 if failure.is_some() => FAILED,
                status => status,
            })
        })
    }
}

/// Plans for the command as its loader leaves it, and ends it before it runs.
async fn print_plan(mut planning: Planning, mut supervisor: Supervisor) -> anyhow::Result<u8> {
    let mut printed = Ok(());
    loop {
        if let Some(status) = supervisor.status {
            return printed.map(|()| status);
        }
        if let Wake::Held(tid, status) = supervisor.next().await? {
            supervisor.service(tid, status, |change| match change {
                Change::Loaded { pid, .. } => {
                    printed = Process::open(pid)
                        .and_then(|process| dry_run::print(&mut planning, &[process]));
                    Ok(Watch::Kill)
                }
                _ => Ok(Watch::Enough),
            })?;
        }
    }
}
