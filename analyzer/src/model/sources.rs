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
    latest: usize,
    refused: u64,
}

impl Sources {
    /// `None` beyond the limit.
    #[inline(always)]
    pub fn intern(&mut self, source: Source<'_>) -> Option<SourceId> {
        if let Some((pid, runtime)) = self.sources.get(self.latest)
            && *pid == source.pid
            && is_same(runtime, source.runtime)
        {
            return Some(SourceId(self.latest as u32));
        }
        let id = self.find(source)?;
        self.latest = id.index();
        Some(id)
    }

    #[inline(never)]
    fn find(&mut self, source: Source<'_>) -> Option<SourceId> {
        let mut in_process = self.by_pid.get(&source.pid).into_iter().flatten();
        let known = in_process.find(|&&id| self.get(id).1 == source.runtime);
        known.copied().or_else(|| self.add(source))
    }

    #[cold]
    fn add(&mut self, source: Source<'_>) -> Option<SourceId> {
        let runtimes = self.by_pid.get(&source.pid).map_or(0, Vec::len);
        if self.sources.len() == limits::SOURCES.most || !has_room(runtimes, source.runtime) {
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

/// Whether a process that has so many runtimes may have this one too.
pub(super) fn has_room(runtimes: usize, runtime: &str) -> bool {
    runtimes < limits::RUNTIMES_IN_PROCESS && runtime.len() <= limits::LABEL_BYTES
}

/// Compares a name as short as a runtime's by its two ends, which takes no call.
#[inline(always)]
fn is_same(a: &str, b: &str) -> bool {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    match a.len() {
        len if len != b.len() => false,
        4..=8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_runtime_tells_it_apart() {
        for len in 1..12 {
            let name = "a".repeat(len);
            assert!(is_same(&name, &name.clone()) && !is_same(&name, &name[1..]));
            for place in 0..len {
                let mut other = name.clone();
                other.replace_range(place..=place, "b");
                assert!(!is_same(&name, &other), "{other}");
            }
        }
    }
}
