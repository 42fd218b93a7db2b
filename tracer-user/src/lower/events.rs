//! Makes the event that a probe stands for.

use std::borrow::Cow;
use std::io;

use trace_format::definition::{Coverage, subject};
use trace_format::{Definition, Event, Kind};
use tracer_plan::profile::{EventKind, Field, Profile};

use super::Sink;
use super::accesses::Accesses;
use super::context::Context;
use super::definitions::{self, StealCoverage};
use super::recent::Recent;
use super::spans::{OpenSpan, Spans};
use super::tasks::{Stage, Tasks};
use super::workers::Workers;

/// What is remembered of one runtime in one process.
#[derive(Default)]
pub struct Runtime {
    /// A library may link a runtime that it never uses, whose zeros must not pass for the
    /// program's. So what the probes cover is held back until the runtime is in use.
    held_coverage: Vec<Coverage>,
    pub is_in_use: bool,
    tasks: Tasks,
    workers: Workers,
    steal_coverage: StealCoverage,
    pub spans: Spans,
    accesses: Accesses,
    /// Under a shared queue, the worker that made each waiting task.
    creators: Recent<u32, { 1 << 22 }>,
    /// The ids of the copies under way. Where a runtime ends one, it may do other things too.
    open_copies: Recent<(), { 1 << 16 }>,
}

impl Runtime {
    pub fn cover(&mut self, profile: &Profile, coverage: Coverage, sink: &mut impl Sink) {
        if !self.is_in_use {
            self.held_coverage.push(coverage);
        } else if coverage.subject == subject::STEALS {
            self.steal_coverage.plan(profile, coverage, sink);
        } else {
            sink.define(Definition::Coverage(coverage));
        }
    }

    pub fn is_present(&self) -> bool {
        self.is_in_use || !self.held_coverage.is_empty()
    }

    pub fn mark_in_use(&mut self, profile: &Profile, sink: &mut impl Sink) {
        self.is_in_use = true;
        for coverage in std::mem::take(&mut self.held_coverage) {
            self.cover(profile, coverage, sink);
        }
    }

    pub fn take_unresolved_steals(&mut self) -> impl Iterator<Item = (u32, Kind<'static>)> {
        self.workers.take_postponed_steals()
    }

    /// Returns the span, if the event is a [`EventKind::Span`].
    pub fn lower(
        &mut self,
        kind: EventKind,
        mut cx: Context<'_, impl Sink>,
    ) -> io::Result<Option<OpenSpan>> {
        let values = cx.values;
        let is_readable = |field: &Field| field.is_text() || values.number(*field).is_some();
        match values.holds() {
            Some(false) => Ok(None),
            Some(true) if kind == EventKind::Span => self
                .begin_span("function", &mut cx)
                .map(|(_, span)| Some(span)),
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
        let (handle, id, bytes) = (
            || values.number(F::Task),
            || values.number(F::Id),
            || values.number(F::Bytes),
        );
        let event = match kind {
            E::Worker | E::WorkerStart | E::Node | E::Scheduler | E::Name => {
                self.define(kind, cx);
                None
            }
            E::TaskCreate => {
                self.tasks.create(required(F::Task));
                None
            }
            E::TaskSubmit => return self.submit_task(required(F::Task), cx),
            E::TaskReady => Some(Kind::TaskReady {
                task: self.tasks.advance(required(F::Task), Stage::Ready),
                priority: values.signed(F::Priority),
            }),
            E::TaskDequeue => self
                .tasks
                .dequeue(tid, handle())
                .map(|task| Kind::TaskDone { task }),
            E::TaskStart => return self.start_task(cx),
            E::TaskSuspend => Some(Kind::TaskSuspend {
                task: self.tasks.suspend(tid, required(F::Task)),
            }),
            E::TaskResume => Some(Kind::TaskResume {
                task: self.tasks.resume(tid, required(F::Task)),
                worker: self.running_worker(cx),
            }),
            E::TaskEnd => match values.number(F::Frame) {
                Some(frame) => self
                    .tasks
                    .end_at(tid, frame)
                    .map(|task| Kind::TaskEnd { task }),
                None => Some(Kind::TaskEnd {
                    task: self.tasks.end(tid, handle()),
                }),
            },
            E::TaskDone => Some(Kind::TaskDone {
                task: self.tasks.retire(required(F::Task)),
            }),
            E::Dependency => Some(Kind::Dependency {
                before: self.tasks.current(required(F::Before)),
                after: self.tasks.advance(required(F::After), Stage::Named),
                implicit: required(F::Implicit) != 0,
            }),
            E::Access => return self.access(required(F::Data), cx),
            E::Tag => Some(Kind::Tag {
                tag: required(F::Tag),
                task: self.tasks.advance(required(F::Task), Stage::Named),
            }),
            E::TagDependency => Some(Kind::TagDependency {
                before: required(F::Before),
                after: required(F::After),
            }),
            E::TagDone => Some(Kind::TagDone {
                tag: required(F::Tag),
            }),
            E::Steal => self.steal(cx),
            E::Copy => {
                id().inspect(|id| self.open_copies.insert(*id, ()));
                Some(Kind::Copy {
                    src: values.id(F::Src),
                    dst: values.id(F::Dst),
                    bytes: bytes(),
                    id: id(),
                })
            }
            E::CopyEnd => self
                .open_copies
                .remove(required(F::Id))
                .map(|()| Kind::CopyEnd {
                    id: required(F::Id),
                }),
            E::Message => Some(Kind::Message {
                src: self.worker(F::Src, cx),
                dst: self.worker(F::Dst, cx),
                bytes: bytes(),
                id: id(),
            }),
            E::MessageReceive => Some(Kind::MessageReceive {
                id: required(F::Id),
            }),
            E::Span | E::SpanBegin => {
                let (name, span) = self.begin_span("user", cx)?;
                self.spans.open(span, id(), &name);
                None
            }
            E::SpanEnd => Some(Kind::SpanEnd {
                span: self.spans.close(tid, id(), cx.text(F::Name).as_deref()),
            }),
            E::Instant => {
                let name = &cx.text(F::Name).unwrap_or_default();
                let instant = cx.event(Kind::Instant { name, args: &[] });
                return values.with_args(cx.names, |args| {
                    cx.sink.event(&Event {
                        kind: Kind::Instant { name, args },
                        ..instant
                    })
                });
            }
            E::Counter => {
                let name = &cx.text(F::Name).unwrap_or_default();
                return cx.emit(Kind::Counter {
                    name,
                    value: values.signed(F::Value),
                });
            }
        };
        event.map_or(Ok(()), |event| cx.emit(event))
    }

    fn submit_task(&mut self, handle: u64, cx: &mut Context<'_, impl Sink>) -> io::Result<()> {
        let task = self.tasks.advance(handle, Stage::Submitted);
        if cx.profile.has_shared_queue
            && let Some(creator) = self.worker(Field::Worker, cx)
        {
            self.creators.insert(task, creator);
        }
        let name = cx.text(Field::Name);
        cx.emit(Kind::TaskSubmit {
            task,
            name: name.as_deref(),
            priority: cx.values.signed(Field::Priority),
        })
    }

    fn start_task(&mut self, cx: &mut Context<'_, impl Sink>) -> io::Result<()> {
        let (values, tid) = (cx.values, cx.values.hit.tid);
        let task = self
            .tasks
            .start(tid, values.number(Field::Task), values.number(Field::Frame));
        let worker = self.running_worker(cx);
        self.workers
            .settle_steals(tid, task, worker)
            .try_for_each(|steal| cx.emit(steal))?;
        if let Some(creator) = self.creators.remove(task).filter(|it| Some(*it) != worker) {
            cx.emit(Kind::Migration {
                src: Some(creator),
                dst: worker,
                task: Some(task),
            })?;
        }
        let name = cx.text(Field::Name);
        cx.emit(Kind::TaskStart {
            task,
            name: name.as_deref(),
            worker,
        })
    }

    fn steal(&mut self, cx: &mut Context<'_, impl Sink>) -> Option<Kind<'static>> {
        let (thief, victim) = (self.worker(Field::Thief, cx), cx.values.id(Field::Victim));
        let task = cx
            .values
            .number(Field::Task)
            .map(|it| self.tasks.advance(it, Stage::Named));
        if thief.is_none() && !cx.values.has(Field::Thief) && cx.profile.tasks_name_workers() {
            self.workers.postpone_steal(cx.values.hit.tid, victim, task);
            return None;
        }
        Some(Kind::Steal {
            thief,
            victim,
            task,
        })
    }

    /// One task takes the data, and the same one or a `releaser` gives it back.
    fn access(&mut self, data: u64, cx: &mut Context<'_, impl Sink>) -> io::Result<()> {
        let mut named = |field| {
            cx.values
                .number(field)
                .map(|it| self.tasks.advance(it, Stage::Named))
        };
        let Some(after) = named(Field::Task) else {
            self.accesses.forget(data);
            return Ok(());
        };
        let releaser = named(Field::Releaser).unwrap_or(after);
        let awaited =
            self.accesses
                .add(data, releaser, cx.values.number(Field::Group).unwrap_or(0));
        let edges = awaited
            .into_iter()
            .map(|before| (before, after))
            .chain([(after, releaser)]);
        edges
            .filter(|(before, after)| before != after)
            .try_for_each(|(before, after)| {
                cx.emit(Kind::Dependency {
                    before,
                    after,
                    implicit: true,
                })
            })
    }

    fn define(&mut self, kind: EventKind, cx: &mut Context<'_, impl Sink>) {
        let tid = cx.values.hit.tid;
        match (kind, cx.values.id(Field::Id)) {
            (EventKind::Scheduler, _) => {
                let name = cx.text(Field::Name).unwrap_or_default();
                self.steal_coverage
                    .see_scheduler(cx.profile, &name, cx.sink);
            }
            (EventKind::WorkerStart, None) => {
                self.worker(Field::Id, cx);
            }
            (_, None) => {}
            (EventKind::Name, Some(id)) => {
                let name = cx.text(Field::Name).unwrap_or_default();
                cx.names.learn(id.into(), name.into_owned());
            }
            (EventKind::Node, Some(id)) => definitions::define_node(cx, id),
            (EventKind::WorkerStart, Some(id)) => {
                self.workers.start(tid, id);
                definitions::define_worker(cx, id, Some(tid));
            }
            (_, Some(id)) => definitions::define_worker(cx, id, self.workers.thread_of(id)),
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
        usual_state: &str,
        cx: &mut Context<'a, impl Sink>,
    ) -> io::Result<(Cow<'a, str>, OpenSpan)> {
        let (state, name) = (
            cx.text(Field::State),
            cx.text(Field::Name).unwrap_or_default(),
        );
        let span = self.spans.fresh_id();
        cx.emit(Kind::SpanBegin {
            span,
            state: state.as_deref().unwrap_or(usual_state),
            name: &name,
        })?;
        let open = OpenSpan {
            profile: cx.profile_index,
            span,
            tid: cx.values.hit.tid,
            switch: cx.values.action.need.switches().next().cloned(),
        };
        Ok((name, open))
    }
}
