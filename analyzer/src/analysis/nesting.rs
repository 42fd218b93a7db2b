//! Measures self time: how long an interval is the innermost one on its thread.
//!
//! Fibers leave intervals in any order, so each thread's stack is a doubly linked list.

use slab::Slab;

use super::tree::BranchId;
use crate::model::Slots;

/// An interval's place on a thread.
#[derive(Clone, Debug)]
pub struct FrameId(usize);

/// What a frame hands down to those inside it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub branch: Option<BranchId>,
    /// How many of the intervals around it are drawn on the timeline.
    pub depth: u8,
}

/// The time of a frame that was left.
pub struct Spent {
    pub self_ns: u64,
    /// In the tasks and the waits inside it.
    pub lent_ns: u64,
}

/// Runtimes that share a thread nest in one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Debug)]
struct Frame {
    thread: Thread,
    outer: Option<usize>,
    inner: Option<usize>,
    innermost_since_ns: u64,
    self_ns: u64,
    lent_ns: u64,
    inside: Position,
}

impl Frame {
    fn spent(&self) -> Spent {
        Spent {
            self_ns: self.self_ns,
            lent_ns: self.lent_ns,
        }
    }

    fn charge(&mut self, now_ns: u64) {
        let elapsed_ns = now_ns.saturating_sub(self.innermost_since_ns);
        self.self_ns = self.self_ns.saturating_add(elapsed_ns);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Nesting {
    frames: Slab<Frame>,
    innermost: Slots<Thread, usize>,
}

impl Nesting {
    /// Also gives the new frame's position, to be turned into that of the frames inside it.
    #[inline(always)]
    pub fn enter(&mut self, thread: Thread, now_ns: u64) -> (FrameId, &mut Position) {
        let id = self.frames.vacant_key();
        let outer = self.innermost.get(&thread).copied();
        // Thread 0 is no single thread, so nothing nests on it.
        if thread.tid != 0 {
            self.innermost.entry(thread).set(id);
        }
        if let Some(outer) = outer {
            self.frames[outer].charge(now_ns);
            self.frames[outer].inner = Some(id);
        }
        let position = outer.map(|outer| self.frames[outer].inside);
        let frame = self.frames.vacant_entry().insert(Frame {
            inside: position.unwrap_or_default(),
            lent_ns: 0,
            thread,
            outer,
            inner: None,
            innermost_since_ns: now_ns,
            self_ns: 0,
        });
        (FrameId(id), &mut frame.inside)
    }

    /// `borrowed_ns` is the frame's length, if that is no work of the frames around it.
    #[inline(always)]
    pub fn leave(&mut self, id: FrameId, now_ns: u64, borrowed_ns: Option<u64>) -> Spent {
        let mut frame = self.frames.remove(id.0);
        if let Some(outer) = frame.outer {
            let outer = &mut self.frames[outer];
            outer.inner = frame.inner;
            outer.lent_ns = (outer.lent_ns).saturating_add(borrowed_ns.unwrap_or(frame.lent_ns));
        }
        if let Some(inner) = frame.inner {
            self.frames[inner].outer = frame.outer;
            return frame.spent();
        }
        if let Some(outer) = frame.outer {
            self.frames[outer].innermost_since_ns = now_ns;
            self.innermost.entry(frame.thread).set(outer);
        } else {
            self.innermost.remove(&frame.thread);
        }
        frame.charge(now_ns);
        frame.spent()
    }

    /// Leaves a frame whose end is unknown. Its time stays with the frame around it.
    pub fn abandon(&mut self, id: FrameId, now_ns: u64) {
        let outer = self.frames[id.0].outer;
        let self_ns = self.leave(id, now_ns, None).self_ns;
        if let Some(outer) = outer {
            let outer = &mut self.frames[outer];
            outer.self_ns = outer.self_ns.saturating_add(self_ns);
        }
    }
}
