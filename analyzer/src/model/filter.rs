//! The part of a run that a command looks at.

use std::ops::RangeInclusive;

use serde::Serialize;
use trace_format::{Event, Source};
use wildmatch::WildMatch;

use super::{Threads, TimeBase};

/// An empty list selects everything.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Filter {
    /// On the common time base.
    pub from_ns: Option<u64>,
    pub until_ns: Option<u64>,
    /// The runtimes' own numbers.
    pub workers: Vec<RangeInclusive<u32>>,
    pub pids: Vec<u32>,
    /// Patterns with `*` and `?`.
    pub names: Vec<String>,
}

impl Filter {
    pub fn is_active(&self) -> bool {
        self.has_window() || self.picks_tasks() || !self.pids.is_empty()
    }

    pub fn has_window(&self) -> bool {
        self.from_ns.or(self.until_ns).is_some()
    }

    /// Whether it leaves out some of the tasks that ran side by side in a process.
    pub fn picks_tasks(&self) -> bool {
        !(self.workers.is_empty() && self.names.is_empty())
    }

    #[inline]
    pub fn has_process(&self, pid: u32) -> bool {
        self.pids.is_empty() || self.pids.contains(&pid)
    }

    #[inline]
    pub fn has_worker(&self, id: Option<u32>) -> bool {
        let is_listed = |id| self.workers.iter().any(|range| range.contains(&id));
        self.workers.is_empty() || id.is_some_and(is_listed)
    }

    pub fn has_name(&self, name: &str) -> bool {
        // A name such as `operator*` also matches itself.
        self.names.is_empty() || self.names.iter().any(|it| WildMatch::new(it).matches(name))
    }
}

/// A filter, in the terms of one file.
#[derive(Clone, Debug)]
pub struct Scope {
    pub filter: Filter,
    /// On the file's own clock. Both are inclusive.
    pub from_ns: u64,
    pub until_ns: u64,
    threads: Threads,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            from_ns: 0,
            until_ns: u64::MAX,
            threads: Threads::default(),
        }
    }
}

impl Scope {
    pub fn new(filter: &Filter, base: &TimeBase, file: usize, threads: Threads) -> Self {
        let local = |at_ns| base.local(file, at_ns);
        Self {
            filter: filter.clone(),
            from_ns: filter.from_ns.map_or(0, local),
            until_ns: filter.until_ns.map_or(u64::MAX, local),
            threads,
        }
    }

    #[inline]
    pub fn has_time(&self, time_ns: u64) -> bool {
        (self.from_ns..=self.until_ns).contains(&time_ns)
    }

    /// Whether the worker that an event names is selected, or else the worker of its thread.
    #[inline(always)]
    pub fn has_place(&self, source: Source<'_>, worker: Option<u32>) -> bool {
        self.filter.workers.is_empty() || self.lists_place(source, worker)
    }

    fn lists_place(&self, source: Source<'_>, worker: Option<u32>) -> bool {
        let of_thread = || self.threads.worker(source).map(|(_, id)| id);
        self.filter.has_worker(worker.or_else(of_thread))
    }

    /// Whether its time and the worker of its thread are selected.
    #[inline(always)]
    pub fn has_event(&self, event: &Event<'_>) -> bool {
        self.has_time(event.time_ns) && self.has_place(event.source, None)
    }

    /// The same, for an event whose name is unknown.
    #[inline(always)]
    pub fn has_nameless(&self, event: &Event<'_>) -> bool {
        self.filter.names.is_empty() && self.has_event(event)
    }

    /// Whether either end of a steal or a message is selected.
    #[inline]
    pub fn has_either(&self, from: Option<u32>, to: Option<u32>) -> bool {
        self.filter.has_worker(from) || self.filter.has_worker(to)
    }
}
