//! The first half of the hot path: numbers the names and sources of one file's events, and counts
//! those that belong to no task or span. The rest become steps for the tracker.

use trace_format::{Event, Kind, Source};

use super::activity::Use;
use super::copies::Copies;
use super::graph::Tie;
use super::intervals::IntervalId;
use super::nesting::Thread;
use super::report::{Metric, Readings, Volume};
use super::roster::RawId;
use super::step::{Action, Start, Step, TaskName};
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{LatestLoss, Losses, Name, Names, Scope, SourceId, Sources};

/// What passed between each pair of workers.
pub type Links = Bounded<(SourceId, RawId, RawId), Volume>;

#[derive(Clone, Debug)]
pub struct Tally {
    scope: Scope,
    /// As the tracker knows it.
    loss: LatestLoss,
    pub sources: Sources,
    pub copies: Copies,
    pub messages: Links,
    pub migrations: Links,
    pub instants: Bounded<Name, u64>,
    pub counters: Bounded<(SourceId, Name), Readings>,
}

impl Tally {
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            loss: LatestLoss::default(),
            sources: Sources::default(),
            copies: Copies::default(),
            messages: Bounded::new(TABLE_ROWS),
            migrations: Bounded::new(TABLE_ROWS),
            instants: Bounded::new(TABLE_ROWS),
            counters: Bounded::new(TABLE_ROWS),
        }
    }

    /// Adds at least one step.
    #[inline(always)]
    pub fn add(
        &mut self,
        event: &Event<'_>,
        losses: &Losses,
        names: &mut Names,
        steps: &mut Vec<Step>,
    ) {
        let step = |action| Step {
            time_ns: event.time_ns,
            action,
        };
        if self.loss != losses.latest() {
            self.loss = losses.latest();
            steps.push(step(Action::Loss(self.loss)));
        }
        let step = steps.push_mut(step(Action::Nothing));
        if self.scope.filter.has_process(event.source.pid)
            && let Some(source) = self.sources.intern(event.source)
        {
            self.sort(event, source, names, &mut step.action);
        }
    }

    /// Counts the event here, or sets the tracker's `action`. Returning that instead would write
    /// the fields of every variant for each event.
    #[inline(always)]
    fn sort(
        &mut self,
        event: &Event<'_>,
        source: SourceId,
        names: &mut Names,
        action: &mut Action,
    ) {
        let (scope, now_ns) = (&self.scope, event.time_ns);
        let Source { pid, tid, .. } = event.source;
        let thread = Thread { pid, tid };
        let id = |metric, number| IntervalId {
            source,
            metric,
            number,
        };
        let (body, span_id) = (|it| id(Metric::Execution, it), |it| id(Metric::Span, it));
        match event.kind {
            Kind::TaskSubmit { task, name, .. } => {
                *action = Action::Submit {
                    task: body(task),
                    name: name.map(|name| TaskName::new(names.intern(name), names)),
                };
            }
            Kind::TaskReady { task, .. } => *action = Action::Ready(body(task)),
            Kind::TaskStart { task, name, worker } => {
                *action = Action::Start(Start {
                    task: body(task),
                    thread,
                    worker,
                    name: name.map(|name| TaskName::new(names.intern(name), names)),
                    is_in_place: scope.has_place(event.source, worker),
                });
            }
            Kind::TaskSuspend { task } => *action = Action::Suspend(body(task)),
            Kind::TaskResume { task, worker } => {
                *action = Action::Resume {
                    task: body(task),
                    thread,
                    worker,
                };
            }
            Kind::TaskEnd { task } => {
                *action = Action::End {
                    id: body(task),
                    is_selected: scope.has_nameless(event),
                };
            }
            Kind::TaskDone { task } => *action = Action::Done(body(task)),

            Kind::SpanBegin { span, state, name } => {
                let name = names.intern(name);
                *action = Action::Begin {
                    span: span_id(span),
                    thread,
                    name,
                    state: names.intern(state),
                    usage: Use::of_state(state),
                    is_chosen: names.is_selected(name) && scope.has_place(event.source, None),
                };
            }
            Kind::SpanEnd { span } => {
                *action = Action::End {
                    id: span_id(span),
                    is_selected: scope.has_nameless(event),
                };
            }
            Kind::SpanUnwound { span } => {
                *action = Action::Unwind {
                    span: span_id(span),
                    is_selected: scope.has_nameless(event),
                };
            }

            Kind::Dependency { before, after, .. } => {
                *action = Action::Tie(source, Tie::Tasks { before, after });
            }
            Kind::Tag { tag, task } => *action = Action::Tie(source, Tie::Tag { tag, task }),
            Kind::TagDependency { before, after } => {
                *action = Action::Tie(source, Tie::Tags { before, after });
            }
            Kind::TagDone { tag } => *action = Action::Tie(source, Tie::TagDone { tag }),

            Kind::Steal {
                thief,
                victim,
                task,
            } => {
                *action = Action::Steal {
                    source,
                    thief,
                    victim,
                    task,
                };
            }
            Kind::CopyEnd { id } => {
                if let Some(copy) = self.copies.end((source, id), now_ns, self.loss) {
                    *action = Action::Copied(source, copy);
                }
            }
            Kind::Copy {
                src,
                dst,
                bytes,
                id,
            } if scope.has_event(event) => {
                (self.copies).begin((source, src, dst), bytes, id, tid, now_ns);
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

            Kind::Instant { name, .. } if scope.has_event(event) => {
                let name = names.intern(name);
                if names.is_selected(name) {
                    *self.instants.value_or_spill(name, Name::OTHER) += 1;
                }
            }
            Kind::Counter { name, value } if scope.has_event(event) => {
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
}

pub fn count(links: &mut Links, link: (SourceId, RawId, RawId), bytes: Option<u64>) {
    *links.value_or_spill(link, (link.0, None, None)) += Volume::one(bytes);
}
