//! Counts one file's events by their raw ids. This is the hot path.

use trace_format::{Event, Kind};

use super::Options;
use super::activity::Use;
use super::copies::Copies;
use super::followers::Followers;
use super::intervals::{Interval, IntervalId, Intervals};
use super::report::{Metric, Readings, Volume};
use super::roster::RawId;
use crate::model::limits::{Bounded, TABLE_ROWS, WAITING_TASKS};
use crate::model::{Losses, Name, Names, Scope, SourceId, Sources};

/// What passed between each pair of workers.
pub type Links = Bounded<(SourceId, RawId, RawId), Volume>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Starts {
    pub all: u64,
    pub stolen: u64,
}

#[derive(Clone, Copy, Debug)]
struct Steal {
    time_ns: u64,
    thief: RawId,
    victim: RawId,
}

/// The steals of a task that has not started.
#[derive(Clone, Debug, Default)]
pub struct Theft {
    last_ns: u64,
    /// Those that count only if the task turns out to have a selected name.
    undecided: Vec<Steal>,
}

#[derive(Clone, Debug)]
pub struct Tally {
    scope: Scope,
    pub sources: Sources,
    pub intervals: Intervals,
    pub starts: Bounded<(SourceId, Name, RawId), Starts>,
    pub thefts: Bounded<(SourceId, u64), Theft>,
    /// Whether some steal did not say which task it took.
    pub has_anonymous_steals: bool,
    pub steals: Links,
    pub copies: Copies,
    pub messages: Links,
    pub migrations: Links,
    pub instants: Bounded<Name, u64>,
    pub counters: Bounded<(SourceId, Name), Readings>,
}

impl Tally {
    /// For one of `files` files.
    pub fn new(options: &Options, scope: Scope, files: usize) -> Self {
        Self {
            sources: Sources::default(),
            intervals: Intervals::new(options, Followers::new(options, &scope, files)),
            starts: Bounded::new(TABLE_ROWS),
            thefts: Bounded::new(WAITING_TASKS),
            has_anonymous_steals: false,
            steals: Bounded::new(TABLE_ROWS),
            copies: Copies::default(),
            messages: Bounded::new(TABLE_ROWS),
            migrations: Bounded::new(TABLE_ROWS),
            instants: Bounded::new(TABLE_ROWS),
            counters: Bounded::new(TABLE_ROWS),
            scope,
        }
    }

    #[inline]
    pub fn add(&mut self, event: &Event<'_>, losses: &Losses, names: &mut Names) {
        let (intervals, scope, now_ns) = (&mut self.intervals, &self.scope, event.time_ns);
        intervals.followers.activity.tick(now_ns, losses);
        if !scope.filter.has_process(event.source.pid) {
            return;
        }
        let Some(source) = self.sources.intern(event.source) else {
            return;
        };
        let id = |metric, number| IntervalId {
            source,
            metric,
            number,
        };
        let (body, span_id) = (|it| id(Metric::Execution, it), |it| id(Metric::Span, it));
        let is_here = || scope.has_time(now_ns) && scope.has_place(event.source, None);
        let is_stray_counted = || is_here() && scope.filter.names.is_empty();
        if let Some(graph) = &mut intervals.followers.graph {
            graph.add(source, &event.kind);
        }
        match event.kind {
            Kind::TaskSubmit { task, name, .. } => {
                intervals.submit(body(task), name.map(|name| names.intern(name)));
            }
            Kind::TaskReady { task, .. } => intervals.ready(body(task), now_ns),
            Kind::TaskStart { task, name, worker } => {
                let name = name.map(|name| names.intern(name));
                self.start(body(task), name, worker, event, losses, names);
            }
            Kind::TaskSuspend { task } => intervals.suspend(body(task), now_ns, losses),
            Kind::TaskResume { task, worker } => {
                intervals.resume(body(task), worker, event, losses);
            }
            Kind::TaskEnd { task } => intervals.end(body(task), now_ns, losses, is_stray_counted),
            Kind::TaskDone { task } => {
                intervals.dequeue(body(task));
                self.thefts.remove(&(source, task));
            }

            Kind::SpanBegin { span, state, name } => {
                let name = names.intern(name);
                let is_chosen = names.is_selected(name) && scope.has_place(event.source, None);
                let span = Interval {
                    state: Some(names.intern(state)),
                    usage: Use::of_state(state),
                    is_chosen,
                    is_counted: is_chosen && scope.has_time(now_ns),
                    ..Interval::new(span_id(span), name, None, event)
                };
                intervals.begin(span, event);
            }
            Kind::SpanEnd { span } => {
                intervals.end(span_id(span), now_ns, losses, is_stray_counted);
            }
            Kind::SpanUnwound { span } => intervals.unwind(span_id(span), now_ns, is_stray_counted),

            Kind::Steal {
                thief,
                victim,
                task,
            } => {
                self.steal(
                    source,
                    Steal {
                        time_ns: now_ns,
                        thief,
                        victim,
                    },
                    task,
                );
            }
            Kind::Copy {
                src,
                dst,
                bytes,
                id,
            } if is_here() => {
                self.copies.begin((source, src, dst), bytes, id, event);
            }
            Kind::CopyEnd { id } => {
                self.copies
                    .end((source, id), event, losses, &mut intervals.outcomes);
            }
            Kind::Migration { src, dst, .. }
                if scope.has_time(now_ns) && scope.has_either(src, dst) =>
            {
                count(&mut self.migrations, (source, src, dst), None);
            }
            Kind::Message {
                src, dst, bytes, ..
            } if scope.has_time(now_ns) && scope.has_either(src, dst) => {
                count(&mut self.messages, (source, src, dst), bytes);
            }

            Kind::Instant { name, .. } if is_here() => {
                let name = names.intern(name);
                if names.is_selected(name) {
                    *self.instants.value_or_spill(name, Name::OTHER) += 1;
                }
            }
            Kind::Counter { name, value } if is_here() => {
                let name = names.intern(name);
                if names.is_selected(name)
                    && let Some(entry) = self.counters.entry((source, name))
                {
                    *entry.or_default() += Readings::one(now_ns, value);
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn start(
        &mut self,
        id: IntervalId,
        name: Option<Name>,
        worker: RawId,
        event: &Event<'_>,
        losses: &Losses,
        names: &Names,
    ) {
        let waiting = self.intervals.dequeue(id);
        let name = name.or(waiting.name).unwrap_or(Name::UNNAMED);
        let is_chosen = names.is_selected(name) && self.scope.has_place(event.source, worker);
        let task = Interval {
            is_chosen,
            is_counted: is_chosen && self.scope.has_time(event.time_ns),
            ..Interval::new(id, name, worker, event)
        };
        let theft = self.thefts.remove(&(id.source, id.number));
        if task.is_counted {
            let spill = (id.source, Name::OTHER, None);
            let starts = self.starts.value_or_spill((id.source, name, worker), spill);
            starts.all += 1;
            let outcomes = &mut self.intervals.outcomes;
            outcomes.wait(&task, Metric::QueueWait, waiting.ready_ns, losses);
            if let Some(theft) = &theft {
                starts.stolen += 1;
                outcomes.wait(&task, Metric::StealToStart, Some(theft.last_ns), losses);
            }
        }
        if let Some(theft) = theft.filter(|_| names.is_selected(name)) {
            (theft.undecided.into_iter()).for_each(|it| self.count_steal(id.source, it));
        }
        self.intervals.begin(task, event);
    }

    fn steal(&mut self, source: SourceId, steal: Steal, task: Option<u64>) {
        self.has_anonymous_steals |= task.is_none();
        let needs_name = !self.scope.filter.names.is_empty();
        if let Some(entry) = task.and_then(|task| self.thefts.entry((source, task))) {
            let theft = entry.or_default();
            theft.last_ns = steal.time_ns;
            theft.undecided.extend(needs_name.then_some(steal));
        }
        if !needs_name {
            self.count_steal(source, steal);
        }
    }

    fn count_steal(
        &mut self,
        source: SourceId,
        Steal {
            time_ns,
            thief,
            victim,
        }: Steal,
    ) {
        if self.scope.has_time(time_ns) && self.scope.has_either(thief, victim) {
            count(&mut self.steals, (source, thief, victim), None);
            if let Some(sketch) = &mut self.intervals.followers.sketch {
                sketch.steal((source, thief, victim), time_ns);
            }
        }
    }
}

fn count(links: &mut Links, link: (SourceId, RawId, RawId), bytes: Option<u64>) {
    *links.value_or_spill(link, (link.0, None, None)) += Volume::one(bytes);
}
