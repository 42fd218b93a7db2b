//! `tracer run`: starts a command with its probes in place, and passes on its exit status.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::options::{Recording, Selection};
use super::{RUN_FAILED, dry_run, report};
use crate::kernel;
use crate::record::{Request, Session, Signals, Survey};
use crate::target::{Change, Follower, Gate, Process, Watch};
use crate::terminal;

/// How long a wrapper may take to start the real program before the user is told of the doubt.
const GRACE: Duration = Duration::from_secs(2);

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
        let survey = self.selection.survey()?;
        if !self.recording.dry_run {
            kernel::check_privilege()?;
        }
        let gate = Gate::fork(&self.command[0], &self.command[1..])?;
        let mut command = Launched {
            pid: gate.pid,
            follower: Follower::default(),
            signals: Signals::take_over(self.recording.has_flight_recorder())?,
            has_begun: false,
            status: None,
        };
        if self.recording.dry_run {
            gate.open()?;
            return command.print_plan(survey);
        }
        let destination = (self.recording).destination(gate.pid, |it| std::env::var(it).ok())?;
        let mut session = Session::new(survey, destination, &self.recording.settings(true))?;
        session.adopt(Process::open(gate.pid)?);
        gate.open()?;

        let reason = command.record(&mut session, !self.no_follow);
        command.follower.let_go();
        let (stopped, removal) = session
            .stop(reason.as_deref().unwrap_or("error"), |done, timeout| {
                command.serve(&[done], timeout)
            });
        // A command that could not be run has said so itself.
        let failure = reason
            .and(stopped)
            .err()
            .filter(|_| command.has_begun || command.status.is_none());
        failure.iter().for_each(report);
        let status = command.wait()?;
        removal.wait();
        Ok(if failure.is_some() && status == 0 {
            RUN_FAILED
        } else {
            status
        })
    }
}

struct Launched {
    pid: u32,
    follower: Follower,
    signals: Signals,
    /// Whether the command has been executed.
    has_begun: bool,
    status: Option<ExitStatus>,
}

impl Launched {
    /// Returns why recording should stop.
    fn record(&mut self, session: &mut Session, follows: bool) -> anyhow::Result<&'static str> {
        let mut doubt_at = Some(Instant::now() + GRACE);
        loop {
            let mut outcome = Ok(());
            let was_busy = self.service(|command, change| {
                react(session, command, change).unwrap_or_else(|error| {
                    outcome = Err(error);
                    Watch::Enough
                })
            });
            if let Err(error) = outcome {
                if error.is::<Hopeless>() {
                    // It was killed before its first instruction, which is the tracer's failure.
                    self.wait()?;
                    self.status = Some(ExitStatus::default());
                }
                return Err(error);
            }
            if self.status.is_some() {
                return Ok("exit");
            }
            let pause = if was_busy {
                Duration::ZERO
            } else {
                session.pause()
            };
            match self.pass_on_signal(&[], Some(pause))? {
                Some(Request::Stop { .. }) => return Ok("signal"),
                Some(Request::Window) => session.write_window(),
                None => {}
            }
            // Until it has begun, the command is a copy of the tracer.
            let is_held = |pid| !self.has_begun || self.follower.is_watching(pid);
            if let Some(reason) = session.tick(is_held)? {
                return Ok(reason);
            }
            if !session.has_started()
                && session
                    .processes()
                    .any(|it| session.probe_count(it.pid) > 0)
            {
                session.start()?;
            }
            if !follows && session.has_started() {
                self.follower.let_go();
            }
            if doubt_at.take_if(|it| *it <= Instant::now()).is_some()
                && let Some(unmet) = session.survey.unmet()
            {
                terminal::warn(format_args!(
                    "so far, {}\n  still watching what the command loads and starts",
                    unmet.message
                ));
            }
        }
    }

    /// Plans for the command as its loader leaves it, and ends it before it runs.
    fn print_plan(&mut self, survey: Survey) -> anyhow::Result<u8> {
        let (mut survey, mut printed) = (Some(survey), None);
        while self.status.is_none() {
            let was_busy = self.service(|command, change| {
                if let Some(survey) = survey.take_if(|_| matches!(change, Change::Loaded { .. })) {
                    printed = Some(
                        Process::open(command).and_then(|it| dry_run::print(survey, vec![it])),
                    );
                    send(command, Signal::SIGKILL);
                }
                Watch::Enough
            });
            if !was_busy {
                self.pass_on_signal(&[], None)?;
            }
        }
        match printed {
            Some(result) => result.map(|()| 0),
            None => self.wait(),
        }
    }

    /// Waits for the command, and returns its exit status as a shell would.
    fn wait(&mut self) -> anyhow::Result<u8> {
        loop {
            if let Some(status) = self.status {
                let code = status.code().or_else(|| Some(128 + status.signal()?));
                return Ok(code.context("the command has no exit status")? as u8);
            }
            self.serve(&[], None)?;
        }
    }

    /// Lets a held thread go on, or else waits. Returns whether the user has interrupted.
    fn serve(
        &mut self,
        others: &[BorrowedFd<'_>],
        timeout: Option<Duration>,
    ) -> anyhow::Result<bool> {
        Ok(!self.service(|_, _| Watch::Enough)
            && matches!(
                self.pass_on_signal(others, timeout)?,
                Some(Request::Stop { .. })
            ))
    }

    fn service(&mut self, mut handle: impl FnMut(u32, Change) -> Watch) -> bool {
        self.follower.service(&mut |change| {
            match change {
                Change::Replaced { pid } if pid == self.pid => self.has_begun = true,
                Change::Exited { pid, status } if pid == self.pid => self.status = Some(status),
                _ => {}
            }
            handle(self.pid, change)
        })
    }

    /// Waits for something to happen. The tracer stands where the command would have, so a request
    /// to stop that is sent to it goes on to the command.
    fn pass_on_signal(
        &self,
        others: &[BorrowedFd<'_>],
        timeout: Option<Duration>,
    ) -> nix::Result<Option<Request>> {
        let request = self.signals.wait(others, timeout)?;
        if let Some(Request::Stop {
            signal,
            is_from_terminal: false,
        }) = request
            && self.status.is_none()
        {
            send(self.pid, signal);
        }
        Ok(request)
    }
}

/// What was asked for is not in the command, which can neither load nor start anything else.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Hopeless(String);

fn react(session: &mut Session, command: u32, change: Change) -> anyhow::Result<Watch> {
    match change {
        Change::Replaced { pid } => session.restart(pid),
        Change::Forked { pid } => {
            session.restart(pid);
            session.probe(pid, true)?;
        }
        Change::Loaded { pid, is_fresh } => {
            if pid == command {
                session.name_process(pid);
            }
            session.probe(pid, is_fresh)?;
            if pid == command
                && is_fresh
                && !session.survey.is_satisfied()
                && !session.survey.may_run_more()
                && let Some(unmet) = session.survey.unmet()
            {
                send(pid, Signal::SIGKILL);
                bail!(Hopeless(unmet.message));
            }
            if session.probe_count(pid) > 0 {
                session.start()?;
            }
            if session.probe_count(pid) == 0 || !session.survey.is_satisfied() {
                return Ok(Watch::ForLibraries);
            }
        }
        Change::ThreadLeaving { tid } => session.thread_is_leaving(tid)?,
        Change::Exiting { pid } => session.is_exiting(pid),
        Change::Exited { pid, status } => session.exited(pid, Some(status), pid == command),
    }
    Ok(Watch::Enough)
}

/// The command is our child and has not been reaped, so its pid is still its own.
fn send(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}
