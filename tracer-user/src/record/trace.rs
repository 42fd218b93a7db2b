//! Where the events go: into a file, or straight into the analyzer.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use analyzer::analysis::Live;
use analyzer::analysis::report::Report;
use trace_format::definition::End;
use trace_format::{Definition, Event, Kind, Writer};

use super::OutputPath;
use super::output::Output;
use crate::lower::Sink;

pub enum Destination {
    File(OutputPath),
    Screen(LiveAnalysis),
}

/// The analysis, and the time up to which it has all events.
#[derive(Clone, Default)]
pub struct LiveAnalysis(Arc<Mutex<(Live, u64)>>);

/// Running totals, for the status line. No other memory depends on them.
#[derive(Default)]
pub struct Progress {
    pub events: AtomicU64,
    pub lost: AtomicU64,
    pub bytes: AtomicU64,
}

/// The drain thread's end of a [`Destination`].
pub struct Trace {
    store: Store,
    progress: Arc<Progress>,
    events: u64,
    lost: u64,
}

enum Store {
    File(Box<Writer<Output>>),
    Screen(LiveAnalysis),
}

impl LiveAnalysis {
    /// Everything so far, and until when that is.
    pub fn report(&self) -> (Report, u64) {
        let (live, until_ns) = &*self.lock();
        (live.report(*until_ns), *until_ns)
    }

    fn lock(&self) -> MutexGuard<'_, (Live, u64)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Trace {
    pub fn new(destination: &Destination, progress: Arc<Progress>) -> anyhow::Result<Self> {
        let store = match destination {
            Destination::File(path) => Store::File(Box::new(Writer::new(path.create()?)?)),
            Destination::Screen(analysis) => Store::Screen(analysis.clone()),
        };
        Ok(Self {
            store,
            progress,
            events: 0,
            lost: 0,
        })
    }

    /// Shows the other threads how far it has come.
    pub fn publish(&self, watermark_ns: u64) {
        self.progress.events.store(self.events, Ordering::Relaxed);
        self.progress.lost.store(self.lost, Ordering::Relaxed);
        match &self.store {
            Store::File(writer) => self
                .progress
                .bytes
                .store(writer.bytes_written(), Ordering::Relaxed),
            Store::Screen(analysis) => analysis.lock().1 = watermark_ns,
        }
    }

    pub fn flush(&mut self, watermark_ns: u64) -> io::Result<()> {
        match &mut self.store {
            Store::File(writer) => writer.flush(watermark_ns),
            Store::Screen(_) => Ok(()),
        }
    }

    pub fn finish(self, end: &End) -> io::Result<()> {
        self.publish(end.time_ns);
        match self.store {
            Store::File(writer) => writer.finish(end)?.close(),
            Store::Screen(_) => Ok(()),
        }
    }
}

impl Sink for Trace {
    fn define(&mut self, definition: Definition) {
        match &mut self.store {
            Store::File(writer) => writer.define(definition),
            Store::Screen(analysis) => analysis.lock().0.define(definition),
        }
    }

    fn event(&mut self, event: &Event<'_>) -> io::Result<()> {
        match event.kind {
            Kind::Loss { count, .. } => self.lost += count.unwrap_or(0),
            _ => self.events += 1,
        }
        match &mut self.store {
            Store::File(writer) => writer.event(event)?,
            Store::Screen(analysis) => analysis.lock().0.event(event),
        }
        Ok(())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(output) => output.path().display().fmt(f),
            Self::Screen(_) => f.write_str("the screen"),
        }
    }
}
