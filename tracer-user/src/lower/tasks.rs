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
    /// Out of its queue, and about to start unless it is no task after all.
    Dequeued,
    Started,
}

#[derive(Default)]
pub struct Tasks {
    live: Recent<(u64, Stage), { 1 << 22 }>,
    /// A finished task may yet be retired, or be named as a predecessor.
    finished: Recent<u64, { 1 << 15 }>,
    /// For each thread, its running tasks, innermost last.
    running: HashMap<u32, Vec<Running>>,
    /// For each thread, the handle and the id that it last took from its queue.
    dequeued: HashMap<u32, (u64, u64)>,
    last_id: u64,
}

#[derive(Clone, Copy)]
struct Running {
    id: u64,
    handle: Option<u64>,
    /// The stack address from which its body was called.
    frame: Option<u64>,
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

    /// The handle now means a new task, whatever it meant before.
    pub fn create(&mut self, handle: u64) {
        self.live.remove(handle);
        self.advance(handle, Stage::Named);
    }

    /// The thread takes its next item, if any. Returns the one before it, if that never started.
    pub fn dequeue(&mut self, tid: u32, handle: Option<u64>) -> Option<u64> {
        let unstarted = self.dequeued.remove(&tid);
        if let Some((handle, id)) = unstarted {
            self.finish(handle, id);
        }
        if let Some(handle) = handle.filter(|it| {
            self.live
                .get(*it)
                .is_some_and(|(_, stage)| *stage == Stage::Ready)
        }) {
            let id = self.advance(handle, Stage::Dequeued);
            self.dequeued.insert(tid, (handle, id));
        }
        unstarted.map(|(_, id)| id)
    }

    pub fn start(&mut self, tid: u32, handle: Option<u64>, frame: Option<u64>) -> u64 {
        let id = match handle {
            Some(handle) => self.advance(handle, Stage::Started),
            None => self.fresh_id(),
        };
        if self.dequeued.get(&tid).is_some_and(|(_, it)| *it == id) {
            self.dequeued.remove(&tid);
        }
        self.run_on(tid, Running { id, handle, frame })
    }

    pub fn resume(&mut self, tid: u32, handle: u64) -> u64 {
        let id = self
            .started(handle)
            .unwrap_or_else(|| self.advance(handle, Stage::Started));
        self.run_on(
            tid,
            Running {
                id,
                handle: Some(handle),
                frame: None,
            },
        )
    }

    pub fn suspend(&mut self, tid: u32, handle: u64) -> u64 {
        self.take_off(tid, Some(handle)).id
    }

    /// Ends the task or, without a handle, the thread's innermost one.
    pub fn end(&mut self, tid: u32, handle: Option<u64>) -> u64 {
        let task = self.take_off(tid, handle);
        self.finish_running(task)
    }

    /// Ends the task whose body was called from `frame`. There may be none: the instruction after
    /// a call can be reached in other ways.
    pub fn end_at(&mut self, tid: u32, frame: u64) -> Option<u64> {
        let task = self.take_running(tid, |it| it.frame == Some(frame))?;
        Some(self.finish_running(task))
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

    fn finish_running(&mut self, task: Running) -> u64 {
        if let Some(handle) = task.handle {
            self.finish(handle, task.id);
        }
        task.id
    }

    /// The thread is asked first, because the handle may already stand for the next task.
    fn take_off(&mut self, tid: u32, handle: Option<u64>) -> Running {
        self.take_running(tid, |it| handle.is_none() || it.handle == handle)
            .unwrap_or_else(|| {
                let id = handle
                    .and_then(|it| self.started(it))
                    .unwrap_or_else(|| self.fresh_id());
                Running {
                    id,
                    handle,
                    frame: None,
                }
            })
    }

    fn take_running(&mut self, tid: u32, is_wanted: impl Fn(&Running) -> bool) -> Option<Running> {
        let running = self.running.get_mut(&tid)?;
        let depth = running.iter().rev().take(MAX_SEARCH).position(is_wanted)?;
        Some(running.remove(running.len() - 1 - depth))
    }

    fn run_on(&mut self, tid: u32, task: Running) -> u64 {
        let running = self.running.entry(tid).or_default();
        if running.len() == MAX_NESTING {
            running.drain(..MAX_NESTING / 2);
        }
        running.push(task);
        task.id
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
                    tasks.start(7, Some(A), None),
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
        let first = tasks.start(7, Some(A), None);
        let second = tasks.advance(A, Stage::Ready);
        assert_eq!(
            [tasks.end(7, Some(A)), tasks.start(8, Some(A), None)],
            [first, second]
        );
        assert_ne!(first, second);
    }

    #[test]
    fn an_item_that_never_starts_does_not_lend_its_wait_to_the_next() {
        let mut tasks = Tasks::default();
        let forwarded = tasks.advance(A, Stage::Ready);
        assert_eq!(tasks.dequeue(7, Some(A)), None);
        let next = tasks.advance(A, Stage::Ready);
        assert_eq!(tasks.dequeue(7, Some(A)), Some(forwarded));
        assert_eq!(
            (tasks.start(7, Some(A), None), tasks.dequeue(7, None)),
            (next, None)
        );
        assert_ne!(forwarded, next);
    }

    #[test]
    fn an_end_after_a_late_attach_takes_no_other_tasks_id() {
        let mut tasks = Tasks::default();
        let waiting = tasks.advance(A, Stage::Ready);
        assert_ne!(tasks.end(7, Some(A)), waiting);
        assert_eq!(tasks.start(7, Some(A), None), waiting);
    }
}
