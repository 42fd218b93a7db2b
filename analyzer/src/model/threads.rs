//! Which worker each thread of a file is.

use trace_format::{Definition, Source};

use super::Recording;
use super::limits::{Bounded, TABLE_ROWS};
use super::sources::has_room;

/// For each pid and thread id, the runtimes that use it and their workers.
#[derive(Clone, Debug)]
pub struct Threads(Bounded<(u32, u32), Vec<(String, u32)>>);

impl Default for Threads {
    fn default() -> Self {
        Self(Bounded::new(TABLE_ROWS))
    }
}

impl Threads {
    /// The first worker that a runtime names for a thread holds.
    pub fn assign(&mut self, thread: Source<'_>, worker: u32) {
        if thread.tid != 0
            && let Some(entry) = self.0.entry((thread.pid, thread.tid))
        {
            let workers = entry.or_default();
            if !workers.iter().any(|(runtime, _)| runtime == thread.runtime)
                && has_room(workers.len(), thread.runtime)
            {
                workers.push((thread.runtime.into(), worker));
            }
        }
    }

    /// Adds the threads that workers' definitions name.
    pub fn complete(&mut self, recording: &Recording) {
        for definition in recording.definitions() {
            if let Definition::Worker(it) = definition
                && let Some(tid) = it.tid
            {
                let (pid, runtime) = (it.pid, it.runtime.as_str());
                self.assign(Source { pid, tid, runtime }, it.id);
            }
        }
    }

    /// The runtime and the id of a thread's worker: in the source's own runtime if it has one.
    pub fn worker(&self, thread: Source<'_>) -> Option<(&str, u32)> {
        let workers = self.0.get(&(thread.pid, thread.tid))?;
        let own = workers
            .iter()
            .find(|(runtime, _)| runtime == thread.runtime);
        let (runtime, id) = own.or(workers.first())?;
        Some((runtime, *id))
    }
}
