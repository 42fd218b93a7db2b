//! Numbers the sources of one file. A source is one runtime in one process image.

use foldhash::HashMap;
use serde::Serialize;
use trace_format::Source;

use super::limits::{self, Bounded, Limit};

/// A source in full, as it is known in any file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Owner {
    pub host: Option<String>,
    pub pid: u32,
    /// How many earlier programs were recorded under this pid.
    #[serde(skip_serializing_if = "is_first")]
    pub image: u32,
    pub runtime: String,
}

fn is_first(image: &u32) -> bool {
    *image == 0
}

/// A source within one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(u32);

impl SourceId {
    /// Sources are numbered from 0, as they appear.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct Sources {
    pub owners: Vec<Owner>,
    host: Option<String>,
    /// For each pid and image number.
    by_image: HashMap<(u32, u32), Vec<SourceId>>,
    /// The present image of each pid that is past its first.
    images: Bounded<u32, u32>,
    /// The source of the latest event, and so most likely of the next.
    latest: usize,
    refused: u64,
}

impl Default for Sources {
    fn default() -> Self {
        Self {
            owners: Vec::new(),
            host: None,
            by_image: HashMap::default(),
            images: Bounded::new(limits::SOURCES),
            latest: usize::MAX,
            refused: 0,
        }
    }
}

impl Sources {
    #[inline(always)]
    pub fn intern(&mut self, source: Source<'_>) -> Option<SourceId> {
        if let Some(owner) = self.owners.get(self.latest)
            && owner.pid == source.pid
            && is_same(&owner.runtime, source.runtime)
        {
            return Some(SourceId(self.latest as u32));
        }
        let id = self.find(source.pid, self.image(source.pid), source.runtime)?;
        self.latest = id.index();
        Some(id)
    }

    /// The number of the image that has this pid now.
    pub fn image(&self, pid: u32) -> u32 {
        self.images.get(&pid).copied().unwrap_or(0)
    }

    #[inline(never)]
    pub fn find(&mut self, pid: u32, image: u32, runtime: &str) -> Option<SourceId> {
        let siblings = (self.by_image.get(&(pid, image))).map_or(&[][..], Vec::as_slice);
        if let Some(&id) = (siblings.iter()).find(|id| self.owners[id.index()].runtime == runtime) {
            return Some(id);
        }
        if self.owners.len() == limits::SOURCES.most
            || siblings.len() == limits::RUNTIMES_IN_PROCESS
            || runtime.len() > limits::LABEL_BYTES
        {
            self.refused += 1;
            return None;
        }
        let id = SourceId(self.owners.len() as u32);
        self.owners.push(Owner {
            host: self.host.clone(),
            pid,
            image,
            runtime: runtime.into(),
        });
        self.by_image.entry((pid, image)).or_default().push(id);
        Some(id)
    }

    pub fn end_image(&mut self, pid: u32, image: u32) {
        self.latest = usize::MAX;
        if let Some(entry) = self.images.entry(pid) {
            entry.set(image.saturating_add(1));
        }
    }

    pub fn rewind(&mut self) {
        (self.images, self.latest) = (Bounded::new(limits::SOURCES), usize::MAX);
        self.refused = 0;
    }

    pub fn set_host(&mut self, host: Option<String>) {
        (self.owners.iter_mut()).for_each(|owner| owner.host.clone_from(&host));
        self.host = host;
    }

    pub fn ids(&self) -> impl Iterator<Item = SourceId> + use<> {
        (0..self.owners.len() as u32).map(SourceId)
    }

    pub fn of_same_image(&self, source: SourceId) -> impl Iterator<Item = SourceId> {
        let owner = &self.owners[source.index()];
        self.by_image[&(owner.pid, owner.image)].iter().copied()
    }

    pub fn excess(&self) -> (Limit, u64) {
        (limits::SOURCES, self.refused + self.images.excess().1)
    }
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
            for position in 0..len {
                let mut other = name.clone();
                other.replace_range(position..=position, "b");
                assert!(!is_same(&name, &other), "{other}");
            }
        }
    }
}
