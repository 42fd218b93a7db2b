//! Measures self time: how long an interval is the innermost one on its thread.
//!
//! Fibers leave intervals in any order, so each thread's stack is a doubly linked list.

use foldhash::HashMap;
use slab::Slab;
use trace_format::Source;

/// An interval's place on a thread.
#[derive(Debug)]
pub struct FrameId(usize);

/// A pid and a thread id. Runtimes that share a thread nest in one another.
type Thread = (u32, u32);

#[derive(Debug)]
struct Frame {
    thread: Thread,
    outer: Option<usize>,
    inner: Option<usize>,
    innermost_since_ns: u64,
    self_ns: u64,
}

impl Frame {
    fn charge(&mut self, now_ns: u64) {
        let elapsed_ns = now_ns.saturating_sub(self.innermost_since_ns);
        self.self_ns = self.self_ns.saturating_add(elapsed_ns);
    }
}

#[derive(Debug, Default)]
pub struct Nesting {
    frames: Slab<Frame>,
    innermost: HashMap<Thread, usize>,
}

impl Nesting {
    pub fn enter(&mut self, source: Source<'_>, now_ns: u64) -> FrameId {
        let (id, thread) = (self.frames.vacant_key(), (source.pid, source.tid));
        // Thread 0 is no single thread, so nothing nests on it.
        let outer = (source.tid != 0)
            .then(|| self.innermost.insert(thread, id))
            .flatten();
        if let Some(outer) = outer {
            self.frames[outer].charge(now_ns);
            self.frames[outer].inner = Some(id);
        }
        FrameId(self.frames.insert(Frame {
            thread,
            outer,
            inner: None,
            innermost_since_ns: now_ns,
            self_ns: 0,
        }))
    }

    /// Returns the frame's self time.
    pub fn leave(&mut self, id: FrameId, now_ns: u64) -> u64 {
        let mut frame = self.frames.remove(id.0);
        if let Some(outer) = frame.outer {
            self.frames[outer].inner = frame.inner;
        }
        if let Some(inner) = frame.inner {
            self.frames[inner].outer = frame.outer;
            return frame.self_ns;
        }
        if let Some(outer) = frame.outer {
            self.frames[outer].innermost_since_ns = now_ns;
            self.innermost.insert(frame.thread, outer);
        } else {
            self.innermost.remove(&frame.thread);
        }
        frame.charge(now_ns);
        frame.self_ns
    }

    /// Leaves a frame whose end is unknown. Its time stays with the frame around it.
    pub fn abandon(&mut self, id: FrameId, now_ns: u64) {
        let outer = self.frames[id.0].outer;
        let self_ns = self.leave(id, now_ns);
        if let Some(outer) = outer {
            let outer = &mut self.frames[outer];
            outer.self_ns = outer.self_ns.saturating_add(self_ns);
        }
    }
}
