//! Makes the event that a probe stands for.

use std::borrow::Cow;
use std::io;

use foldhash::HashMap;
use trace_format::definition::{Coverage, subject};
use trace_format::{Definition, Event, Kind, Source};

use super::Sink;
use super::definitions::{self, StealCoverage};
use super::recent::Recent;
use super::tasks::{Stage, Tasks};
use super::values::{Names, Values};
use super::workers::Workers;
use crate::profile::{EventKind, Field, Profile};

/// Bounds the spans that one thread has begun and not ended.
const MAX_OPEN_SPANS: usize = 4096;

/// What is remembered of one runtime in one process.
#[derive(Default)]
pub struct Runtime {
    tasks: Tasks,
    workers: Workers,
    steal_coverage: StealCoverage,
    spans_by_id: Recent<u64, { 1 << 20 }>,
    /// For each thread, the names and ids of its open spans, innermost last.
    spans_by_thread: HashMap<u32, Vec<(String, u64)>>,
    last_span: u64,
}

/// One action of one hit.
pub struct Context<'a, S> {
    pub pid: u32,
    pub profile: &'a Profile,
    pub values: Values<'a>,
    pub names: &'a mut Names,
    pub sink: &'a mut S,
}

impl<'a, S: Sink> Context<'a, S> {
    pub fn text(&mut self, field: Field) -> Option<Cow<'a, str>> {
        self.values.text(field, self.names)
    }

    fn emit(&mut self, kind: Kind<'_>) -> io::Result<()> {
        self.sink.event(&self.event(kind))
    }

    fn event<'k>(&self, kind: Kind<'k>) -> Event<'k>
    where
        'a: 'k,
    {
        let source = Source {
            pid: self.pid,
            tid: self.values.hit.tid,
            runtime: &self.profile.name,
        };
        Event {
            time_ns: self.values.hit.time_ns,
            source,
            kind,
        }
    }
}

impl Runtime {
    pub fn cover(&mut self, profile: &Profile, coverage: Coverage, sink: &mut impl Sink) {
        if coverage.subject == subject::STEALS {
            self.steal_coverage.plan(profile, coverage, sink);
        } else {
            sink.define(Definition::Coverage(coverage));
        }
    }

    pub fn take_unresolved_steals(&mut self) -> impl Iterator<Item = (u32, Kind<'static>)> {
        self.workers.take_postponed_steals()
    }

    /// Returns the id of the span, if the event is a [`EventKind::Span`].
    pub fn lower(
        &mut self,
        kind: EventKind,
        mut cx: Context<'_, impl Sink>,
    ) -> io::Result<Option<u64>> {
        let values = cx.values;
        let is_readable = |field: &Field| field.is_text() || values.number(*field).is_some();
        match values.holds() {
            Some(false) => Ok(None),
            Some(true) if kind == EventKind::Span => {
                self.begin_span(&mut cx).map(|(_, span)| Some(span))
            }
            Some(true) if kind.fields().0.iter().all(is_readable) || kind == EventKind::Counter => {
                self.emit(kind, &mut cx).map(|()| None)
            }
            // A table's row that cannot be read is of a runtime that is not set up yet.
            _ if values.hit.tid == 0 => Ok(None),
            _ => cx
                .emit(Kind::Loss {
                    until_ns: values.hit.time_ns,
                    site: Some(values.hit.site),
                    count: Some(1),
                })
                .map(|()| None),
        }
    }

    fn emit(&mut self, kind: EventKind, cx: &mut Context<'_, impl Sink>) -> io::Result<()> {
        use EventKind as E;
        use Field as F;

        let (values, tid) = (cx.values, cx.values.hit.tid);
        let required = |field| values.number(field).unwrap_or_default();
        let signed = |field| values.number(field).map(u64::cast_signed);
        let name;
        let event = match kind {
            E::Worker | E::WorkerStart | E::Node | E::Scheduler => {
                self.define(kind, cx);
                return Ok(());
            }
            E::TaskSubmit => {
                name = cx.text(F::Name);
                let task = self.tasks.advance(required(F::Task), Stage::Submitted);
                Kind::TaskSubmit {
                    task,
                    name: name.as_deref(),
                    priority: signed(F::Priority),
                }
            }
            E::TaskReady => Kind::TaskReady {
                task: self.tasks.advance(required(F::Task), Stage::Ready),
                priority: signed(F::Priority),
            },
            E::TaskStart => {
                name = cx.text(F::Name);
                let (task, worker) = (
                    self.tasks.start(tid, values.number(F::Task)),
                    self.running_worker(cx),
                );
                self.workers
                    .settle_steals(tid, task, worker)
                    .try_for_each(|steal| cx.emit(steal))?;
                Kind::TaskStart {
                    task,
                    name: name.as_deref(),
                    worker,
                }
            }
            E::TaskSuspend => Kind::TaskSuspend {
                task: self.tasks.suspend(tid, values.number(F::Task)).1,
            },
            E::TaskResume => Kind::TaskResume {
                task: self.tasks.resume(tid, required(F::Task)),
                worker: self.running_worker(cx),
            },
            E::TaskEnd => Kind::TaskEnd {
                task: self.tasks.end(tid, values.number(F::Task)),
            },
            E::TaskDone => Kind::TaskDone {
                task: self.tasks.retire(required(F::Task)),
            },
            E::Dependency => Kind::Dependency {
                before: self.tasks.current(required(F::Before)),
                after: self.tasks.advance(required(F::After), Stage::Named),
                implicit: required(F::Implicit) != 0,
            },
            E::Tag => Kind::Tag {
                tag: required(F::Tag),
                task: self.tasks.advance(required(F::Task), Stage::Named),
            },
            E::TagDependency => Kind::TagDependency {
                before: required(F::Before),
                after: required(F::After),
            },
            E::TagDone => Kind::TagDone {
                tag: required(F::Tag),
            },
            E::Steal => {
                let task = values
                    .number(F::Task)
                    .map(|it| self.tasks.advance(it, Stage::Named));
                let (thief, victim) = (self.worker(F::Thief, cx), values.id(F::Victim));
                if thief.is_none() && !values.has(F::Thief) && cx.profile.tasks_name_workers() {
                    self.workers.postpone_steal(tid, victim, task);
                    return Ok(());
                }
                Kind::Steal {
                    thief,
                    victim,
                    task,
                }
            }
            E::Copy => Kind::Copy {
                src: values.id(F::Src),
                dst: values.id(F::Dst),
                bytes: values.number(F::Bytes),
                id: values.number(F::Id),
            },
            E::CopyEnd => Kind::CopyEnd {
                id: required(F::Id),
            },
            E::Message => Kind::Message {
                src: self.worker(F::Src, cx),
                dst: self.worker(F::Dst, cx),
                bytes: values.number(F::Bytes),
                id: values.number(F::Id),
            },
            E::MessageReceive => Kind::MessageReceive {
                id: required(F::Id),
            },
            E::Span | E::SpanBegin => return self.open_span(cx),
            E::SpanEnd => Kind::SpanEnd {
                span: self.close_span(cx),
            },
            E::Instant => {
                let name = cx.text(F::Name).unwrap_or_default();
                let instant = cx.event(Kind::Instant {
                    name: &name,
                    args: &[],
                });
                return values.with_args(cx.names, |args| {
                    cx.sink.event(&Event {
                        kind: Kind::Instant { name: &name, args },
                        ..instant
                    })
                });
            }
            E::Counter => {
                name = cx.text(F::Name);
                Kind::Counter {
                    name: name.as_deref().unwrap_or_default(),
                    value: signed(F::Value),
                }
            }
        };
        cx.emit(event)
    }

    fn define(&mut self, kind: EventKind, cx: &mut Context<'_, impl Sink>) {
        let tid = cx.values.hit.tid;
        match (kind, cx.values.id(Field::Id)) {
            (EventKind::Scheduler, _) => {
                let name = cx.text(Field::Name).unwrap_or_default();
                self.steal_coverage
                    .see_scheduler(cx.profile, &name, cx.sink);
            }
            (_, None) => {}
            (EventKind::Node, Some(id)) => definitions::define_node(cx, id),
            (EventKind::WorkerStart, Some(id)) => {
                self.workers.learn(tid, id);
                definitions::define_worker(cx, id, Some(tid));
            }
            (_, Some(id)) => definitions::define_worker(cx, id, None),
        }
    }

    /// The worker that `field` gives or, without that field, the one that this thread is.
    fn worker(&mut self, field: Field, cx: &mut Context<'_, impl Sink>) -> Option<u32> {
        if cx.values.has(field) {
            return cx.values.id(field);
        }
        let tid = cx.values.hit.tid;
        self.workers.of_thread(tid).or_else(|| {
            let id = cx
                .profile
                .leaves_workers_unnumbered()
                .then(|| self.workers.number(tid))?;
            definitions::define_thread(cx, id);
            Some(id)
        })
    }

    fn running_worker(&mut self, cx: &mut Context<'_, impl Sink>) -> Option<u32> {
        self.worker(Field::Worker, cx)
            .inspect(|it| self.workers.learn(cx.values.hit.tid, *it))
    }

    fn begin_span<'a>(
        &mut self,
        cx: &mut Context<'a, impl Sink>,
    ) -> io::Result<(Cow<'a, str>, u64)> {
        let (state, name) = (
            cx.text(Field::State),
            cx.text(Field::Name).unwrap_or_default(),
        );
        let is_function = matches!(
            cx.values.action.role,
            crate::plan::Role::Event {
                kind: EventKind::Span,
                ..
            }
        );
        let state = state
            .as_deref()
            .unwrap_or(if is_function { "function" } else { "user" });
        let span = self.fresh_span();
        cx.emit(Kind::SpanBegin {
            span,
            state,
            name: &name,
        })?;
        Ok((name, span))
    }

    fn open_span(&mut self, cx: &mut Context<'_, impl Sink>) -> io::Result<()> {
        let (name, span) = self.begin_span(cx)?;
        if let Some(id) = cx.values.number(Field::Id) {
            self.spans_by_id.insert(id, span);
            return Ok(());
        }
        let open = self.spans_by_thread.entry(cx.values.hit.tid).or_default();
        if open.len() == MAX_OPEN_SPANS {
            open.drain(..MAX_OPEN_SPANS / 2);
        }
        open.push((name.into_owned(), span));
        Ok(())
    }

    /// An end with no beginning gets an id of its own, and so pairs with nothing.
    fn close_span(&mut self, cx: &mut Context<'_, impl Sink>) -> u64 {
        let found = match cx.values.number(Field::Id) {
            Some(id) => self.spans_by_id.remove(id),
            None => {
                let name = cx.text(Field::Name);
                let open = self.spans_by_thread.entry(cx.values.hit.tid).or_default();
                let at = open
                    .iter()
                    .rposition(|(it, _)| name.as_ref().is_none_or(|name| it == name));
                at.map(|at| open.remove(at).1)
            }
        };
        found.unwrap_or_else(|| self.fresh_span())
    }

    fn fresh_span(&mut self) -> u64 {
        self.last_span += 1;
        self.last_span
    }
}
