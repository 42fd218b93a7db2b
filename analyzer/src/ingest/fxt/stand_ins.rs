//! Finds the job ids of tasks that a file knows by their addresses.
//!
//! StarPU before 1.2.7 queues a task by its address, and before 1.2 runs it by another. Both are
//! recycled, so each task is given a stand-in number. Only its thread ties that to the job id, in a
//! later record: the start of its body or, before 1.2, its retirement.

use trace_analysis::model::{Name, Recent};
use trace_format::definition::subject;

use super::threads::Lane;
use crate::ingest::intake::Intake;

/// Stand-ins count up from here, beyond any job id.
const FIRST: u64 = 1 << 52;

#[derive(Default)]
pub struct StandIns {
    count: u64,
    /// By address.
    queued: Recent<u64, u64>,
    /// What each thread will run next.
    popped: Recent<Lane, u64>,
    /// The threads that have held two tasks at once, and may run them in either order.
    pipelined: Recent<Lane, ()>,
    running: Recent<Lane, (u64, Option<Name>)>,
    job_ids: Recent<u64, u64>,
    /// Those that were sent on as ready before their job ids were known.
    strays: Recent<u64, ()>,
    has_lost_waits: bool,
    has_lost_edges: bool,
}

/// These follow the records as they are read.
impl StandIns {
    fn or_new(&mut self, known: Option<u64>) -> u64 {
        known.unwrap_or_else(|| {
            self.count += 1;
            FIRST + self.count
        })
    }

    pub fn push(&mut self, address: u64) -> u64 {
        let task = self.or_new(self.queued.get(&address));
        self.queued.insert(address, task);
        task
    }

    pub fn pop(&mut self, address: u64, thread: Lane) -> u64 {
        let task = self.queued.remove(&address);
        let task = self.or_new(task);
        if self.popped.remove(&thread).is_some() {
            self.pipelined.insert(thread, ());
        }
        if self.pipelined.get(&thread).is_none() {
            self.popped.insert(thread, task);
        }
        task
    }

    /// A body with a job id starts.
    pub fn identify(&mut self, thread: Lane, job_id: u64) {
        if let Some(task) = self.popped.remove(&thread) {
            self.job_ids.insert(task, job_id);
        }
    }

    /// A body with no job id starts.
    pub fn start(&mut self, thread: Lane, name: Option<Name>) -> u64 {
        let task = self.popped.remove(&thread);
        let task = self.or_new(task);
        self.running.insert(thread, (task, name));
        task
    }

    pub fn end(&mut self, thread: Lane) -> u64 {
        self.or_new(self.running.get(&thread).map(|(task, _)| task))
    }

    /// Tasks with no body may be retired on this thread before the one that it ran.
    pub fn retire(&mut self, thread: Lane, job_id: u64, name: Option<Name>) {
        if let Some((task, _)) = self.running.get(&thread).filter(|ran| ran.1 == name) {
            self.running.remove(&thread);
            if self.job_ids.get(&task).is_none() {
                self.job_ids.insert(task, job_id);
            }
        }
    }
}

/// These are asked a window later, as events are sent on. A job id is its own answer.
impl StandIns {
    #[inline]
    pub fn job_id(&self, task: u64) -> Option<u64> {
        match task < FIRST {
            true => Some(task),
            false => self.job_ids.get(&task),
        }
    }

    #[inline]
    pub fn id_in_queue(&mut self, task: u64) -> u64 {
        self.job_id(task).unwrap_or_else(|| {
            self.strays.insert(task, ());
            task
        })
    }

    /// Whether a task that is popped was sent on as ready under a number that will never start.
    pub fn leaves_as_stray(&mut self, task: u64) -> bool {
        let is_stray = self.strays.remove(&task).is_some();
        self.has_lost_waits |= is_stray;
        is_stray
    }

    /// A body that starts as a stand-in must end as one.
    #[inline]
    pub fn id_of_body(&mut self, task: u64) -> u64 {
        self.job_id(task).unwrap_or_else(|| {
            self.has_lost_edges = true;
            self.job_ids.insert(task, task);
            task
        })
    }

    /// It is the long waits and the long tasks that stay untied, so the rest would mislead.
    pub fn cover(&self, intake: &mut Intake<'_>) {
        let reason = "this StarPU records tasks by address, and some cannot be tied to their ids";
        if self.has_lost_waits {
            intake.cover(&[subject::QUEUE_WAIT], Some(reason));
        }
        if self.has_lost_edges {
            intake.cover(&[subject::DEPENDENCIES], Some(reason));
        }
    }
}
