//! Keeps the window, and decides when it is written.
//!
//! Events are compressed as for a file, and kept in [`Slice`]s of a tenth of a second. A copy of
//! the [`Window`] shares its slices with the recorder, which goes on while a thread writes it.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use trace_analysis::analyses::stopwatch::{LatencyLimit, Slow, Stopwatch};
use trace_format::definition::{Clock, End};
use trace_format::{Definition, Event, Kind, Packed, Packer};

use super::window::{Slice, Window};
use crate::lower::Output;
use crate::sink::background::Background;
use crate::sink::interface::{Counts, Reason, Sink, Trigger};
use crate::sink::output::OutputPath;
use crate::terminal;

/// Bounds the window's memory where `--max-size` does not.
const USUAL_MAX_BYTES: u64 = 256 << 20;

/// A window holds whole slices, so one ends early rather than take more than a part of the room.
const LEAST_SLICES: u64 = 8;

#[derive(Clone)]
pub struct FlightPlan {
    pub keep: Duration,
    pub limits: Vec<LatencyLimit>,
    /// How many files the program's own doings may cause.
    pub max_triggers: u32,
}

pub struct FlightRecorder {
    keep_ns: u64,
    max_bytes: u64,
    packer: Packer,
    window: Window,
    current: Slice,
    /// The size of its chunks so far.
    slice_bytes: u64,
    /// Only the latest is kept, or they would pile up.
    clock: Option<Clock>,
    counts: Counts,
    stopwatch: Option<Stopwatch>,
    pending: Option<Trigger>,
    /// Until then, a window would overlap the last one.
    fresh_from_ns: u64,
    triggers_left: u32,
    /// It takes each window with its end and its cause.
    files: Background<(Window, End, String)>,
    error: Option<io::Error>,
}

impl FlightRecorder {
    pub fn new(output: OutputPath, plan: &FlightPlan, start_ns: u64) -> io::Result<Self> {
        let keep_ns = u64::try_from(plan.keep.as_nanos()).unwrap_or(u64::MAX);
        let max_bytes = output.max_size;
        // One window may wait for a slow disk. After that the rings fill, and the loss is counted.
        let files = Background::new(1, move |windows: Receiver<(Window, End, String)>| {
            (windows.iter().zip(1..)).try_for_each(|((window, end, cause), number)| {
                let file = output.numbered(number);
                let file = file.map_err(|error| io::Error::other(format!("{error:#}")))?;
                window.write(&file, &end, &cause)
            })
        })?;
        Ok(Self {
            keep_ns,
            max_bytes: max_bytes.unwrap_or(USUAL_MAX_BYTES),
            packer: Packer::new()?,
            window: Window::default(),
            current: Slice {
                start_ns,
                ..Slice::default()
            },
            slice_bytes: 0,
            clock: None,
            counts: Counts::default(),
            stopwatch: (!plan.limits.is_empty()).then(|| Stopwatch::new(&plan.limits, keep_ns)),
            pending: None,
            fresh_from_ns: 0,
            triggers_left: plan.max_triggers,
            files,
            error: None,
        })
    }

    /// Slow tasks come in bursts. So the window waits until it would be all new, for as long as
    /// the beginning of this one stays in it.
    fn trigger_on(&mut self, slow: Slow, now_ns: u64) {
        let latest_ns = slow.start_ns.saturating_add(self.keep_ns);
        self.trigger(Trigger {
            due_ns: self.fresh_from_ns.min(latest_ns).max(now_ns),
            reason: Reason::Latency,
            cause: slow.cause,
        });
    }

    fn end_slice(&mut self, now_ns: u64) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)?;
        let mut slice = std::mem::take(&mut self.current);
        (self.current.start_ns, self.slice_bytes) = (now_ns, 0);
        slice.chunks.extend(self.packer.take(now_ns)?);
        slice.counts.bytes = slice.chunks.iter().map(Packed::bytes).sum();
        self.counts.add_all(slice.counts);
        self.window.bytes += slice.counts.bytes;
        self.window.state_bytes += slice.history.threads.bytes();
        self.window.slices.push_back(Arc::new(slice));
        Ok(())
    }

    fn write(&mut self, end: End, cause: String) -> io::Result<()> {
        let mut window = self.window.clone();
        if let Some(clock) = self.clock {
            window.definitions.define(Definition::Clock(clock));
        }
        self.files.write((window, end, cause))
    }
}

impl Output for FlightRecorder {
    fn define(&mut self, definition: Definition) {
        if let Definition::Clock(clock) = definition {
            self.clock = Some(clock);
        } else if let Some((image, Definition::Overhead(total))) =
            self.window.definitions.define(definition)
        {
            (self.current.history.overheads).insert((image.pid, image.process), *total);
        }
    }

    fn event(&mut self, event: &Event<'_>) {
        if self.slice_bytes + self.packer.most_bytes() > self.max_bytes / LEAST_SLICES
            && let Err(error) = self.end_slice(event.time_ns)
        {
            self.error = Some(error);
        }
        let (history, pid) = (&mut self.current.history, event.source.pid);
        match event.kind {
            Kind::Loss { until_ns, .. } if until_ns > event.time_ns => {
                let latest_ns = history.gaps.entry(pid).or_default();
                *latest_ns = until_ns.max(*latest_ns);
            }
            Kind::ImageEnd { image } => drop(history.ended.insert(pid, image)),
            _ => {}
        }
        history.threads.see(event);
        self.current.counts.add(event);
        if self.packer.push(event) {
            match self.packer.take(event.time_ns) {
                Ok(chunk) => {
                    self.slice_bytes += chunk.as_ref().map_or(0, Packed::bytes);
                    self.current.chunks.extend(chunk);
                }
                Err(error) => self.error = Some(error),
            }
        }
        if let Some(slow) = self.stopwatch.as_mut().and_then(|watch| watch.see(event)) {
            self.trigger_on(slow, event.time_ns);
        }
    }
}

impl Sink for FlightRecorder {
    /// The window moves in steps of this length.
    const FLUSH_EVERY_NS: u64 = 100_000_000;

    /// Ends the slice, writes the window if that is due, and forgets what has grown too old.
    fn flush(&mut self, now_ns: u64) -> io::Result<()> {
        self.end_slice(now_ns)?;
        if let Some(stuck) = self
            .stopwatch
            .as_mut()
            .and_then(|watch| watch.overdue(now_ns))
        {
            self.trigger_on(stuck, now_ns);
        }
        if let Some(trigger) = self.pending.take_if(|trigger| trigger.due_ns <= now_ns) {
            let reason = trigger.reason.to_string();
            self.write(
                End {
                    time_ns: now_ns,
                    reason,
                },
                trigger.cause,
            )?;
            self.fresh_from_ns = now_ns.saturating_add(self.keep_ns);
            self.triggers_left -= u32::from(trigger.reason != Reason::Signal);
            if trigger.reason != Reason::Signal && self.triggers_left == 0 {
                self.stopwatch = None;
                terminal::warn(
                    "--max-triggers is reached: only a signal or the end writes another file",
                );
            }
        }
        let from_ns = now_ns.saturating_sub(self.keep_ns);
        while (self.window.slices.get(1)).is_some_and(|next| {
            next.start_ns <= from_ns
                || self.window.bytes > self.max_bytes
                || self.window.state_bytes > USUAL_MAX_BYTES
        }) {
            self.window.drop_oldest();
        }
        self.files.check()
    }

    fn finish(mut self, end: &End) -> io::Result<()> {
        self.end_slice(end.time_ns)?;
        let cause = match (self.pending.take(), &*end.reason) {
            (Some(trigger), _) => trigger.cause,
            (None, "exit") => "the program ended".to_owned(),
            (None, _) => "the recording was stopped".to_owned(),
        };
        self.write(end.clone(), cause)?;
        self.files.close()
    }

    fn counts(&self) -> Counts {
        let bytes = self.window.bytes;
        Counts {
            bytes,
            ..self.counts
        }
    }

    /// One file serves all the triggers that wait for it, so only the earliest is kept.
    fn trigger(&mut self, trigger: Trigger) {
        let is_allowed = trigger.reason == Reason::Signal || self.triggers_left > 0;
        if is_allowed && (self.pending.as_ref()).is_none_or(|first| trigger.due_ns < first.due_ns) {
            self.pending = Some(trigger);
        }
    }
}
