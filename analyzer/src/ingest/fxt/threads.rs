//! Gives each thread and each worker a lane, on which what happens can nest.
//!
//! A CPU worker is its thread. An accelerator is not: its driver's thread goes on while a kernel
//! runs, and may drive several workers. What has no thread of its own is given a made-up one.

use trace_analysis::model::limits::{Bounded, Limit, TABLE_ROWS};

/// Linux has no thread id from here up. Under SimGrid, StarPU writes an address in place of one.
const PID_MAX_LIMIT: u64 = 1 << 22;

/// Made-up thread ids count up from here.
const MADE_UP: u32 = 5_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane(u32);

impl Lane {
    /// For a record that names no thread.
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Default)]
pub struct Thread {
    pub tid: u32,
    pub worker: Option<u32>,
    /// Where the thread's own states go while its worker runs a task without it.
    pub driver: Option<Lane>,
    /// Whether it drives other workers too, so that its states belong to none of them.
    pub is_shared: bool,
}

pub struct Threads {
    lanes: Bounded<u64, Lane>,
    threads: Vec<Thread>,
    /// The latest answer, as a thread's records come in runs.
    latest: (u64, Lane),
    last_made_up: u32,
    /// Whether the file knows threads by their addresses.
    pub has_addresses: bool,
}

impl Default for Threads {
    fn default() -> Self {
        Self {
            lanes: Bounded::new(TABLE_ROWS),
            threads: vec![Thread::default()],
            latest: (0, Lane::NONE),
            last_made_up: MADE_UP,
            has_addresses: false,
        }
    }
}

impl Threads {
    /// The lane of a thread, as the file writes it.
    #[inline(always)]
    pub fn lane(&mut self, thread: u64) -> Lane {
        if self.latest.0 != thread {
            let known = self.lanes.get(&thread).copied();
            self.latest = (thread, known.unwrap_or_else(|| self.meet(thread)));
        }
        self.latest.1
    }

    #[cold]
    fn meet(&mut self, thread: u64) -> Lane {
        let lane = Lane(self.threads.len() as u32);
        let Some(entry) = self.lanes.entry(thread).filter(|_| thread != 0) else {
            return Lane::NONE;
        };
        entry.set(lane);
        self.has_addresses |= thread >= PID_MAX_LIMIT;
        self.add((thread < PID_MAX_LIMIT).then_some(thread as u32))
    }

    fn add(&mut self, tid: Option<u32>) -> Lane {
        self.last_made_up += u32::from(tid.is_none());
        self.threads.push(Thread {
            tid: tid.unwrap_or(self.last_made_up),
            ..Thread::default()
        });
        Lane(self.threads.len() as u32 - 1)
    }

    /// The first worker of a thread has that thread's lane.
    pub fn add_worker(&mut self, thread: u64, worker: u32, is_asynchronous: bool) -> Lane {
        let first = self.lane(thread);
        if first == Lane::NONE {
            return first;
        }
        let is_shared = self.get(first).worker.is_some();
        let lane = if is_shared { self.add(None) } else { first };
        self.threads[lane.index()].worker = Some(worker);
        self.threads[first.index()].is_shared = is_shared;
        for own in [first, lane] {
            if (is_shared || is_asynchronous) && self.get(own).driver.is_none() {
                let driver = self.get(first).driver.unwrap_or_else(|| self.add(None));
                self.threads[own.index()].driver = Some(driver);
            }
        }
        lane
    }

    #[inline(always)]
    pub fn get(&self, lane: Lane) -> &Thread {
        &self.threads[lane.index()]
    }

    /// The one worker that a thread drives.
    pub fn worker_on(&self, lane: Lane) -> Option<u32> {
        self.get(lane).worker.filter(|_| !self.get(lane).is_shared)
    }

    pub fn lanes(&self) -> impl Iterator<Item = Lane> + use<> {
        (1..self.threads.len() as u32).map(Lane)
    }

    pub fn excess(&self) -> (Limit, u64) {
        self.lanes.excess()
    }
}
