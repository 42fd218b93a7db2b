//! The thread that empties the rings, and does each recurring job when it is due.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use trace_format::Definition;
use trace_format::definition::Clock;

use super::dispatch::Dispatch;
use super::recorder::Message;
use super::trace::Trace;
use crate::kernel::{Losses, Ring, sys};
use crate::lower::{Merger, Sink};

/// The rings are drained before this rate could fill one. A thread firing flat out makes a fifth of it.
const WORST_BYTES_A_SECOND: f64 = 400e6;
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// After this long with no record the pause is doubled, since waking is all that idling costs.
const IDLE_AFTER_NS: u64 = 1_000_000_000;

/// A killed tracer loses at most this much.
const FLUSH_EVERY_NS: u64 = 500_000_000;
/// A flight recorder's window moves in steps of this length.
const SLICE_NS: u64 = 100_000_000;
const TABLES_EVERY_NS: u64 = 1_000_000_000;
const CLOCK_EVERY_NS: u64 = 10_000_000_000;

pub struct Drain {
    inbox: Receiver<Message>,
    merger: Merger,
    losses: Losses,
    pause: Duration,
    dispatch: Dispatch,
}

/// Comes due at once, and then at intervals.
struct Timer {
    every_ns: u64,
    next_ns: u64,
}

impl Timer {
    fn every(every_ns: u64) -> Self {
        Self {
            every_ns,
            next_ns: 0,
        }
    }

    fn rings(&mut self, now_ns: u64) -> bool {
        let is_due = now_ns >= self.next_ns;
        if is_due {
            self.next_ns = now_ns + self.every_ns;
        }
        is_due
    }
}

impl Drain {
    pub fn new(
        (rings, ring_size): (Vec<Ring>, u32),
        losses: Losses,
        dispatch: Dispatch,
        inbox: Receiver<Message>,
    ) -> Self {
        Self {
            inbox,
            merger: Merger::new(rings, dispatch.released_ns),
            losses,
            pause: Duration::from_secs_f64(f64::from(ring_size) / WORST_BYTES_A_SECOND)
                .clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            dispatch,
        }
    }

    pub fn run(mut self, mut trace: Trace) -> io::Result<()> {
        let is_flight = trace.is_flight();
        let mut flush = Timer::every(if is_flight { SLICE_NS } else { FLUSH_EVERY_NS });
        let mut tables = Timer::every(TABLES_EVERY_NS);
        let mut clock = Timer::every(CLOCK_EVERY_NS);
        self.dispatch.governor.begin(sys::now_ns());
        let end = loop {
            let watermark_ns = self.round(&mut trace)?;
            let asked = || self.dispatch.end.take_if(|it| it.time_ns <= watermark_ns);
            if let Some(end) = trace.forced_end().or_else(asked) {
                break end;
            }
            if clock.rings(watermark_ns) {
                define_clock(&mut trace);
                self.dispatch.define_overheads(&mut trace);
            }
            if tables.rings(watermark_ns) {
                self.dispatch.reread_tables(&mut trace)?;
            }
            self.dispatch.keep_to_budget(&mut trace)?;
            if flush.rings(watermark_ns) {
                if is_flight {
                    self.dispatch.define_overheads(&mut trace);
                }
                trace.flush(watermark_ns)?;
            }
            trace.publish(watermark_ns);
            match self.inbox.recv_timeout(self.next_pause(watermark_ns)) {
                Ok(message) => self.dispatch.receive(message, &mut trace)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        };
        define_clock(&mut trace);
        self.dispatch.finish(end.time_ns, &mut trace)?;
        trace.finish(&end)
    }

    fn next_pause(&self, now_ns: u64) -> Duration {
        if self.dispatch.end.is_some() {
            SHORTEST_PAUSE
        } else if now_ns > self.merger.active_ns + IDLE_AFTER_NS {
            LONGEST_PAUSE.min(2 * self.pause)
        } else {
            self.pause
        }
    }

    /// Lowers what the rings hold, and returns the time up to which the trace is complete.
    fn round(&mut self, trace: &mut Trace) -> io::Result<u64> {
        let dispatch = &mut self.dispatch;
        let watermark_ns = self.merger.drain();
        let first_loss_ns = self.losses.take_time();
        // After the draining, so that the site of every hit and every loss is known.
        self.inbox
            .try_iter()
            .try_for_each(|message| dispatch.receive(message, trace))?;
        if let Some(since_ns) = first_loss_ns {
            let counts = self.losses.take_counts(dispatch.sites.len());
            // Later than the counting, so that the gap holds every loss that was counted.
            let until_ns = sys::now_ns();
            for (site, count) in counts {
                dispatch.lose(site, count, since_ns..until_ns);
            }
        }

        let until_ns =
            (dispatch.end.as_ref()).map_or(watermark_ns, |it| it.time_ns.min(watermark_ns));
        self.merger
            .release(until_ns, |hit| dispatch.lower(hit, trace))?;
        for (tid, site) in self.merger.filtered.drain(..) {
            let hits = tracer_abi::FILTERED_SAMPLING.into();
            dispatch.governor.meter.count(tid, site, hits);
        }
        dispatch.settle(until_ns, trace)?;
        dispatch.released_ns = until_ns;
        Ok(until_ns)
    }
}

fn define_clock(trace: &mut Trace) {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    trace.define(Definition::Clock(Clock {
        monotonic_ns: sys::now_ns(),
        realtime_ns: since_epoch.as_nanos() as u64,
    }));
}
