//! The session's handle on the drain thread.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use anyhow::{Context, anyhow};
use trace_format::Definition;
use trace_format::definition::{Coverage, End, Run};
use tracer_plan::plan::{RuntimeTable, Site, Switch};

use super::drain::Drain;
use super::flight::Trigger;
use super::sites::Term;
use super::trace::{Destination, Progress, Trace};
use crate::kernel::sys;
use crate::target::{AddressSpace, is_readable};

/// What the session tells the drain thread.
pub enum Message {
    Define(Definition),
    AddressSpace {
        pid: u32,
        space: AddressSpace,
    },
    /// Sent before the sites can be hit. Their ids follow those of the last such message.
    Sites {
        pid: u32,
        sites: Vec<Arc<Site>>,
        term: Arc<Term>,
    },
    Coverage {
        pid: u32,
        coverage: Vec<(usize, Coverage)>,
    },
    Tables {
        pid: u32,
        tables: Vec<RuntimeTable>,
    },
    /// The process is held at its exit until `done` is dropped.
    LastLook {
        pid: u32,
        done: Sender<()>,
    },
    /// The process had no working probes for a while.
    Blind {
        pid: u32,
        since_ns: u64,
        until_ns: u64,
    },
    Gone {
        pid: u32,
        time_ns: u64,
    },
    Trigger(Trigger),
    Stop(End),
}

/// What the drain thread tells the session.
pub enum Notice {
    Warning(String),
    /// Their events are no longer made, so their probes can go.
    SwitchedOff {
        pid: u32,
        switches: Vec<Switch>,
    },
}

pub struct Recorder {
    pub destination: Destination,
    pub progress: Arc<Progress>,
    pub started_ns: Option<u64>,
    messages: Sender<Message>,
    waiting: Option<Drain>,
    /// With a pipe that it closes as it ends.
    thread: Option<(JoinHandle<io::Result<()>>, PipeReader)>,
}

impl Recorder {
    /// Messages wait until [`Self::start`].
    pub fn new(
        destination: Destination,
        drain: impl FnOnce(mpsc::Receiver<Message>) -> Drain,
    ) -> Self {
        let (messages, inbox) = mpsc::channel();
        let waiting = Some(drain(inbox));
        Self {
            destination,
            progress: Arc::default(),
            started_ns: None,
            messages,
            waiting,
            thread: None,
        }
    }

    /// Makes the file and starts draining, unless that has been done.
    pub fn start(&mut self) -> anyhow::Result<()> {
        if let Some(drain) = self.waiting.take() {
            let start_ns = sys::now_ns();
            let trace = Trace::new(&self.destination, self.progress.clone(), start_ns)?;
            self.started_ns = Some(start_ns);
            self.define(Definition::Run(describe_run(start_ns)?));
            let (done, running) = io::pipe()?;
            let thread = std::thread::Builder::new()
                .name("drain".into())
                .spawn(move || {
                    let _running = running;
                    drain.run(trace)
                })?;
            self.thread = Some((thread, done));
        }
        Ok(())
    }

    /// If the thread has failed, [`Self::outcome`] will say why.
    pub fn send(&self, message: Message) {
        drop(self.messages.send(message));
    }

    pub fn define(&self, definition: Definition) {
        self.send(Message::Define(definition));
    }

    /// Whether it has failed, or filled its file.
    pub fn has_ended(&self) -> bool {
        self.thread.is_some() && self.running().is_none()
    }

    /// While the thread runs: a descriptor that becomes readable when it ends.
    pub fn running(&self) -> Option<BorrowedFd<'_>> {
        let (_, done) = self.thread.as_ref()?;
        Some(done.as_fd()).filter(|it| !is_readable(*it))
    }

    /// Has all that has happened until now written, and the file closed.
    pub fn stop(&self, reason: &str) {
        self.send(Message::Stop(End {
            time_ns: sys::now_ns(),
            reason: reason.to_owned(),
        }));
    }

    /// Waits for the thread.
    pub fn outcome(&mut self) -> anyhow::Result<()> {
        let Some((thread, _)) = self.thread.take() else {
            return Ok(());
        };
        let written = thread.join().ok().context("the drain thread failed")?;
        written.map_err(|error| {
            let fix = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    "\n  make room, choose another disk with -o, or set --max-size"
                }
                io::ErrorKind::FileTooLarge => "\n  raise `ulimit -f`, or set a --max-size below it",
                _ => "",
            };
            anyhow!(
                "writing {} failed, so the trace ends early; what was written can be analyzed: {error}{fix}",
                self.destination
            )
        })
    }
}

fn describe_run(start_ns: u64) -> anyhow::Result<Run> {
    let system = nix::sys::utsname::uname()?;
    Ok(Run {
        recorder: concat!("tracer ", env!("CARGO_PKG_VERSION")).to_owned(),
        host: system.nodename().to_string_lossy().into_owned(),
        boot_id: procfs::sys::kernel::random::boot_id()
            .unwrap_or_default()
            .trim()
            .to_owned(),
        kernel: system.release().to_string_lossy().into_owned(),
        cpus: aya::util::online_cpus().map_or(0, |it| it.len() as u32),
        start_ns,
    })
}
