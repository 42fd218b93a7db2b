//! The session's handle on the drain thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;

use anyhow::Context;
use trace_format::Definition;
use trace_format::definition::{Coverage, End, Run};

use super::drain::Drain;
use super::trace::{Destination, Progress, Trace};
use crate::kernel::sys;
use crate::plan::{Site, Table};
use crate::target::AddressSpace;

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
        window: Arc<Window>,
    },
    Coverage {
        pid: u32,
        coverage: Vec<(usize, Coverage)>,
    },
    Tables {
        pid: u32,
        tables: Vec<Table>,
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
    Stop(End),
}

/// When a set of probes counts. They go in one by one, and a hit on the first while the last is
/// missing could pair with the wrong event.
pub struct Window {
    from_ns: AtomicU64,
    until_ns: AtomicU64,
}

impl Window {
    pub fn shut() -> Self {
        Self {
            from_ns: u64::MAX.into(),
            until_ns: u64::MAX.into(),
        }
    }

    pub fn open(&self, time_ns: u64) {
        self.from_ns.store(time_ns, Ordering::SeqCst);
    }

    pub fn close(&self, time_ns: u64) {
        self.until_ns.store(time_ns, Ordering::SeqCst);
    }

    pub fn contains(&self, time_ns: u64) -> bool {
        (self.from_ns.load(Ordering::SeqCst)..self.until_ns.load(Ordering::SeqCst))
            .contains(&time_ns)
    }
}

pub struct Recorder {
    pub destination: Destination,
    pub progress: Arc<Progress>,
    pub started_ns: Option<u64>,
    messages: Sender<Message>,
    waiting: Option<Drain>,
    thread: Option<JoinHandle<std::io::Result<()>>>,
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
            let trace = Trace::new(&self.destination, self.progress.clone())?;
            let start_ns = *self.started_ns.insert(sys::now_ns());
            self.define(Definition::Run(describe_run(start_ns)?));
            self.thread = Some(
                std::thread::Builder::new()
                    .name("drain".into())
                    .spawn(|| drain.run(trace))?,
            );
        }
        Ok(())
    }

    /// If the thread has failed, [`Self::stop`] will say why.
    pub fn send(&self, message: Message) {
        drop(self.messages.send(message));
    }

    pub fn define(&self, definition: Definition) {
        self.send(Message::Define(definition));
    }

    pub fn has_failed(&self) -> bool {
        self.thread.as_ref().is_some_and(JoinHandle::is_finished)
    }

    /// Writes all that has happened until now, and closes the file.
    pub fn stop(&mut self, reason: &str) -> anyhow::Result<()> {
        self.send(Message::Stop(End {
            time_ns: sys::now_ns(),
            reason: reason.to_owned(),
        }));
        let Some(thread) = self.thread.take() else {
            return Ok(());
        };
        let path = &self.destination;
        let written = thread.join().ok().context("the drain thread failed")?;
        written.with_context(|| {
            format!(
                "writing {path} failed, so the trace ends early; what was written can be analyzed"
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
