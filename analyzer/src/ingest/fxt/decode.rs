//! Turns the records of every layout into decoded records of one form.
//!
//! This runs a window ahead of the events that are sent on, so what a later record reveals, such as
//! a task's name or what a steal took, is known in time.

use trace_analysis::model::{Name, Names, Recent};
use trace_format::Kind;

use super::code::{self, State};
use super::records::Record;
use super::setup::{Layout, Setup};

/// Marks the numbers that are given to the tasks of old files, apart from their job ids.
pub const STAND_IN: u64 = 1 << 52;

#[derive(Clone, Copy)]
pub enum Decoded {
    Submit {
        task: u64,
        priority: Option<i64>,
    },
    Ready {
        task: u64,
        priority: Option<i64>,
    },
    Start {
        task: u64,
        worker: Option<u32>,
    },
    End {
        task: u64,
    },
    Done {
        task: u64,
    },
    Steal {
        thief: Option<u32>,
        victim: Option<u32>,
    },
    Toggle {
        state: State,
        begins: bool,
    },
    Instant {
        name: Name,
        value: Option<i64>,
    },
    Counter {
        name: Name,
        value: i64,
    },
    Whole(Kind<'static>),
}

pub struct Decoder {
    pub setup: Setup,
    pub names: Names,
    pub task_names: Recent<u64, Name>,
    /// By thief and time.
    pub stolen: Recent<(Option<u32>, u64), u64>,
    /// The job id of each stand-in.
    pub job_ids: Recent<u64, u64>,
    /// For each thief, the time of a steal whose task is the next that it pops.
    steals: Recent<u32, u64>,
    has_driver_copies: bool,
    memory_counters: Recent<u32, Name>,
    /// Old files know a task by two recycled addresses and an id, which only its thread ties
    /// together. These are the stand-ins by address, and by the thread that popped or ran them.
    queued: Recent<u64, u64>,
    popped: Recent<u32, u64>,
    running: Recent<u32, u64>,
    last_stand_in: u64,
}

impl Decoder {
    pub fn new() -> Self {
        Self {
            setup: Setup::default(),
            names: Names::default(),
            task_names: Recent::default(),
            stolen: Recent::default(),
            job_ids: Recent::default(),
            steals: Recent::default(),
            has_driver_copies: false,
            memory_counters: Recent::default(),
            queued: Recent::default(),
            popped: Recent::default(),
            running: Recent::default(),
            last_stand_in: STAND_IN,
        }
    }

    /// The decoded and its thread, or 0 if the record names none.
    #[inline(always)]
    pub fn decode(&mut self, record: &Record<'_>) -> Option<(u32, Decoded)> {
        self.setup.note(record);
        let is_old = self.setup.layout == Layout::Old;
        if let Some((state, begins, thread)) = State::toggled_by(record.code, is_old) {
            return Some((record.id(thread)?, Decoded::Toggle { state, begins }));
        }
        let (get, id) = (|index| record.get(index), |index| record.id(index));
        let last = || id(record.count().checked_sub(1)?);
        let (tid, decoded) = match record.code {
            code::PUSH | code::POP | code::BODY_START | code::BODY_END | code::TASK_DONE
                if is_old =>
            {
                return self.old_task(record);
            }
            code::WORKER_INIT => {
                let (state, begins) = (State::Init, true);
                (last(), Decoded::Toggle { state, begins })
            }
            code::WORKER_FETCH | code::WORKER_FETCH_END => {
                let (state, begins) = (State::Fetch, record.code == code::WORKER_FETCH);
                (
                    Some(self.setup.thread_of(id(1))?),
                    Decoded::Toggle { state, begins },
                )
            }

            code::SUBMIT => {
                let (task, priority) = (get(0)?, priority(get(4)));
                (last(), Decoded::Submit { task, priority })
            }
            code::PUSH => {
                let (task, priority) = (get(0)?, priority(get(1)));
                (id(2), Decoded::Ready { task, priority })
            }
            code::POP => return self.pop(get(0)?, id(2)?),
            code::TASK_NAME => return self.task_name(record),
            code::BODY_START => {
                let (task, worker) = (get(0)?, id(2));
                if record.count() > 4 {
                    self.name_task(task, record, 4);
                }
                (
                    self.setup.thread_of(worker),
                    Decoded::Start { task, worker },
                )
            }
            code::BODY_END => {
                let tid = self.setup.thread_of(id(3));
                (tid, Decoded::End { task: get(0)? })
            }
            code::TASK_DONE => (id(1), Decoded::Done { task: get(0)? }),
            code::STEAL => {
                let (thief, victim) = (id(0), id(1));
                thief.inspect(|&thief| self.steals.insert(thief, record.time_ns));
                (
                    self.setup.thread_of(thief),
                    Decoded::Steal { thief, victim },
                )
            }

            code::DEPENDENCY => {
                let dependency = Kind::Dependency {
                    before: get(0)?,
                    after: get(1)?,
                    implicit: record.text(4).is_some_and(|label| label == "ghost"),
                };
                (None, Decoded::Whole(dependency))
            }
            code::TAG => {
                let (tag, task) = (get(0)?, get(1)?);
                (None, Decoded::Whole(Kind::Tag { tag, task }))
            }
            code::TAG_DEPENDENCY => {
                let (after, before) = (get(0)?, get(1)?);
                (None, Decoded::Whole(Kind::TagDependency { before, after }))
            }
            code::TAG_DONE => (id(1), Decoded::Whole(Kind::TagDone { tag: get(0)? })),

            // The driver's record comes first, can be timed, and covers custom interfaces too.
            code::DATA_COPY if self.has_driver_copies => return None,
            code::DATA_COPY | code::DRIVER_COPY => {
                self.has_driver_copies = record.code == code::DRIVER_COPY;
                let copy = Kind::Copy {
                    src: id(0),
                    dst: id(1),
                    bytes: get(2),
                    id: get(3),
                };
                (None, Decoded::Whole(copy))
            }
            code::DRIVER_COPY_END => (None, Decoded::Whole(Kind::CopyEnd { id: get(3)? })),

            code::USER_EVENT | code::OLD_USER_EVENT => (id(1), self.instant("user_event", get(0))),
            code::SET_PROFILING | code::OLD_SET_PROFILING => {
                (id(1), self.instant("set_profiling", get(0)))
            }
            code::TEXT_EVENT => (None, self.instant(&record.text(0)?, None)),
            code::THREAD_TEXT_EVENT => (id(0), self.instant(&record.text(1)?, None)),
            code::FLUSH => (None, self.instant("fxt_flush", None)),
            // Later versions always write 0.
            code::TASK_COUNT if is_old => {
                let (name, value) = (self.names.intern("tasks"), get(0)? as i64);
                (id(1), Decoded::Counter { name, value })
            }
            code::USED_MEMORY => {
                let (name, value) = (self.memory_counter(id(0)?), get(1)? as i64);
                (id(2), Decoded::Counter { name, value })
            }
            _ => return None,
        };
        Some((tid.unwrap_or(0), decoded))
    }

    fn instant(&mut self, name: &str, value: Option<u64>) -> Decoded {
        Decoded::Instant {
            name: self.names.intern(name),
            value: value.map(|value| value as i64),
        }
    }

    fn memory_counter(&mut self, node: u32) -> Name {
        self.memory_counters.get(&node).unwrap_or_else(|| {
            let name = self.names.intern(&format!("bytes used on node {node}"));
            self.memory_counters.insert(node, name);
            name
        })
    }

    /// A pop is no event, but says what a steal took.
    fn pop<T>(&mut self, task: u64, tid: u32) -> Option<T> {
        let thief = self.setup.worker_on(tid)?;
        let time_ns = self.steals.remove(&thief)?;
        self.stolen.insert((Some(thief), time_ns), task);
        None
    }

    fn task_name<T>(&mut self, record: &Record<'_>) -> Option<T> {
        // 1.4 has a thread before the text. A text that fills two parameters is no small number.
        let has_thread = record.count() > 2 && record.id(1).is_some();
        let name = record.text(1 + usize::from(has_thread))?;
        // For a task with no name, 1.3 writes the address of "unknown" in place of its letters.
        let is_address = record.count() == 2
            && name.contains(|letter: char| {
                letter.is_control() || letter == char::REPLACEMENT_CHARACTER
            });
        if !is_address && name != "unknown" {
            (self.task_names).insert(record.get(0)?, self.names.intern(&name));
        }
        None
    }

    /// From a flag at `index`, and the text that follows it.
    fn flagged_name(&mut self, record: &Record<'_>, index: usize) -> Option<Name> {
        record.get(index).filter(|&has_name| has_name != 0)?;
        Some(self.names.intern(&record.text(index + 1)?))
    }

    fn name_task(&mut self, task: u64, record: &Record<'_>, index: usize) {
        match self.flagged_name(record, index) {
            Some(name) => self.task_names.insert(task, name),
            None => _ = self.task_names.remove(&task),
        }
    }

    fn stand_in(&mut self, known: Option<u64>) -> u64 {
        known.unwrap_or_else(|| {
            self.last_stand_in += 1;
            self.last_stand_in
        })
    }

    fn old_task(&mut self, record: &Record<'_>) -> Option<(u32, Decoded)> {
        let is_queue = matches!(record.code, code::PUSH | code::POP);
        let (key, tid) = (record.get(0)?, record.id(1 + usize::from(is_queue))?);
        let decoded = match record.code {
            code::PUSH => {
                let task = self.stand_in(self.queued.get(&key));
                self.queued.insert(key, task);
                let priority = priority(record.get(1));
                Decoded::Ready { task, priority }
            }
            code::POP => {
                let task = self.queued.remove(&key);
                let task = self.stand_in(task);
                self.popped.insert(tid, task);
                return self.pop(task, tid);
            }
            code::BODY_START => {
                let task = self.popped.remove(&tid);
                let (task, worker) = (self.stand_in(task), self.setup.worker_on(tid));
                self.running.insert(tid, task);
                self.name_task(task, record, 2);
                Decoded::Start { task, worker }
            }
            code::BODY_END => {
                let task = self.stand_in(self.running.get(&tid));
                Decoded::End { task }
            }
            _ => {
                // Tasks with no body may be retired on this thread before the one that it ran.
                let name = self.flagged_name(record, 3);
                let ran = self.running.get(&tid);
                if let Some(task) = ran.filter(|task| self.task_names.get(task) == name) {
                    self.running.remove(&tid);
                    if self.job_ids.get(&task).is_none() {
                        self.job_ids.insert(task, key);
                    }
                }
                Decoded::Done { task: key }
            }
        };
        Some((tid, decoded))
    }
}

/// A C `int`, however it was widened.
fn priority(parameter: Option<u64>) -> Option<i64> {
    parameter.map(|word| (word as i32).into())
}
