//! Takes signals and the stops of a launched command as events, so that none interrupts the tracer
//! in the middle of a step.
//!
//! Both come through one signalfd, since each stop raises SIGCHLD. tokio's own signal handling and
//! its reaping of children stay out, because they would take the stops that ptrace reports.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use tokio::io::unix::AsyncFd;

use crate::process::{Change, Follower, Watch};
use crate::sys::{self, ptrace};

const STOPPING: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

const FOR_WINDOW: [Signal; 2] = [Signal::SIGUSR1, Signal::SIGUSR2];

pub struct Supervisor {
    signals: SignalFd,
    readiness: AsyncFd<OwnedFd>,
    /// The pid of the launched command, if there is one.
    pub command: Option<u32>,
    pub follower: Follower,
    /// Until its first exec, the command is a copy of the tracer.
    pub has_begun: bool,
    /// The command's exit status, as a shell would give it.
    pub status: Option<u8>,
    pub is_killed: bool,
}

pub enum Wake {
    /// The user wants the recording to stop.
    Interrupt,
    /// The user wants the flight recorder's window.
    Window,
    /// A thread waits for [`Supervisor::service`].
    Held(u32, ptrace::Status),
}

impl Supervisor {
    /// Must come before any thread is started, so that they all inherit the signal mask.
    pub fn new(command: Option<u32>) -> io::Result<Self> {
        // Blocked, SIGXFSZ leaves an ordinary write error.
        let mut mask = SigSet::from_iter([Signal::SIGXFSZ, Signal::SIGCHLD]);
        mask.extend(STOPPING);
        mask.extend(FOR_WINDOW);
        // A blocked signal is delivered even if it is ignored, which would undo `nohup`.
        let status = procfs::process::Process::myself().and_then(|myself| myself.status());
        if status.is_ok_and(|status| status.sigign >> (libc::SIGHUP - 1) & 1 == 1) {
            mask.remove(Signal::SIGHUP);
        }
        mask.thread_block()?;
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let signals = SignalFd::with_flags(&mask, flags)?;
        Ok(Self {
            readiness: sys::watch(&signals)?,
            signals,
            command,
            follower: Follower::default(),
            has_begun: false,
            status: None,
            is_killed: false,
        })
    }

    /// Waits for the next event. Nothing is lost if the wait is given up.
    pub async fn next(&self) -> io::Result<Wake> {
        // A command that keeps stopping must not starve the timers.
        tokio::task::coop::consume_budget().await;
        loop {
            while let Some(info) = self.signals.read_signal()? {
                let signal = Signal::try_from(info.ssi_signo.cast_signed())?;
                if FOR_WINDOW.contains(&signal) {
                    return Ok(Wake::Window);
                }
                if STOPPING.contains(&signal) {
                    // The tracer stands where the command would have, so it passes the signal on.
                    // A terminal has signalled its whole foreground group already.
                    if info.ssi_code != libc::SI_KERNEL {
                        self.signal_command(signal);
                    }
                    return Ok(Wake::Interrupt);
                }
            }
            if let Some((tid, status)) = ptrace::poll() {
                return Ok(Wake::Held(tid, status));
            }
            self.readiness.readable().await?.clear_ready();
        }
    }

    /// Tells `handle` what the stop means, and lets the thread go on, even if `handle` fails.
    pub fn service(
        &mut self,
        tid: u32,
        status: ptrace::Status,
        mut handle: impl FnMut(Change) -> anyhow::Result<Watch>,
    ) -> anyhow::Result<()> {
        let mut failure = None;
        let is_command = self.command == Some(tid);
        self.follower.service(tid, status, &mut |change| {
            match change {
                Change::Replaced { .. } if is_command => self.has_begun = true,
                Change::Exited { status, .. } if is_command => {
                    self.status = Some(if self.is_killed {
                        0
                    } else {
                        shell_status(status)
                    });
                }
                _ => {}
            }
            let watch = handle(change).map_err(|error| failure = Some(error));
            let watch = watch.unwrap_or(Watch::Enough);
            if watch == Watch::Kill {
                // The thread is held, so its pid is still its own.
                self.is_killed = kill(Pid::from_raw(tid.cast_signed()), Signal::SIGKILL).is_ok();
            }
            watch
        });
        failure.map_or(Ok(()), Err)
    }

    /// Waits for the next event, and lets a held thread go on. Returns whether the user has
    /// interrupted.
    pub async fn serve(&mut self) -> anyhow::Result<bool> {
        let wake = self.next().await?;
        if let Wake::Held(tid, status) = wake {
            self.service(tid, status, |_| Ok(Watch::Enough))?;
        }
        Ok(matches!(wake, Wake::Interrupt))
    }

    /// Returns the command's exit status. One that the tracer killed has not failed.
    pub async fn await_command(&mut self) -> anyhow::Result<u8> {
        loop {
            match self.status {
                Some(status) => return Ok(status),
                None => self.serve().await?,
            };
        }
    }

    /// Until the command has been reaped, its pid is its own.
    fn signal_command(&self, signal: Signal) {
        if let Some(pid) = self.command.filter(|_| self.status.is_none()) {
            let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
        }
    }
}

fn shell_status(status: ExitStatus) -> u8 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8
}
