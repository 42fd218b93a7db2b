//! Pairs the events of tasks and spans into durations, and sets aside those in doubt.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use trace_format::Event;

use super::distribution::Distribution;
use super::nesting::{FrameId, Nesting};
use super::report::{Metric, Reason};
use crate::model::limits::{self, Bounded, Excess};
use crate::model::{Losses, Name, SourceId};

/// What a histogram is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    pub metric: Metric,
    pub name: Name,
    /// Of a span.
    pub state: Option<Name>,
}

/// A task's body or a span. The two are numbered apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntervalId {
    pub source: SourceId,
    pub metric: Metric,
    pub number: u64,
}

/// A task that has not started.
#[derive(Debug, Default)]
struct Waiting {
    name: Option<Name>,
    ready_ns: Option<u64>,
}

#[derive(Debug)]
struct Open {
    series: Series,
    start_ns: u64,
    /// When it last began, was suspended or was resumed.
    changed_ns: u64,
    /// `None` while suspended.
    frame: Option<FrameId>,
    running_ns: u64,
    self_ns: u64,
    out_of_order: bool,
}

impl Open {
    /// Ends the current segment, whether it ran or was suspended.
    fn pause(&mut self, now_ns: u64, nesting: &mut Nesting) {
        self.out_of_order |= now_ns < self.changed_ns;
        if let Some(frame) = self.frame.take() {
            let segment_ns = now_ns.saturating_sub(self.changed_ns);
            let self_ns = nesting.leave(frame, now_ns).min(segment_ns);
            self.running_ns = self.running_ns.saturating_add(segment_ns);
            self.self_ns = self.self_ns.saturating_add(self_ns);
        }
        self.changed_ns = now_ns;
    }
}

/// What became of a file's intervals.
#[derive(Debug)]
pub struct Outcomes {
    pub measured: Bounded<(SourceId, Series), Distribution>,
    pub set_aside: HashMap<(SourceId, Metric, Reason), u64>,
}

impl Outcomes {
    fn measure(&mut self, source: SourceId, series: Series, duration_ns: u64, self_ns: u64) {
        if let Some(entry) = self.measured.entry((source, series)) {
            entry.or_default().record(duration_ns, self_ns);
        }
    }

    fn reject(&mut self, source: SourceId, metric: Metric, reason: Reason) {
        *self.set_aside.entry((source, metric, reason)).or_default() += 1;
    }
}

#[derive(Debug)]
pub struct Intervals {
    waiting: Bounded<IntervalId, Waiting>,
    open: Bounded<IntervalId, Open>,
    nesting: Nesting,
    outcomes: Outcomes,
}

impl Default for Intervals {
    fn default() -> Self {
        Self {
            waiting: Bounded::new(limits::WAITING_TASKS),
            open: Bounded::new(limits::OPEN_INTERVALS),
            nesting: Nesting::default(),
            outcomes: Outcomes {
                measured: Bounded::new(limits::HISTOGRAMS),
                set_aside: HashMap::default(),
            },
        }
    }
}

impl Intervals {
    pub fn submit(&mut self, task: IntervalId, name: Name) {
        if let Some(entry) = self.waiting.entry(task) {
            entry.or_default().name = Some(name);
        }
    }

    pub fn ready(&mut self, task: IntervalId, now_ns: u64) {
        // A suspended task may pass through a queue again.
        if self.open.get(&task).is_none()
            && let Some(entry) = self.waiting.entry(task)
        {
            entry.or_default().ready_ns.get_or_insert(now_ns);
        }
    }

    /// Forgets a task that had no body to start.
    pub fn retire(&mut self, task: IntervalId) {
        self.waiting.remove(&task);
    }

    /// Ends a task's wait and begins its execution. Returns the name that it goes by.
    pub fn start(
        &mut self,
        task: IntervalId,
        name: Option<Name>,
        event: &Event<'_>,
        losses: &Losses,
    ) -> Name {
        let waiting = self.waiting.remove(&task).unwrap_or_default();
        let name = name.or(waiting.name).unwrap_or(Name::UNNAMED);
        let wait_ns = match waiting.ready_ns {
            None => Err(Reason::NoReady),
            Some(ready_ns) if losses.any_since(ready_ns) => Err(Reason::InGap),
            Some(ready_ns) => (event.time_ns.checked_sub(ready_ns)).ok_or(Reason::OutOfOrder),
        };
        let (metric, state) = (Metric::QueueWait, None);
        let series = Series {
            metric,
            name,
            state,
        };
        match wait_ns {
            Ok(wait_ns) => self.outcomes.measure(task.source, series, wait_ns, wait_ns),
            Err(reason) => self.outcomes.reject(task.source, metric, reason),
        }
        self.begin(task, name, state, event);
        name
    }

    pub fn begin(&mut self, id: IntervalId, name: Name, state: Option<Name>, event: &Event<'_>) {
        let Some(entry) = self.open.entry(id) else {
            return;
        };
        let metric = id.metric;
        let open = Open {
            series: Series {
                metric,
                name,
                state,
            },
            start_ns: event.time_ns,
            changed_ns: event.time_ns,
            frame: Some(self.nesting.enter(event.source, event.time_ns)),
            running_ns: 0,
            self_ns: 0,
            out_of_order: false,
        };
        match entry {
            Entry::Vacant(entry) => _ = entry.insert(open),
            Entry::Occupied(mut entry) => {
                let unended = entry.insert(open);
                self.abandon(id, unended, Reason::NoEnd, event.time_ns);
            }
        }
    }

    pub fn suspend(&mut self, task: IntervalId, now_ns: u64) {
        if let Some(open) = self.open.get_mut(&task) {
            open.out_of_order |= open.frame.is_none();
            open.pause(now_ns, &mut self.nesting);
        }
    }

    pub fn resume(&mut self, task: IntervalId, event: &Event<'_>) {
        if let Some(open) = self.open.get_mut(&task) {
            open.out_of_order |= open.frame.is_some();
            open.pause(event.time_ns, &mut self.nesting);
            open.frame = Some(self.nesting.enter(event.source, event.time_ns));
        }
    }

    pub fn end(&mut self, id: IntervalId, now_ns: u64, losses: &Losses) {
        let outcomes = &mut self.outcomes;
        let Some(mut open) = self.open.remove(&id) else {
            return outcomes.reject(id.source, id.metric, Reason::NoStart);
        };
        open.pause(now_ns, &mut self.nesting);
        if losses.any_since(open.start_ns) {
            outcomes.reject(id.source, id.metric, Reason::InGap);
        } else if open.out_of_order {
            outcomes.reject(id.source, id.metric, Reason::OutOfOrder);
        } else {
            outcomes.measure(id.source, open.series, open.running_ns, open.self_ns);
        }
    }

    pub fn unwind(&mut self, span: IntervalId, now_ns: u64) {
        match self.open.remove(&span) {
            Some(open) => self.abandon(span, open, Reason::Unwound, now_ns),
            None => (self.outcomes).reject(span.source, span.metric, Reason::Unwound),
        }
    }

    fn abandon(&mut self, id: IntervalId, open: Open, reason: Reason, now_ns: u64) {
        if let Some(frame) = open.frame {
            self.nesting.abandon(frame, now_ns);
        }
        self.outcomes.reject(id.source, id.metric, reason);
    }

    pub fn finish(mut self, excess: &mut Excess) -> Outcomes {
        excess.add(self.waiting.excess());
        for (id, _) in self.open.finish(excess) {
            self.outcomes.reject(id.source, id.metric, Reason::NoEnd);
        }
        self.outcomes
    }
}
