//! Gives each task an id of its own.
//!
//! A runtime names a task by a handle, usually an address, and uses it again for another as soon as
//! it can. A handle means a new task whenever an event would take the old one backwards.

use foldhash::HashMap;

use super::recent::Recent;

/// Bounds the tasks that one thread has begun and not ended: those that throw never end.
const MAX_NESTING: usize = 1 << 16;

/// How far below the innermost task an end looks for its own.
const MAX_SEARCH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Only named so far, as by a dependency.
    Named,
    Submitted,
    Ready,
    Started,
}

#[derive(Default)]
pub struct Tasks {
    live: Recent<(u64, Stage), { 1 << 22 }>,
    /// A finished task may yet be retired, or be named as a predecessor.
    finished: Recent<u64, { 1 << 15 }>,
    /// For each thread, the handles and ids of its running tasks, innermost last.
    running: HashMap<u32, Vec<(Option<u64>, u64)>>,
    last_id: u64,
}

impl Tasks {
    /// The id of the task that has reached `stage`. Being named or made ready may repeat.
    pub fn advance(&mut self, handle: u64, stage: Stage) -> u64 {
        let (id, stage) = match self.live.get(handle) {
            Some(&(id, known)) if known < stage || known == Stage::Ready && stage == known => {
                (id, stage)
            }
            Some(&(id, known)) if stage == Stage::Named && known < Stage::Started => (id, known),
            _ => (self.fresh_id(), stage),
        };
        self.live.insert(handle, (id, stage));
        id
    }

    /// The id that `handle` has or last had.
    pub fn current(&mut self, handle: u64) -> u64 {
        let known = self
            .live
            .get(handle)
            .map(|(id, _)| id)
            .or_else(|| self.finished.get(handle))
            .copied();
        known.unwrap_or_else(|| self.advance(handle, Stage::Named))
    }

    pub fn start(&mut self, tid: u32, handle: Option<u64>) -> u64 {
        let id = match handle {
            Some(handle) => self.advance(handle, Stage::Started),
            None => self.fresh_id(),
        };
        self.run_on(tid, handle, id)
    }

    pub fn resume(&mut self, tid: u32, handle: u64) -> u64 {
        let id = self
            .started(handle)
            .unwrap_or_else(|| self.advance(handle, Stage::Started));
        self.run_on(tid, Some(handle), id)
    }

    /// Takes the task, or without a handle the innermost one, off its thread.
    pub fn suspend(&mut self, tid: u32, handle: Option<u64>) -> (Option<u64>, u64) {
        // The thread comes first, because the handle may already stand for the next task.
        let running = self.running.entry(tid).or_default();
        let depth = running
            .iter()
            .rev()
            .take(MAX_SEARCH)
            .position(|(it, _)| handle.is_none() || *it == handle);
        if let Some(depth) = depth {
            return running.remove(running.len() - 1 - depth);
        }
        (
            handle,
            handle
                .and_then(|it| self.started(it))
                .unwrap_or_else(|| self.fresh_id()),
        )
    }

    pub fn end(&mut self, tid: u32, handle: Option<u64>) -> u64 {
        let (handle, id) = self.suspend(tid, handle);
        if let Some(handle) = handle {
            self.finish(handle, id);
        }
        id
    }

    /// A task with no body is retired without having started.
    pub fn retire(&mut self, handle: u64) -> u64 {
        let id = self.current(handle);
        self.finish(handle, id);
        id
    }

    fn finish(&mut self, handle: u64, id: u64) {
        if self.live.get(handle).is_some_and(|(live, _)| *live == id) {
            self.live.remove(handle);
        }
        self.finished.insert(handle, id);
    }

    fn started(&self, handle: u64) -> Option<u64> {
        self.live
            .get(handle)
            .filter(|(_, stage)| *stage == Stage::Started)
            .map(|(id, _)| *id)
    }

    fn run_on(&mut self, tid: u32, handle: Option<u64>, id: u64) -> u64 {
        let running = self.running.entry(tid).or_default();
        if running.len() == MAX_NESTING {
            running.drain(..MAX_NESTING / 2);
        }
        running.push((handle, id));
        id
    }

    fn fresh_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: u64 = 0xa0;

    #[test]
    fn a_recycled_address_is_a_new_task_and_a_second_push_is_not() {
        let mut tasks = Tasks::default();
        for id in [1, 2] {
            assert_eq!(
                [
                    tasks.advance(A, Stage::Ready),
                    tasks.advance(A, Stage::Ready)
                ],
                [id, id]
            );
            assert_eq!(
                [
                    tasks.start(7, Some(A)),
                    tasks.end(7, Some(A)),
                    tasks.retire(A)
                ],
                [id; 3]
            );
        }
    }

    #[test]
    fn a_task_whose_address_is_reused_while_it_runs_keeps_its_end() {
        let mut tasks = Tasks::default();
        let first = tasks.start(7, Some(A));
        let second = tasks.advance(A, Stage::Ready);
        assert_eq!(
            [tasks.end(7, Some(A)), tasks.start(8, Some(A))],
            [first, second]
        );
        assert_ne!(first, second);
    }

    #[test]
    fn an_end_after_a_late_attach_takes_no_other_tasks_id() {
        let mut tasks = Tasks::default();
        let waiting = tasks.advance(A, Stage::Ready);
        assert_ne!(tasks.end(7, Some(A)), waiting);
        assert_eq!(tasks.start(7, Some(A)), waiting);
    }
}
