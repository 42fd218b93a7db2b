//! Who an id belongs to: one runtime in one process.

use foldhash::HashMap;
use serde::Serialize;
use trace_format::Source;

use super::limits::{self, Limit};

/// A runtime in a process, in any file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Owner {
    pub host: Option<String>,
    pub pid: u32,
    pub runtime: String,
}

/// A runtime in a process, within one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(u32);

impl SourceId {
    /// Sources are numbered from 0, as they appear.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sources {
    by_pid: HashMap<u32, Vec<SourceId>>,
    sources: Vec<(u32, String)>,
    /// Of the latest event, and so most likely of the next.
    latest: Option<SourceId>,
    refused: u64,
}

impl Sources {
    /// `None` beyond the limit.
    #[inline]
    pub fn intern(&mut self, source: Source<'_>) -> Option<SourceId> {
        if (self.latest).is_none_or(|id| self.get(id) != (source.pid, source.runtime)) {
            self.latest = self.find(source);
        }
        self.latest
    }

    fn find(&mut self, source: Source<'_>) -> Option<SourceId> {
        let mut in_process = self.by_pid.get(&source.pid).into_iter().flatten();
        let known = in_process.find(|&&id| self.get(id).1 == source.runtime);
        known.copied().or_else(|| self.add(source))
    }

    #[cold]
    fn add(&mut self, source: Source<'_>) -> Option<SourceId> {
        if self.sources.len() == limits::SOURCES.most {
            self.refused += 1;
            return None;
        }
        let id = SourceId(self.sources.len() as u32);
        self.sources.push((source.pid, source.runtime.into()));
        self.by_pid.entry(source.pid).or_default().push(id);
        Some(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = SourceId> {
        (0..self.sources.len() as u32).map(SourceId)
    }

    /// The pid and the runtime.
    #[inline]
    pub fn get(&self, id: SourceId) -> (u32, &str) {
        let (pid, runtime) = &self.sources[id.0 as usize];
        (*pid, runtime)
    }

    pub fn excess(&self) -> (Limit, u64) {
        (limits::SOURCES, self.refused)
    }
}
