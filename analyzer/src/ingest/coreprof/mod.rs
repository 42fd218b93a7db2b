//! Reads the `logdata` and `coreprof.dat` files of the Robust runtime.

pub mod dialect;
mod file;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::Path;

use anyhow::Result;
use trace_analysis::model::TimeUnit;
use trace_analysis::model::limits::{Bounded, NAMES, OPEN_INTERVALS};
use trace_format::definition::{Run, Worker, subject};
use trace_format::{Definition, Kind};

pub use dialect::Dialect;
pub(super) use dialect::begins_coreprof;

use super::error::ReadError;
use super::input::Input;
use super::intake::Intake;
use dialect::{Phase, TASK};
use file::Container;

/// How many open spans an end looks through for its beginning.
const SEARCHED: usize = 64;

/// What the file does not say of itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    pub clock_rate_hz: Option<u64>,
    pub dialect: Option<Dialect>,
}

pub(super) fn read(path: &Path, input: Input, hints: Hints, intake: &mut Intake<'_>) -> Result<()> {
    let mut file = Container::open(path, input)?;
    let dialect = hints.dialect.map_or_else(|| file.guess(path), Ok)?;
    let (mut threads, spare) = file.threads(dialect);
    // The oldest thread becomes worker 0.
    threads.reverse();
    let count = threads.len();
    intake.runtime = "coreprof";
    let nanoseconds = |ticks: u64| match hints.clock_rate_hz {
        Some(hz) => u64::try_from(u128::from(ticks) * 1_000_000_000 / u128::from(hz)),
        None => Ok(ticks),
    };
    let mut next = |thread: usize| {
        let event = file.next(&mut threads[thread]).map_err(ReadError::from)?;
        let timed = |(word, ticks)| (nanoseconds(ticks).unwrap_or(u64::MAX), thread, word);
        anyhow::Ok(event.map(timed).map(Reverse))
    };
    let mut importer = Importer {
        dialect,
        meanings: Bounded::new(NAMES),
        stacks: Vec::new(),
        open: 0,
        last_number: 0,
        has_tasks: false,
        bad_words: 0,
    };
    let mut heads = BinaryHeap::new();
    for thread in 0..count {
        importer.stacks.push(Vec::new());
        heads.extend(next(thread)?);
    }
    let start_ns = heads.peek().map_or(0, |head| head.0.0);
    while let Some(Reverse((time_ns, thread, word))) = heads.pop() {
        intake.advance(time_ns);
        importer.send(thread, word, intake)?;
        heads.extend(next(thread)?);
    }

    importer.define(start_ns, intake);
    let recording = &mut *intake.recording;
    if hints.clock_rate_hz.is_none() {
        recording.time_unit = TimeUnit::Ticks;
    }
    let cut = (spare < 0).then(|| format!("the file is cut short by {} bytes", -spare));
    if let Some(damage) = file.damage.take().or(cut) {
        recording.note_damage(damage);
    }
    if let bad @ 1.. = importer.bad_words + file.partial_events(dialect) {
        recording.note_damage(format_args!("{bad} events are not of dialect {dialect:?}"));
    }
    Ok(())
}

struct Importer {
    dialect: Dialect,
    meanings: Bounded<u32, (String, &'static str)>,
    /// For each thread, the event id and the number of what is open, and whether that is a task.
    stacks: Vec<Vec<(u32, u64, bool)>>,
    open: usize,
    last_number: u64,
    has_tasks: bool,
    bad_words: u64,
}

impl Importer {
    fn send(&mut self, thread: usize, word: u32, intake: &mut Intake<'_>) -> Result<()> {
        let Some((id, phase)) = self.dialect.split(word) else {
            self.bad_words += 1;
            intake.doubt();
            return Ok(());
        };
        let Some(meaning) = self.meanings.entry(id) else {
            return Ok(());
        };
        let (name, state) = meaning.or_insert_with(|| self.dialect.meaning(id));
        let (stack, tid, is_task) = (&mut self.stacks[thread], thread as u32 + 1, *state == TASK);
        self.last_number += 1;
        let mut number = self.last_number;
        match phase {
            Phase::Point => intake.event(tid, Kind::Instant { name, args: &[] }),
            Phase::Begin if self.open == OPEN_INTERVALS.most => {
                intake.recording.excess.add((OPEN_INTERVALS, 1));
                Ok(())
            }
            Phase::Begin => {
                stack.push((id, number, is_task));
                self.open += 1;
                self.has_tasks |= is_task;
                let kind = match is_task {
                    true => Kind::TaskStart {
                        task: number,
                        name: Some(name),
                        worker: Some(thread as u32),
                    },
                    false => Kind::SpanBegin {
                        span: number,
                        state,
                        name,
                    },
                };
                intake.event(tid, kind)
            }
            Phase::End => {
                let mut open = stack.iter().rev().take(SEARCHED);
                if let Some(above) = open.position(|span| span.0 == id) {
                    let at = stack.len() - 1 - above;
                    number = stack[at].1;
                    self.open -= 1 + above;
                    for (_, span, is_task) in stack.drain(at..).skip(1).rev() {
                        if !is_task {
                            intake.event(tid, Kind::SpanUnwound { span })?;
                        }
                    }
                }
                match is_task {
                    true => intake.event(tid, Kind::TaskEnd { task: number }),
                    false => intake.event(tid, Kind::SpanEnd { span: number }),
                }
            }
        }
    }

    fn define(&self, start_ns: u64, intake: &mut Intake<'_>) {
        intake.recording.excess.add(self.meanings.excess());
        intake.recording.define(Definition::Run(Run {
            recorder: format!("coreprof, dialect {:?}", self.dialect),
            start_ns,
            ..Run::default()
        }));
        for id in 0..self.stacks.len() as u32 {
            intake.recording.define(Definition::Worker(Worker {
                runtime: intake.runtime.into(),
                id,
                name: format!("thread {id}"),
                tid: Some(id + 1),
                ..Worker::default()
            }));
        }
        use subject::*;
        let no_tasks = (!self.has_tasks).then_some("the file has no TASKEXECUTE event");
        intake.cover(&[TASKS, EXECUTION], no_tasks);
        let absent = [QUEUE_WAIT, STEALS, COPIES, MESSAGES, DEPENDENCIES];
        intake.cover(&absent, Some("coreprof does not record this"));
    }
}
