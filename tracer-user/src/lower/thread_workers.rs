//! `--profile threads`: each thread of a program is a worker, and nothing is known of tasks.

use foldhash::HashMap;
use trace_format::Definition;
use trace_format::definition::{Coverage, Worker, subject};
use tracer_plan::profile::THREADS;

use super::output::Output;

/// Definitions stay in memory, and a program may start threads without end.
const MAX_WORKERS: u32 = 1 << 16;

const UNSEEN: [&str; 7] = [
    subject::TASKS,
    subject::EXECUTION,
    subject::QUEUE_WAIT,
    subject::STEALS,
    subject::COPIES,
    subject::MESSAGES,
    subject::DEPENDENCIES,
];

pub struct ThreadWorkers {
    pid: u32,
    /// The id and the name of each live thread.
    by_thread: HashMap<u32, (u32, String)>,
    next_id: u32,
}

impl ThreadWorkers {
    pub fn new(pid: u32, output: &mut dyn Output) -> Self {
        let workers = Self {
            pid,
            by_thread: HashMap::default(),
            next_id: 0,
        };
        for subject in UNSEEN {
            workers.withdraw(
                subject,
                "--profile threads sees only threads".into(),
                output,
            );
        }
        workers
    }

    /// A thread inherits the name of its `creator`.
    pub fn add(&mut self, tid: u32, creator: u32, output: &mut dyn Output) {
        if !self.by_thread.contains_key(&tid) {
            let inherited = self.by_thread.get(&creator).map(|(_, name)| name.clone());
            self.name(tid, inherited.as_deref().unwrap_or("thread"), output);
        }
    }

    pub fn name(&mut self, tid: u32, name: &str, output: &mut dyn Output) {
        let id = match self.by_thread.get(&tid) {
            Some((_, old)) if old == name => return,
            Some((id, _)) => *id,
            None if self.next_id < MAX_WORKERS => self.next_id,
            None => {
                let reason = format!("threads after the first {MAX_WORKERS} are no workers");
                return self.withdraw(subject::WORKER_STATES, reason, output);
            }
        };
        self.next_id = self.next_id.max(id + 1);
        self.by_thread.insert(tid, (id, name.to_owned()));
        output.define(Definition::Worker(Worker {
            pid: self.pid,
            runtime: THREADS.to_owned(),
            id,
            // Most programs give all their threads one name.
            name: format!("{name} {tid}"),
            tid: Some(tid),
            ..Worker::default()
        }));
    }

    pub fn end(&mut self, tid: u32) {
        self.by_thread.remove(&tid);
    }

    fn withdraw(&self, subject: &str, reason: String, output: &mut dyn Output) {
        output.define(Definition::Coverage(Coverage {
            pid: self.pid,
            runtime: THREADS.to_owned(),
            subject: subject.to_owned(),
            not_observable: Some(reason),
        }));
    }
}
