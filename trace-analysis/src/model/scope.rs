//! The parts of a run that can end, or lose events, on their own.

use super::limits::{Bounded, TABLE_ROWS};

/// A thread of the operating system. Runtimes that share one nest in one another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    /// 0 when no single thread is meant.
    pub tid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Trace,
    /// The image that has this pid now.
    Process(u32),
    Thread(Thread),
}

impl Scope {
    /// The scope that encloses this one.
    fn outer(self) -> Option<Self> {
        match self {
            Self::Trace => None,
            Self::Process(_) => Some(Self::Trace),
            Self::Thread(thread) => Some(Self::Process(thread.pid)),
        }
    }

    /// This scope, and each one around it.
    fn outwards(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |scope| scope.outer())
    }

    pub fn contains(self, thread: Thread) -> bool {
        Self::Thread(thread).outwards().any(|scope| scope == self)
    }
}

/// For each scope, the last moment at which events are known to be missing.
///
/// Events are in time order, so every gap that was seen has begun by now, and only its end matters.
#[derive(Clone, Debug)]
pub struct Gaps {
    ends_ns: Bounded<Scope, u64>,
    /// The latest of those, which spares nearly every lookup.
    latest_ns: Option<u64>,
}

impl Default for Gaps {
    fn default() -> Self {
        Self {
            ends_ns: Bounded::new(TABLE_ROWS),
            latest_ns: None,
        }
    }
}

impl Gaps {
    /// With no room for another scope, the gap is taken to be of the whole trace.
    #[cold]
    pub fn add(&mut self, scope: Scope, until_ns: u64) {
        let end_ns = self.ends_ns.value_or_spill(scope, Scope::Trace);
        *end_ns = until_ns.max(*end_ns);
        self.latest_ns = self.latest_ns.max(Some(until_ns));
    }

    /// Whether the time from `since_ns` until now overlaps a gap in or around `scope`.
    #[inline(always)]
    pub fn overlap(&self, scope: Scope, since_ns: u64) -> bool {
        self.latest_ns >= Some(since_ns) && self.end_ns(scope) >= Some(since_ns)
    }

    /// The end of the latest gap in or around `scope`.
    #[cold]
    pub fn end_ns(&self, scope: Scope) -> Option<u64> {
        let ends_ns = (scope.outwards()).filter_map(|scope| self.ends_ns.get(&scope));
        ends_ns.max().copied()
    }
}
