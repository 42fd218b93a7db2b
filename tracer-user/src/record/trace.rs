//! Where the events go: into a file, into a flight recorder, or straight into the analyzer.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use anyhow::Context;
use trace_analysis::report::Live;
use trace_analysis::report::Report;
use trace_format::definition::End;
use trace_format::{Definition, Event, Kind};

use super::OutputPath;
use super::file::TraceFile;
use super::flight::{Flight, FlightPlan, Trigger};
use crate::lower::Sink;

pub enum Destination {
    File(OutputPath),
    Flight(OutputPath, FlightPlan),
    Screen(LiveAnalysis),
}

/// The analysis, and the time up to which it has all events.
#[derive(Clone, Default)]
pub struct LiveAnalysis(Arc<Mutex<(Live, u64)>>);

/// Running totals, for the user. No other memory depends on them.
#[derive(Default)]
pub struct Progress {
    pub events: AtomicU64,
    pub lost: AtomicU64,
    pub bytes: AtomicU64,
    pub is_full: AtomicBool,
}

/// The drain thread's end of a [`Destination`].
pub struct Trace {
    store: Store,
    progress: Arc<Progress>,
    counts: Counts,
}

enum Store {
    File(Box<TraceFile>),
    Flight(Box<Flight>),
    Screen(LiveAnalysis),
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub events: u64,
    pub lost: u64,
}

impl Counts {
    #[inline]
    pub fn add(&mut self, event: &Event<'_>) {
        match event.kind {
            Kind::Loss { count, .. } => self.lost += count.unwrap_or(0),
            _ => self.events += 1,
        }
    }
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
    pub fn new(
        destination: &Destination,
        progress: Arc<Progress>,
        start_ns: u64,
    ) -> anyhow::Result<Self> {
        let store = match destination {
            Destination::File(output) => {
                let file = TraceFile::new(output).with_context(|| output.cannot_write())?;
                Store::File(Box::new(file))
            }
            Destination::Flight(output, plan) => {
                Store::Flight(Box::new(Flight::new(output, plan, start_ns)?))
            }
            Destination::Screen(analysis) => Store::Screen(analysis.clone()),
        };
        Ok(Self {
            store,
            progress,
            counts: Counts::default(),
        })
    }

    pub fn is_flight(&self) -> bool {
        matches!(self.store, Store::Flight(_))
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        matches!(&self.store, Store::File(file) if file.is_full())
    }

    /// The end that a size limit has set.
    pub fn forced_end(&self) -> Option<End> {
        match &self.store {
            Store::File(file) => file.forced_end(),
            _ => None,
        }
    }

    pub fn trigger(&mut self, trigger: Trigger) {
        if let Store::Flight(flight) = &mut self.store {
            flight.trigger(trigger);
        }
    }

    /// All the events of process `pid` have come.
    pub fn part_with(&mut self, pid: u32) {
        if let Store::Flight(flight) = &mut self.store {
            flight.part_with(pid);
        }
    }

    /// Shows the other threads how far it has come.
    pub fn publish(&self, watermark_ns: u64) {
        let bytes = match &self.store {
            Store::File(file) => file.writer.bytes_written(),
            Store::Flight(flight) => flight.bytes(),
            Store::Screen(analysis) => {
                analysis.lock().1 = watermark_ns;
                0
            }
        };
        let progress = &self.progress;
        progress.events.store(self.counts.events, Ordering::Relaxed);
        progress.lost.store(self.counts.lost, Ordering::Relaxed);
        progress.bytes.store(bytes, Ordering::Relaxed);
        progress.is_full.store(self.is_full(), Ordering::Relaxed);
    }

    pub fn flush(&mut self, watermark_ns: u64) -> io::Result<()> {
        match &mut self.store {
            Store::File(file) => file.writer.flush(watermark_ns),
            Store::Flight(flight) => flight.advance(watermark_ns),
            Store::Screen(_) => Ok(()),
        }
    }

    pub fn finish(self, end: &End) -> io::Result<()> {
        self.publish(end.time_ns);
        // The very last events may be the ones that found no room.
        let forced_end = self.forced_end();
        match self.store {
            Store::File(file) => (file.writer.finish(forced_end.as_ref().unwrap_or(end))?).close(),
            Store::Flight(flight) => flight.finish(end),
            Store::Screen(_) => Ok(()),
        }
    }
}

impl Sink for Trace {
    fn define(&mut self, definition: Definition) {
        match &mut self.store {
            Store::File(file) => file.writer.define(definition),
            Store::Flight(flight) => flight.define(definition),
            Store::Screen(analysis) => analysis.lock().0.define(definition),
        }
    }

    #[inline]
    fn event(&mut self, event: &Event<'_>) -> io::Result<()> {
        match &mut self.store {
            Store::File(file) => {
                if !file.event(event)? {
                    return Ok(());
                }
            }
            Store::Flight(flight) => flight.event(event)?,
            Store::Screen(analysis) => analysis.lock().0.event(event),
        }
        self.counts.add(event);
        Ok(())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(output) | Self::Flight(output, _) => output.path().display().fmt(f),
            Self::Screen(_) => f.write_str("the screen"),
        }
    }
}
