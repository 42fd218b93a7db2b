//! Pairs the events of one file into items, and applies the filter to them.

use std::cmp::Reverse;

use anyhow::Result;
use trace_format::{Event, Kind, Source};

use super::item::{Cargo, Item, LaneId, Place, ProcessId, Slice, Task, Transfer};
use super::open_task::OpenTask;
use super::output::Output;
use super::places::Places;
use crate::model::limits::{Bounded, Excess, OPEN_INTERVALS, WAITING_EDGES, WAITING_TASKS};
use crate::model::{Losses, Name, Recent, Scope};

type Key = (ProcessId, u64);

pub struct Pairing<'a> {
    out: &'a mut Output,
    places: Places<'a>,
    scope: &'a Scope,
    /// The kinds of transfer whose arrivals the file has.
    timed: &'a [Cargo],
    tasks: Bounded<Key, OpenTask>,
    /// The dependencies that those tasks hold.
    edges: usize,
    refused_edges: u64,
    /// With its start on the common clock and on the file's.
    spans: Bounded<Key, (Slice, u64, u64)>,
    transfers: Bounded<(Cargo, Key), Transfer>,
    /// Where and when each task ended.
    ended: Recent<Key, (LaneId, u64)>,
}

impl<'a> Pairing<'a> {
    pub fn new(
        out: &'a mut Output,
        places: Places<'a>,
        scope: &'a Scope,
        timed: &'a [Cargo],
    ) -> Self {
        out.now_ns = 0;
        Self {
            out,
            places,
            scope,
            timed,
            tasks: Bounded::new(WAITING_TASKS),
            edges: 0,
            refused_edges: 0,
            spans: Bounded::new(OPEN_INTERVALS),
            transfers: Bounded::new(OPEN_INTERVALS),
            ended: Recent::default(),
        }
    }

    /// `at_ns` is the event's time on the common clock.
    pub fn add(&mut self, at_ns: u64, event: &Event<'_>, losses: &Losses) -> Result<()> {
        let (scope, source) = (self.scope, event.source);
        self.out.now_ns = self.out.now_ns.max(at_ns);
        if !scope.filter.has_process(source.pid) || matches!(event.kind, Kind::Loss { .. }) {
            return Ok(());
        }
        let Some(process) = self.places.process(source, &mut self.out.stage) else {
            return Ok(());
        };
        let (now_ns, is_now) = (self.out.now_ns, scope.has_time(event.time_ns));
        let is_here = || is_now && scope.has_place(source, None);
        match event.kind {
            Kind::TaskSubmit {
                task,
                name,
                priority,
            } => {
                let name = name.map(|it| self.out.stage.names.intern(it));
                let is_selected = is_here()
                    && self
                        .out
                        .stage
                        .names
                        .is_selected(name.unwrap_or(Name::UNNAMED));
                if let Some(open) = self.task((process, task)) {
                    open.is_selected = is_selected;
                    let task = &mut open.task;
                    (task.submit_ns, task.name, task.priority) = (Some(now_ns), name, priority);
                }
            }
            Kind::TaskReady { task, priority } => self.amend((process, task), |task| {
                task.ready_ns.get_or_insert(now_ns);
                task.priority = task.priority.or(priority);
            }),
            Kind::Dependency { .. } if self.edges == WAITING_EDGES.most => self.refused_edges += 1,
            Kind::Dependency { before, after, .. } => {
                if let Some(open) = self.task((process, after)) {
                    open.task.after.push(before);
                    self.edges += 1;
                }
            }
            Kind::Tag { tag, task } => self.amend((process, task), |task| task.tag = Some(tag)),
            Kind::TagDependency { before, after } if is_now => {
                self.out.write(Item::TagDependency {
                    process,
                    before,
                    after,
                })?;
            }
            Kind::TaskStart { task, name, worker } => {
                self.start((process, task), name, worker, event)?;
            }
            Kind::TaskSuspend { task } => {
                if let Some(open) = self.tasks.get_mut(&(process, task)) {
                    open.pause(false, self.out)?;
                }
            }
            Kind::TaskResume { task, worker } => self.run((process, task), source, worker)?,
            Kind::TaskEnd { task } => self.end((process, task), losses)?,
            Kind::TaskDone { task } => {
                if let Some(open) = self.take_task((process, task)) {
                    open.conclude(self.out)?;
                }
            }

            Kind::SpanBegin { span, state, name } if is_here() => {
                if let Some(name) = self.selected(name)
                    && let Some(lane) =
                        self.places
                            .lane_of(process, source, None, &mut self.out.stage)
                    && self.spans.get(&(process, span)).is_none()
                    && let Some(entry) = self.spans.entry((process, span))
                {
                    let state = Some(self.out.stage.names.intern(state));
                    let slice = Slice {
                        lane,
                        id: span,
                        name,
                        state,
                    };
                    entry.set((slice, now_ns, event.time_ns));
                    self.out.enter(slice)?;
                }
            }
            Kind::SpanEnd { span } | Kind::SpanUnwound { span } | Kind::SpanAbandoned { span } => {
                if let Some((slice, start_ns, local_ns)) = self.spans.remove(&(process, span)) {
                    let is_exact =
                        matches!(event.kind, Kind::SpanEnd { .. }) && !losses.any_since(local_ns);
                    end_span(slice, start_ns, is_exact.then_some(now_ns), self.out)?;
                }
            }

            Kind::Steal {
                thief,
                victim,
                task,
            } if is_now && scope.has_either(thief, victim) => {
                self.depart(Cargo::Steal, process, source, [victim, thief], None, task)?;
            }
            Kind::Message {
                src,
                dst,
                bytes,
                id,
            } if is_now && scope.has_either(src, dst) => {
                self.depart(Cargo::Message, process, source, [src, dst], bytes, id)?;
            }
            Kind::Copy {
                src,
                dst,
                bytes,
                id,
            } if is_here() => {
                self.depart(Cargo::Copy, process, source, [src, dst], bytes, id)?;
            }
            Kind::MessageReceive { id } => {
                self.arrive((Cargo::Message, (process, id)), Some(now_ns))?;
            }
            Kind::CopyEnd { id } => self.arrive((Cargo::Copy, (process, id)), Some(now_ns))?,

            Kind::Instant { name, args } if is_here() => {
                if let Some(name) = self.selected(name)
                    && let Some(lane) =
                        self.places
                            .lane_of(process, source, None, &mut self.out.stage)
                {
                    self.out.write(Item::Instant { lane, name, args })?;
                }
            }
            Kind::Counter {
                name,
                value: Some(value),
            } if is_here() => {
                if let Some(name) = self.selected(name) {
                    self.out.write(Item::Counter {
                        process,
                        name,
                        value,
                    })?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn selected(&mut self, name: &str) -> Option<Name> {
        let names = &mut self.out.stage.names;
        Some(names.intern(name)).filter(|&name| names.is_selected(name))
    }

    fn task(&mut self, key: Key) -> Option<&mut OpenTask> {
        let open = self.tasks.entry(key)?.or_default();
        (open.task.process, open.task.id) = key;
        Some(open)
    }

    fn take_task(&mut self, key: Key) -> Option<OpenTask> {
        (self.tasks.remove(&key)).inspect(|open| self.edges -= open.task.after.len())
    }

    fn amend(&mut self, key: Key, change: impl FnOnce(&mut Task)) {
        if let Some(open) = self.task(key) {
            change(&mut open.task);
        }
    }

    fn start(
        &mut self,
        key: Key,
        name: Option<&str>,
        worker: Option<u32>,
        event: &Event<'_>,
    ) -> Result<()> {
        let is_here =
            self.scope.has_time(event.time_ns) && self.scope.has_place(event.source, worker);
        let Some(entry) = self.tasks.entry(key) else {
            return Ok(());
        };
        let (open, names) = (entry.or_default(), &mut self.out.stage.names);
        let task = &mut open.task;
        (task.process, task.id) = key;
        task.name = name.map(|it| names.intern(it)).or(task.name);
        (task.start_ns, task.worker) = (Some(self.out.now_ns), worker);
        task.node = worker.and_then(|it| self.places.node_of(key.0, it));
        open.is_selected = is_here && names.is_selected(task.name.unwrap_or(Name::UNNAMED));
        open.local_start_ns = event.time_ns;
        self.run(key, event.source, worker)?;

        let Some(OpenTask {
            task,
            slice: Some(slice),
            ..
        }) = self.tasks.get(&key)
        else {
            return Ok(());
        };
        for (lane, start_ns) in task
            .after
            .iter()
            .filter_map(|&it| self.ended.get(&(key.0, it)))
        {
            let dependency = Transfer {
                number: self.out.transfer_number(),
                cargo: Cargo::Dependency,
                process: key.0,
                ends: [self.out.stage.lanes[lane].worker(), worker],
                lanes: Some([lane, slice.lane]),
                start_ns,
                end_ns: task.start_ns,
                bytes: None,
                id: Some(task.id),
            };
            self.out.write(Item::Arrive(&dependency))?;
        }
        Ok(())
    }

    fn run(&mut self, key: Key, source: Source<'_>, worker: Option<u32>) -> Result<()> {
        if let Some(open) = self.tasks.get_mut(&key)
            && open.is_selected
            && open.task.start_ns.is_some()
            && let Some(lane) = self
                .places
                .lane_of(key.0, source, worker, &mut self.out.stage)
        {
            open.pause(false, self.out)?;
            let slice = Slice {
                lane,
                id: key.1,
                name: open.task.name.unwrap_or(Name::UNNAMED),
                state: None,
            };
            (open.slice, open.entered_ns) = (Some(slice), self.out.now_ns);
            self.out.enter(slice)?;
        }
        Ok(())
    }

    fn end(&mut self, key: Key, losses: &Losses) -> Result<()> {
        let Some(mut open) = self.take_task(key) else {
            return Ok(());
        };
        if let Some(slice) = open.slice.filter(|_| self.out.writer.draws_dependencies()) {
            self.ended.insert(key, (slice.lane, self.out.now_ns));
        }
        open.pause(true, self.out)?;
        open.task.end_ns = Some(self.out.now_ns);
        let is_timed = open.task.start_ns.is_some() && !losses.any_since(open.local_start_ns);
        open.task.execution_ns = is_timed.then_some(open.running_ns);
        open.conclude(self.out)
    }

    fn depart(
        &mut self,
        cargo: Cargo,
        process: ProcessId,
        source: Source<'_>,
        ends: [Option<u32>; 2],
        bytes: Option<u64>,
        id: Option<u64>,
    ) -> Result<()> {
        let key = id
            .filter(|_| self.timed.contains(&cargo))
            .map(|id| (cargo, (process, id)));
        if let Some(reused) = key {
            self.arrive(reused, None)?;
        }
        let [from, to] = ends.map(|end| match cargo {
            Cargo::Copy => (self.places).lane(process, Place::Node(end?), &mut self.out.stage),
            _ => (self.places).peer(process, source.runtime, end?, &mut self.out.stage),
        });
        let transfer = Transfer {
            number: self.out.transfer_number(),
            cargo,
            process,
            ends,
            lanes: from.zip(to).map(Into::into),
            start_ns: self.out.now_ns,
            end_ns: None,
            bytes,
            id,
        };
        self.out.write(Item::Depart(&transfer))?;
        match key.and_then(|key| self.transfers.entry(key)) {
            Some(entry) => entry.set(transfer),
            None => self.out.write(Item::Arrive(&transfer))?,
        }
        Ok(())
    }

    fn arrive(&mut self, key: (Cargo, Key), end_ns: Option<u64>) -> Result<()> {
        (self.transfers.remove(&key)).map_or(Ok(()), |transfer| {
            self.out
                .write(Item::Arrive(&Transfer { end_ns, ..transfer }))
        })
    }

    /// What is still open is drawn to the file's last event, and has no end.
    pub fn finish(self, excess: &mut Excess) -> Result<()> {
        let mut spans = Vec::from_iter(self.spans.finish(excess));
        spans.sort_unstable_by_key(|&(key, _)| Reverse(key));
        for (_, (slice, start_ns, _)) in spans {
            end_span(slice, start_ns, None, self.out)?;
        }
        let mut tasks = Vec::from_iter(self.tasks.finish(excess));
        tasks.sort_unstable_by_key(|&(key, _)| key);
        for (_, open) in tasks {
            open.conclude(self.out)?;
        }
        let mut transfers = Vec::from_iter(self.transfers.finish(excess).map(|(_, it)| it));
        transfers.sort_unstable_by_key(|it| it.number);
        for transfer in &transfers {
            self.out.write(Item::Arrive(transfer))?;
        }
        excess.add((WAITING_EDGES, self.refused_edges));
        excess.add(self.places.lanes.excess());
        excess.add(self.places.sources.excess());
        self.out.writer.end_file(&self.out.stage)
    }
}

fn end_span(slice: Slice, start_ns: u64, end_ns: Option<u64>, out: &mut Output) -> Result<()> {
    out.leave(slice, true)?;
    out.write(Item::Span {
        slice,
        start_ns,
        end_ns,
    })
}
