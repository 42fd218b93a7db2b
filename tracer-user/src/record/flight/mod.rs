//! The flight recorder: keeps the last seconds in memory, and writes them when something happens.
//!
//! Events are compressed as for a file, and kept in [`Slice`]s of a tenth of a second. A
//! [`Window`] shares its slices with the recorder, which goes on while a thread writes it.

mod stopwatch;
mod window;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use trace_format::definition::{Clock, End, Exit, Key, Overhead, Process};
use trace_format::{Definition, Event, Kind, Packer};

pub use self::stopwatch::LatencyLimit;
use self::stopwatch::Stopwatch;
use self::window::{Slice, Window};
use super::output::{OutputPath, Scribe};
use crate::terminal;

/// Bounds the window's memory where `--max-size` does not.
const USUAL_MAX_BYTES: u64 = 256 << 20;

#[derive(Clone)]
pub struct FlightPlan {
    pub keep: Duration,
    pub limits: Vec<LatencyLimit>,
    /// How many files the program's own doings may cause.
    pub max_triggers: u32,
}

/// A reason to write the window.
pub struct Trigger {
    /// The window reaches at least this far.
    pub due_ns: u64,
    pub reason: Reason,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Signal,
    Latency,
    Exit,
}

pub struct Flight {
    keep_ns: u64,
    max_bytes: u64,
    packer: Packer,
    definitions: BTreeMap<Key, Definition>,
    clock: Option<Clock>,
    slices: VecDeque<Arc<Slice>>,
    /// Of `slices`.
    bytes: u64,
    current: Slice,
    /// When the latest gap ends.
    gap_until_ns: u64,
    stopwatch: Option<Stopwatch>,
    pending: Option<Trigger>,
    /// Until then, a window would overlap the last one.
    fresh_from_ns: u64,
    triggers_left: u32,
    scribe: Scribe<Window>,
}

impl Flight {
    pub fn new(output: &OutputPath, plan: &FlightPlan, start_ns: u64) -> io::Result<Self> {
        let keep_ns = nanoseconds(plan.keep);
        Ok(Self {
            keep_ns,
            max_bytes: output.max_size.unwrap_or(USUAL_MAX_BYTES),
            packer: Packer::new()?,
            definitions: BTreeMap::new(),
            clock: None,
            slices: VecDeque::new(),
            bytes: 0,
            current: Slice::new(start_ns, 0),
            gap_until_ns: 0,
            stopwatch: (!plan.limits.is_empty()).then(|| Stopwatch::new(&plan.limits, keep_ns)),
            pending: None,
            fresh_from_ns: 0,
            triggers_left: plan.max_triggers,
            scribe: window::scribe(output.clone())?,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn define(&mut self, definition: Definition) {
        let key = definition.key();
        if let Definition::Process(Process { pid, .. }) = definition {
            self.forget_namesake(pid);
        }
        match (&definition, self.definitions.get(&key)) {
            (Definition::Clock(clock), _) => return self.clock = Some(*clock),
            (Definition::Overhead(now), Some(Definition::Overhead(before))) => {
                self.current.charge(before, now);
            }
            (Definition::Overhead(now), _) => self.current.charge(&Overhead::default(), now),
            _ => {}
        }
        self.definitions.insert(key, definition);
    }

    /// All the events of process `pid` have come.
    pub fn part_with(&mut self, pid: u32) {
        self.stopwatch.iter_mut().for_each(|it| it.forget(pid));
    }

    pub fn event(&mut self, event: &Event<'_>) -> io::Result<()> {
        if let Kind::Loss { until_ns, .. } = event.kind {
            self.gap_until_ns = self.gap_until_ns.max(until_ns);
        }
        self.current.counts.add(event);
        if self.packer.push(event) {
            self.current.chunks.extend(self.packer.take(event.time_ns)?);
        }
        if let Some(slow) = self.stopwatch.as_mut().and_then(|it| it.see(event)) {
            self.trigger_on(slow, event.time_ns);
        }
        Ok(())
    }

    /// One file serves all the triggers that wait for it, so only the earliest is kept.
    pub fn trigger(&mut self, trigger: Trigger) {
        let is_allowed = trigger.reason == Reason::Signal || self.triggers_left > 0;
        if is_allowed && (self.pending.as_ref()).is_none_or(|it| trigger.due_ns < it.due_ns) {
            self.pending = Some(trigger);
        }
    }

    /// Ends the slice, writes the window if that is due, and forgets what has grown too old.
    pub fn advance(&mut self, now_ns: u64) -> io::Result<()> {
        self.end_slice(now_ns)?;
        if let Some(stuck) = self.stopwatch.as_mut().and_then(|it| it.overdue(now_ns)) {
            self.trigger_on(stuck, now_ns);
        }
        if let Some(trigger) = self.pending.take_if(|it| it.due_ns <= now_ns) {
            let end = End {
                time_ns: now_ns,
                reason: trigger.reason.to_string(),
            };
            self.scribe.write(self.window(end, trigger.cause))?;
            self.fresh_from_ns = now_ns.saturating_add(self.keep_ns);
            if trigger.reason != Reason::Signal {
                self.use_up_trigger();
            }
        }
        self.trim(now_ns);
        self.scribe.check()
    }

    pub fn finish(mut self, end: &End) -> io::Result<()> {
        self.end_slice(end.time_ns)?;
        let cause = self.pending.take().map(|it| it.cause);
        let cause = cause.unwrap_or_else(|| match &*end.reason {
            "exit" => "the program ended".to_owned(),
            _ => "the recording was stopped".to_owned(),
        });
        self.scribe.write(self.window(end.clone(), cause))?;
        self.scribe.close()
    }

    /// Slow tasks come in bursts. So the window waits until it would be all new, for as long as
    /// the beginning of this one stays in it.
    fn trigger_on(&mut self, slow: stopwatch::Slow, now_ns: u64) {
        let latest_ns = slow.start_ns.saturating_add(self.keep_ns);
        self.trigger(Trigger {
            due_ns: self.fresh_from_ns.min(latest_ns).max(now_ns),
            reason: Reason::Latency,
            cause: slow.cause,
        });
    }

    /// Over days, a new process may get the pid of one that has ended.
    fn forget_namesake(&mut self, pid: u32) {
        let exit = Exit {
            pid,
            ..Exit::default()
        };
        if self
            .definitions
            .remove(&Definition::Exit(exit).key())
            .is_some()
        {
            let overhead = Overhead {
                pid,
                ..Overhead::default()
            };
            self.definitions
                .remove(&Definition::Overhead(overhead).key());
        }
    }

    fn use_up_trigger(&mut self) {
        self.triggers_left -= 1;
        if self.triggers_left == 0 {
            self.stopwatch = None;
            terminal::warn(
                "--max-triggers is reached: only a signal or the end writes another file",
            );
        }
    }

    fn end_slice(&mut self, now_ns: u64) -> io::Result<()> {
        self.current.chunks.extend(self.packer.take(now_ns)?);
        let slice = std::mem::replace(&mut self.current, Slice::new(now_ns, self.gap_until_ns));
        self.bytes += slice.bytes();
        self.slices.push_back(Arc::new(slice));
        Ok(())
    }

    fn trim(&mut self, now_ns: u64) {
        let from_ns = now_ns.saturating_sub(self.keep_ns);
        while (self.slices.get(1))
            .is_some_and(|it| it.start_ns <= from_ns || self.bytes > self.max_bytes)
            && let Some(oldest) = self.slices.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }

    fn window(&self, end: End, cause: String) -> Window {
        let definitions = self.definitions.values().cloned();
        Window {
            definitions: definitions
                .chain(self.clock.map(Definition::Clock))
                .collect(),
            slices: self.slices.iter().cloned().collect(),
            end,
            cause,
        }
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}
