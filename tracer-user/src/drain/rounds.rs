//! The drain's loop: each round empties the rings, and does the recurring jobs that are due.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use trace_format::Definition;
use trace_format::definition::{Clock, End};
use tracer_plan::plan::Planner;

use super::dispatch::Dispatch;
use super::governor::{Governor, PERIOD_NS};
use super::merge::Merger;
use super::message::{Message, Notice};
use crate::engine::Engine;
use crate::sink::{Counts, Sink};

/// The rings are drained before this rate could fill one. A thread firing flat out makes a fifth of it.
const WORST_BYTES_A_SECOND: f64 = 400e6;
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// After this long with no record the pause is doubled, since waking is all that idling costs.
const IDLE_AFTER_NS: u64 = 1_000_000_000;

const TABLES_EVERY_NS: u64 = 1_000_000_000;
const CLOCK_EVERY_NS: u64 = 10_000_000_000;

pub struct Drain<E, S> {
    pub engine: E,
    pub progress: Arc<Progress>,
    inbox: Receiver<(u64, Message)>,
    merger: Merger,
    dispatch: Dispatch<S>,
    /// When the clock, the tables, the overheads and the flush are next due.
    next_ns: [u64; 4],
}

/// Running totals, for the user. No other memory depends on them.
#[derive(Default)]
pub struct Progress {
    counts: Mutex<Counts>,
    pub is_full: AtomicBool,
}

impl Progress {
    pub fn counts(&self) -> Counts {
        *self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn publish(&self, sink: &impl Sink) {
        *self.counts.lock().unwrap_or_else(PoisonError::into_inner) = sink.counts();
        self.is_full.store(sink.full_ns().is_some(), Relaxed);
    }
}

impl<E: Engine, S: Sink> Drain<E, S> {
    /// No message or hit is older than `since_ns`.
    pub fn new(
        engine: E,
        sink: S,
        planner: Arc<Planner>,
        mut governor: Governor,
        inbox: Receiver<(u64, Message)>,
        since_ns: u64,
    ) -> Self {
        governor.since_ns = engine.now_ns();
        Self {
            progress: Arc::default(),
            inbox,
            merger: Merger::new(&engine, since_ns),
            dispatch: Dispatch::new(sink, planner, governor, since_ns),
            next_ns: [0; _],
            engine,
        }
    }

    /// Makes rounds until the recording ends, with pauses that suit rings of `ring_size` bytes.
    pub fn run(mut self, ring_size: u32, mut tell: impl FnMut(Notice)) -> io::Result<()> {
        let usual_pause = Duration::from_secs_f64(f64::from(ring_size) / WORST_BYTES_A_SECOND)
            .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        loop {
            if let Some(end) = self.round(&mut tell)? {
                return self.finish(end, tell);
            }
            let pause = if self.dispatch.is_awaited() {
                SHORTEST_PAUSE
            } else if self.dispatch.released_ns > self.merger.active_ns + IDLE_AFTER_NS {
                LONGEST_PAUSE.min(2 * usual_pause)
            } else {
                usual_pause
            };
            match self.inbox.recv_timeout(pause) {
                Ok((time_ns, message)) => self.dispatch.receive(time_ns, message),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    /// Returns the end, once everything before it has been passed on.
    pub fn round(&mut self, tell: impl FnMut(Notice)) -> io::Result<Option<End>> {
        let now_ns = self.release();
        let asked = self.dispatch.end.take_if(|end| end.time_ns <= now_ns);
        if let Some(end) = self.forced_end().or(asked) {
            return Ok(Some(end));
        }
        let intervals = [
            CLOCK_EVERY_NS,
            TABLES_EVERY_NS,
            S::OVERHEAD_EVERY_NS,
            S::FLUSH_EVERY_NS,
        ];
        let [clock, tables, overheads, flush] = std::array::from_fn(|job| {
            let is_due = now_ns >= self.next_ns[job];
            if is_due {
                self.next_ns[job] = now_ns + intervals[job];
            }
            is_due
        });
        if clock {
            self.define_clock();
        }
        let dispatch = &mut self.dispatch;
        if tables {
            dispatch.reread_tables();
        }
        dispatch.guard();
        if now_ns >= dispatch.governor.since_ns + PERIOD_NS {
            dispatch.review(false);
        }
        dispatch.governor.notices.drain(..).for_each(tell);
        dispatch.looks.clear();
        dispatch.define_locations();
        if overheads {
            dispatch.define_overheads();
        }
        if flush {
            dispatch.sink.flush(now_ns)?;
        }
        self.progress.publish(&dispatch.sink);
        Ok(None)
    }

    pub fn finish(mut self, end: End, tell: impl FnMut(Notice)) -> io::Result<()> {
        self.define_clock();
        self.dispatch.finish(end.time_ns);
        self.dispatch.governor.notices.drain(..).for_each(tell);
        self.progress.publish(&self.dispatch.sink);
        // The very last events may be the ones that found no room.
        let end = self.forced_end().unwrap_or(end);
        self.dispatch.sink.finish(&end)
    }

    /// Passes on what has come, and returns the time up to which the trace is complete.
    fn release(&mut self) -> u64 {
        let dispatch = &mut self.dispatch;
        let watermark_ns = self.merger.read(&mut self.engine);
        let first_loss_ns = self.engine.take_loss_time();
        // These are read last, so that all that was sent before a hit or a loss is known.
        for (time_ns, message) in self.inbox.try_iter() {
            dispatch.receive(time_ns, message);
        }
        dispatch.collect(&mut self.engine, first_loss_ns);

        let until_ns =
            (dispatch.end.as_ref()).map_or(watermark_ns, |end| end.time_ns.min(watermark_ns));
        self.merger.release(until_ns, dispatch);
        dispatch.settle(until_ns);
        dispatch.released_ns = until_ns;
        until_ns
    }

    fn forced_end(&self) -> Option<End> {
        let time_ns = self.dispatch.sink.full_ns()?;
        let reason = "max_size".to_owned();
        Some(End { time_ns, reason })
    }

    fn define_clock(&mut self) {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.dispatch.sink.define(Definition::Clock(Clock {
            monotonic_ns: self.engine.now_ns(),
            realtime_ns: since_epoch.as_nanos() as u64,
        }));
    }
}
