//! Feeds the analysis behind `top`, which runs on a thread of its own.
//!
//! The drain sends it chunks of events and never waits for it. While it is too far behind, events
//! are dropped, and a loss takes their place. Definitions, lifetimes and other losses always pass.
//! The kernel's view goes first, so that it never takes the room of a probe's event.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use trace_analysis::report::{Live, Report};
use trace_format::definition::End;
use trace_format::{Definition, Event, EventChunk, Kind, Packer, Source};

use super::interface::{Counts, Sink};
use super::thread_states::ThreadStates;
use crate::lower::Output;

/// Everything so far, and the time up to which that is.
pub type Snapshot = (Report, u64);

enum Update {
    Definition(Definition),
    /// The events up to this time, and how many they are.
    Events(u64, Option<EventChunk>, u64),
}

/// The sending end of the queue. The analysis ends once every clone is gone.
#[derive(Clone)]
pub struct Feed {
    updates: Sender<Update>,
    /// How many events wait in the queue.
    backlog: Arc<AtomicU64>,
    max_backlog: u64,
}

pub struct Analysis {
    updates: Receiver<Update>,
    backlog: Arc<AtomicU64>,
}

pub fn channel(max_backlog: u64) -> (Feed, Analysis) {
    let ((sender, updates), backlog) = (mpsc::channel(), Arc::<AtomicU64>::default());
    let feed = Feed {
        updates: sender,
        backlog: backlog.clone(),
        max_backlog,
    };
    (feed, Analysis { updates, backlog })
}

impl Analysis {
    /// Shows a snapshot for each `interval` of the recording, and returns the last.
    pub fn run(self, interval: Duration, mut show: impl FnMut(Snapshot)) -> io::Result<Report> {
        let (mut live, mut until_ns, mut shown_ns) = (Live::default(), 0, None);
        for update in self.updates {
            let (watermark_ns, chunk, count) = match update {
                Update::Events(watermark_ns, chunk, count) => (watermark_ns, chunk, count),
                Update::Definition(definition) => {
                    live.define(definition);
                    continue;
                }
            };
            if let Some(chunk) = chunk {
                let mut events = chunk.events().map_err(io::Error::other)?;
                while let Some(event) = events.next_event().map_err(io::Error::other)? {
                    live.event(&event);
                }
            }
            self.backlog.fetch_sub(count, Relaxed);
            until_ns = until_ns.max(watermark_ns);
            if shown_ns.is_none_or(|shown_ns| Duration::from_nanos(until_ns - shown_ns) >= interval)
            {
                show((live.report(until_ns), until_ns));
                shown_ns = Some(until_ns);
            }
        }
        Ok(live.report(until_ns))
    }
}

pub struct LiveSink {
    feed: Feed,
    packer: Packer,
    /// How many events the packer holds.
    packed: u64,
    counts: Counts,
    /// How many waited after the last were sent.
    backlog: u64,
    /// The time of the first of the events that are being dropped, and their number.
    dropped: Option<(u64, u64)>,
    /// How many of the kernel's view are being dropped, once their loss has been announced.
    dropped_kernel: Option<u64>,
    /// The threads' states as of the last flush, and what has changed since.
    threads: ThreadStates,
    changes: ThreadStates,
}

impl LiveSink {
    pub fn new(feed: Feed) -> io::Result<Self> {
        Ok(Self {
            feed,
            packer: Packer::new()?,
            packed: 0,
            counts: Counts::default(),
            backlog: 0,
            dropped: None,
            dropped_kernel: None,
            threads: ThreadStates::default(),
            changes: ThreadStates::default(),
        })
    }

    fn push(&mut self, event: &Event<'_>) {
        self.counts.add(event);
        self.packed += 1;
        if self.packer.push(event) {
            self.send(event.time_ns);
        }
    }

    fn close_gap(&mut self, until_ns: u64) {
        if let Some((time_ns, count)) = self.dropped.take() {
            let kind = Kind::Loss {
                until_ns,
                site: None,
                count: Some(count),
            };
            self.push(&Event {
                time_ns,
                source: Source::default(),
                kind,
            });
        }
    }

    /// One such event makes the threads unknown as the dropping begins, and each flush counts it.
    fn lose_kernel(&mut self, time_ns: u64, count: u64) {
        self.close_gap(time_ns);
        let (until_ns, count) = (time_ns, Some(count));
        self.push(&Event {
            time_ns,
            source: Source::default(),
            kind: Kind::KernelLoss { until_ns, count },
        });
    }

    fn send(&mut self, watermark_ns: u64) {
        let (chunk, count) = (
            self.packer.take_chunk(watermark_ns),
            std::mem::take(&mut self.packed),
        );
        self.backlog = self.feed.backlog.fetch_add(count, Relaxed) + count;
        // If the analysis has failed, `top` says why.
        drop(
            self.feed
                .updates
                .send(Update::Events(watermark_ns, chunk, count)),
        );
    }
}

impl Output for LiveSink {
    fn define(&mut self, definition: Definition) {
        drop(self.feed.updates.send(Update::Definition(definition)));
    }

    fn event(&mut self, event: &Event<'_>) {
        let (kind, most) = (event.kind, self.feed.max_backlog);
        let is_loss = matches!(kind, Kind::Loss { .. } | Kind::KernelLoss { .. });
        let may_drop = !is_loss && !kind.is_lifetime();
        self.changes.see(event);
        let is_crowded = self.backlog > most / 2 || self.dropped_kernel.is_some();
        if may_drop && kind.is_kernel() && is_crowded {
            if self.dropped_kernel.is_none() {
                self.lose_kernel(event.time_ns, 0);
            }
            *self.dropped_kernel.get_or_insert(0) += 1;
        } else if may_drop && self.backlog > most {
            self.dropped.get_or_insert((event.time_ns, 0)).1 += 1;
        } else {
            self.close_gap(event.time_ns);
            self.push(event);
        }
    }
}

impl Sink for LiveSink {
    const FLUSH_EVERY_NS: u64 = 0;
    const OVERHEAD_EVERY_NS: u64 = 500_000_000;

    fn flush(&mut self, watermark_ns: u64) -> io::Result<()> {
        self.close_gap(watermark_ns);
        let mut threads = std::mem::take(&mut self.threads);
        threads.advance(&std::mem::take(&mut self.changes));
        if let Some(count) = self.dropped_kernel.as_mut().map(std::mem::take) {
            self.lose_kernel(watermark_ns, count);
            if self.feed.backlog.load(Relaxed) <= self.feed.max_backlog / 2 {
                self.dropped_kernel = None;
                (threads.events(watermark_ns)).for_each(|event| self.push(&event));
            }
        }
        self.threads = threads;
        self.send(watermark_ns);
        Ok(())
    }

    fn finish(mut self, end: &End) -> io::Result<()> {
        self.flush(end.time_ns)
    }

    fn counts(&self) -> Counts {
        self.counts
    }
}
