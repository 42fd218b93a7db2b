//! Joins records into tasks and messages.
//!
//! A creation does not say where its message went, nor an end whether its method goes on after a
//! nested one. Later records do, so [`Joiner::foresee`] runs a window ahead of [`Joiner::send`].

use anyhow::Result;
use trace_analysis::model::{Name, Recent};
use trace_format::Kind;

use super::record::{Origin, Record, State};
use super::sts::{Sts, name_in};
use crate::ingest::intake::Intake;

/// Charm++ brackets the switch to a user-level thread with this entry, and no true origin.
const THREAD_SWITCH: &str = "dummy_thread_ep";

/// No real PE has more methods than this inside one another. More means that ends are missing.
const DEEPEST: usize = 64;

#[derive(Clone, Copy)]
pub enum Decoded {
    Start {
        task: u64,
        name: Name,
        origin: Option<Origin>,
    },
    Resume(u64),
    Stop(u64),
    /// The task that was running is not seen to end.
    Gap {
        until_ns: u64,
        task: Option<u64>,
    },
    Plain(Record),
}

/// A task that a creation leads to. Those of one broadcast form a list.
#[derive(Clone, Copy)]
struct Delivery {
    pe: u32,
    bytes: u64,
    next: Option<u64>,
}

pub struct Joiner {
    pub sts: Sts,
    /// The tasks on each PE. Only old versions log one inside another.
    running: Vec<Vec<u64>>,
    last_number: u64,
    /// By PE, origin, entry and object.
    tasks: Recent<(u32, Origin, i64, u64), u64>,
    /// How many times a task is yet to resume.
    resumes: Recent<u64, u32>,
    /// Those not yet sent on as ended, which alone can resume.
    unended: Recent<u64, ()>,
    first_deliveries: Recent<Origin, u64>,
    deliveries: Recent<u64, Delivery>,
    under_way: Recent<u64, ()>,
    spans: Recent<(u32, State), u64>,
}

impl Joiner {
    pub fn new(sts: Sts) -> Self {
        Self {
            running: vec![Vec::new(); sts.pes as usize],
            sts,
            last_number: 0,
            tasks: Recent::default(),
            resumes: Recent::default(),
            unended: Recent::default(),
            first_deliveries: Recent::default(),
            deliveries: Recent::default(),
            under_way: Recent::default(),
            spans: Recent::default(),
        }
    }

    fn number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn foresee(&mut self, pe: u32, record: Record) -> Decoded {
        match record {
            Record::Begin {
                entry,
                origin,
                bytes,
                object,
            } => {
                let name = name_in(&mut self.sts.entries, &mut self.sts.names, "entry", entry);
                let origin = origin.filter(|&(pe, ..)| {
                    pe < self.sts.pes && &self.sts.names[name] != THREAD_SWITCH
                });
                let key = origin.map(|origin| (pe, origin, entry, object));
                let earlier = key.and_then(|key| self.tasks.get(&key));
                if let Some(task) = earlier.filter(|task| self.unended.get(task).is_some())
                    && self.sts.layout.splits_methods()
                    && !self.running[pe as usize].contains(&task)
                {
                    self.enter(pe, task);
                    let resumes = self.resumes.get(&task).unwrap_or(0);
                    self.resumes.insert(task, resumes.saturating_add(1));
                    return Decoded::Resume(task);
                }
                let task = self.number();
                self.enter(pe, task);
                if let Some(key @ (_, origin, ..)) = key {
                    self.tasks.insert(key, task);
                    self.unended.insert(task, ());
                    // With no index, the elements that a broadcast reaches are all alike.
                    if earlier.is_none() || !self.sts.layout.has_index() {
                        self.expect(task, origin, pe, bytes);
                    }
                }
                Decoded::Start { task, name, origin }
            }
            Record::End => {
                let running = self.running[pe as usize].pop();
                Decoded::Stop(running.unwrap_or_else(|| self.number()))
            }
            Record::Gap { until_ns } => {
                let task = self.running[pe as usize].pop();
                Decoded::Gap { until_ns, task }
            }
            _ => Decoded::Plain(record),
        }
    }

    fn enter(&mut self, pe: u32, task: u64) {
        let running = &mut self.running[pe as usize];
        if running.len() == DEEPEST {
            running.remove(0);
        }
        running.push(task);
    }

    fn expect(&mut self, task: u64, origin: Origin, pe: u32, bytes: u64) {
        let next = self.first_deliveries.get(&origin);
        self.first_deliveries.insert(origin, task);
        self.deliveries.insert(task, Delivery { pe, bytes, next });
    }

    pub fn send(
        &mut self,
        time_ns: u64,
        pe: u32,
        decoded: Decoded,
        intake: &mut Intake<'_>,
    ) -> Result<()> {
        intake.advance(time_ns);
        let (tid, worker, sts) = (pe + 1, Some(pe), &mut self.sts);
        let kind = match decoded {
            Decoded::Start { task, name, origin } => {
                // The creation was too long ago, or later by the sender's clock, or not logged.
                if let Some((delivery, origin)) = self.deliveries.remove(&task).zip(origin) {
                    self.first_deliveries.remove(&origin);
                    self.message(origin.0, task, delivery, intake)?;
                }
                if self.under_way.remove(&task).is_some() {
                    intake.event(tid, Kind::MessageReceive { id: task })?;
                }
                let name = Some(&self.sts.names[name]);
                Kind::TaskStart { task, name, worker }
            }
            Decoded::Resume(task) => Kind::TaskResume { task, worker },
            Decoded::Stop(task) => match self.resumes.remove(&task) {
                Some(resumes) => {
                    if resumes > 1 {
                        self.resumes.insert(task, resumes - 1);
                    }
                    Kind::TaskSuspend { task }
                }
                None => {
                    self.unended.remove(&task);
                    Kind::TaskEnd { task }
                }
            },
            Decoded::Plain(Record::Creation(origin)) => return self.create(origin, intake),
            Decoded::Plain(Record::Edge(state, begins)) => {
                return self.edge(pe, state, begins, intake);
            }
            Decoded::Gap { until_ns, task } => {
                intake.gap(until_ns)?;
                self.edge(pe, State::Idle, false, intake)?;
                let stop = task.map(Decoded::Stop);
                return stop.map_or(Ok(()), |stop| self.send(time_ns, pe, stop, intake));
            }
            Decoded::Plain(Record::Misfit) => {
                intake.doubt();
                return Ok(());
            }
            Decoded::Plain(Record::UserEvent(id)) => {
                let name = name_in(&mut sts.events, &mut sts.names, "event", id);
                let name = &sts.names[name];
                Kind::Instant { name, args: &[] }
            }
            Decoded::Plain(Record::Statistic(id, value)) => {
                let name = name_in(&mut sts.statistics, &mut sts.names, "statistic", id);
                let (name, value) = (&sts.names[name], Some(value));
                Kind::Counter { name, value }
            }
            Decoded::Plain(Record::Counter(name, value)) => {
                let value = Some(value);
                Kind::Counter { name, value }
            }
            Decoded::Plain(Record::Tracing(is_on)) => {
                let name = if is_on { "tracing on" } else { "tracing off" };
                Kind::Instant { name, args: &[] }
            }
            Decoded::Plain(Record::Mark(name)) => Kind::Instant { name, args: &[] },
            Decoded::Plain(_) => return Ok(()),
        };
        intake.event(tid, kind)
    }

    fn create(&mut self, origin: Origin, intake: &mut Intake<'_>) -> Result<()> {
        let mut next = self.first_deliveries.remove(&origin);
        while let Some(task) = next
            && let Some(delivery) = self.deliveries.remove(&task)
        {
            self.message(origin.0, task, delivery, intake)?;
            let priority = None;
            intake.event(origin.0 + 1, Kind::TaskReady { task, priority })?;
            next = delivery.next;
        }
        Ok(())
    }

    /// A message has the id of the task that it starts. An inline call has no size, and is none.
    fn message(
        &mut self,
        src: u32,
        task: u64,
        to: Delivery,
        intake: &mut Intake<'_>,
    ) -> Result<()> {
        if to.bytes == 0 {
            return Ok(());
        }
        self.under_way.insert(task, ());
        let message = Kind::Message {
            src: Some(src),
            dst: Some(to.pe),
            bytes: Some(to.bytes),
            id: Some(task),
        };
        intake.event(src + 1, message)
    }

    fn edge(&mut self, pe: u32, state: State, begins: bool, intake: &mut Intake<'_>) -> Result<()> {
        if !begins {
            let span = self.spans.remove(&(pe, state));
            return span.map_or(Ok(()), |span| intake.event(pe + 1, Kind::SpanEnd { span }));
        }
        if self.spans.get(&(pe, state)).is_some() {
            return Ok(());
        }
        let span = self.number();
        self.spans.insert((pe, state), span);
        let (state, name) = match state {
            State::Idle => ("idle", "idle"),
            State::Pack => ("pack", "pack"),
            State::Unpack => ("unpack", "unpack"),
            State::Flush => ("function", "log flush"),
            State::User(id, _) | State::Bracket(id, _) => {
                let name = name_in(&mut self.sts.events, &mut self.sts.names, "event", id);
                ("user", &self.sts.names[name])
            }
        };
        intake.event(pe + 1, Kind::SpanBegin { span, state, name })
    }
}
