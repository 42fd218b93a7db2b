//! Counts one file's events by their raw ids. This is the hot path.

use trace_format::{Event, Kind};

use super::intervals::{IntervalId, Intervals};
use super::report::{Metric, Readings, Volume};
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{Losses, Name, Names, SourceId, Sources};

/// A worker's or a node's id as an event gave it.
pub type RawId = Option<u32>;

/// What passed between each pair of workers or nodes.
pub type Links = Bounded<(SourceId, RawId, RawId), Volume>;

#[derive(Debug)]
pub struct Tally {
    pub sources: Sources,
    pub intervals: Intervals,
    pub starts: Bounded<(SourceId, Name, RawId), u64>,
    pub steals: Links,
    pub copies: Links,
    pub messages: Links,
    pub instants: Bounded<Name, u64>,
    pub counters: Bounded<(SourceId, Name), Readings>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            sources: Sources::default(),
            intervals: Intervals::default(),
            starts: Bounded::new(TABLE_ROWS),
            steals: Bounded::new(TABLE_ROWS),
            copies: Bounded::new(TABLE_ROWS),
            messages: Bounded::new(TABLE_ROWS),
            instants: Bounded::new(TABLE_ROWS),
            counters: Bounded::new(TABLE_ROWS),
        }
    }
}

impl Tally {
    #[inline]
    pub fn add(&mut self, event: &Event<'_>, losses: &Losses, names: &mut Names) {
        let Some(source) = self.sources.intern(event.source) else {
            return;
        };
        let (intervals, now_ns) = (&mut self.intervals, event.time_ns);
        let id = |metric, number| IntervalId {
            source,
            metric,
            number,
        };
        let body = |task| id(Metric::Execution, task);
        let link = |links: &mut Links, from, to, bytes| {
            *links.value_or_spill((source, from, to), (source, None, None)) += Volume::one(bytes);
        };
        match event.kind {
            Kind::TaskSubmit {
                task,
                name: Some(name),
                ..
            } => intervals.submit(body(task), names.intern(name)),
            Kind::TaskReady { task, .. } => intervals.ready(body(task), now_ns),
            Kind::TaskStart { task, name, worker } => {
                let name = name.map(|name| names.intern(name));
                let name = intervals.start(body(task), name, event, losses);
                let spill = (source, Name::OTHER, None);
                *self.starts.value_or_spill((source, name, worker), spill) += 1;
            }
            Kind::TaskSuspend { task } => intervals.suspend(body(task), now_ns),
            Kind::TaskResume { task, .. } => intervals.resume(body(task), event),
            Kind::TaskEnd { task } => intervals.end(body(task), now_ns, losses),
            Kind::TaskDone { task } => intervals.retire(body(task)),

            Kind::SpanBegin { span, state, name } => {
                let (name, state) = (names.intern(name), names.intern(state));
                intervals.begin(id(Metric::Span, span), name, Some(state), event);
            }
            Kind::SpanEnd { span } => intervals.end(id(Metric::Span, span), now_ns, losses),
            Kind::SpanUnwound { span } => intervals.unwind(id(Metric::Span, span), now_ns),

            Kind::Steal { thief, victim, .. } => link(&mut self.steals, thief, victim, None),
            Kind::Copy {
                src, dst, bytes, ..
            } => link(&mut self.copies, src, dst, bytes),
            Kind::Message {
                src, dst, bytes, ..
            } => link(&mut self.messages, src, dst, bytes),

            Kind::Instant { name, .. } => {
                let name = names.intern(name);
                *self.instants.value_or_spill(name, Name::OTHER) += 1;
            }
            Kind::Counter { name, value } => {
                if let Some(entry) = self.counters.entry((source, names.intern(name))) {
                    *entry.or_default() += Readings::one(now_ns, value);
                }
            }
            _ => {}
        }
    }
}
