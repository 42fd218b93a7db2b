//! Which worker each thread is, and the steals that wait to learn their thief.

use foldhash::HashMap;
use trace_format::Kind;

#[derive(Default)]
pub struct Workers {
    threads: HashMap<u32, Thread>,
    /// The thread on which each worker was seen to start.
    started: HashMap<u32, u32>,
    numbered: u32,
}

#[derive(Default)]
struct Thread {
    worker: Option<u32>,
    /// It has been more than one worker, as the thread that drives several accelerators is.
    is_shared: bool,
    /// The victim and the task of each steal.
    steals: Vec<(Option<u32>, Option<u64>)>,
}

impl Workers {
    pub fn learn(&mut self, tid: u32, worker: u32) {
        let thread = self.threads.entry(tid).or_default();
        thread.is_shared |= thread
            .worker
            .replace(worker)
            .is_some_and(|known| known != worker);
    }

    pub fn of_thread(&self, tid: u32) -> Option<u32> {
        self.threads.get(&tid).filter(|it| !it.is_shared)?.worker
    }

    pub fn thread_of(&self, worker: u32) -> Option<u32> {
        self.started.get(&worker).copied()
    }

    pub fn start(&mut self, tid: u32, worker: u32) {
        self.learn(tid, worker);
        self.started.insert(worker, tid);
    }

    /// Makes the thread the next worker.
    pub fn number(&mut self, tid: u32) -> u32 {
        self.learn(tid, self.numbered);
        self.numbered += 1;
        self.numbered - 1
    }

    /// After a late attach, a thread may steal before any task has shown which worker it is.
    pub fn postpone_steal(&mut self, tid: u32, victim: Option<u32>, task: Option<u64>) {
        self.threads
            .entry(tid)
            .or_default()
            .steals
            .push((victim, task));
    }

    /// The postponed steals that the start of `task` on `thief` settles.
    pub fn settle_steals(
        &mut self,
        tid: u32,
        task: u64,
        thief: Option<u32>,
    ) -> impl Iterator<Item = Kind<'static>> {
        let thread = self.threads.entry(tid).or_default();
        let is_shared = thread.is_shared;
        let settled = thread.steals.extract_if(.., move |(_, stolen)| {
            !is_shared || stolen.is_none_or(|it| it == task)
        });
        settled.map(move |(victim, task)| Kind::Steal {
            thief,
            victim,
            task,
        })
    }

    pub fn take_postponed_steals(&mut self) -> impl Iterator<Item = (u32, Kind<'static>)> {
        self.threads.iter_mut().flat_map(|(tid, thread)| {
            thread.steals.drain(..).map(|(victim, task)| {
                (
                    *tid,
                    Kind::Steal {
                        thief: None,
                        victim,
                        task,
                    },
                )
            })
        })
    }
}
