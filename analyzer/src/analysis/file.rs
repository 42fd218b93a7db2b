//! A file that was read to its end, and can say what its raw ids mean.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use trace_format::{Definition, Source, definition};

use super::report::Quality;
use super::roster::{Key, RawId, Roster};
use crate::model::limits::Bounded;
use crate::model::{Owner, Recording, SourceId, Sources, Threads};

/// Of all files.
#[derive(Debug, Default)]
pub struct Members {
    pub workers: Roster<definition::Worker>,
    pub nodes: Roster<definition::Node>,
}

/// Where something ran, as far as its events say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Worker(u32),
    Thread(u32),
}

impl Place {
    pub fn new(worker: RawId, tid: u32) -> Self {
        worker.map_or(Self::Thread(tid), Self::Worker)
    }
}

pub struct File<'a> {
    /// Its position among the traces.
    pub index: usize,
    pub recording: &'a Recording,
    pub sources: &'a Sources,
    pub members: &'a mut Members,
    pub quality: &'a mut Quality,
    /// For each runtime and worker id, the processes that define it.
    pub definers: BTreeMap<(&'a str, u32), BTreeSet<u32>>,
    threads: Threads,
}

impl<'a> File<'a> {
    /// Adds the file's workers and nodes to `members`, and its losses to `quality`.
    pub fn new(
        recording: &'a Recording,
        sources: &'a Sources,
        mut threads: Threads,
        members: &'a mut Members,
        quality: &'a mut Quality,
    ) -> Self {
        let definitions = recording.definitions();
        for definition in &definitions {
            if let Definition::Node(node) = definition {
                let owner = recording.owner(node.pid, &node.runtime);
                members.nodes.define(owner, node.id, node.clone());
            }
        }
        let mut definers = BTreeMap::<_, BTreeSet<_>>::new();
        for definition in definitions {
            if let Definition::Worker(it) = definition {
                let owner = recording.owner(it.pid, &it.runtime);
                members.nodes.resolve(&owner, it.node);
                members.workers.define(owner, it.id, it.clone());
                definers
                    .entry((&*it.runtime, it.id))
                    .or_default()
                    .insert(it.pid);
            }
        }
        threads.complete(recording);
        let index = quality.traces.len();
        quality.add(recording);
        quality.over_limit.add(sources.excess());
        Self {
            index,
            recording,
            sources,
            members,
            quality,
            definers,
            threads,
        }
    }

    pub fn owner(&self, source: SourceId) -> Owner {
        let (pid, runtime) = self.sources.get(source);
        self.recording.owner(pid, runtime)
    }

    /// The source's owner, if it observed `subject`.
    pub fn vouch(&mut self, source: SourceId, subject: &'static str) -> Option<Owner> {
        let owner = self.owner(source);
        (self.quality.check(self.recording, &owner, subject)).then_some(owner)
    }

    /// A table's entries, once what it refused is on record.
    pub fn drain<K: Hash + Eq + Clone, V>(
        &mut self,
        table: Bounded<K, V>,
    ) -> impl Iterator<Item = (K, V)> + use<K, V> {
        table.finish(&mut self.quality.over_limit)
    }

    pub fn worker(&mut self, owner: &Owner, id: RawId) -> Option<Key> {
        self.members.workers.resolve(owner, id)
    }

    /// An end of a message or a steal, which may be in the one other process that defines its id.
    pub fn peer(&mut self, owner: &Owner, id: RawId) -> Option<Key> {
        let pid = match self.definers.get(&(owner.runtime.as_str(), id?)) {
            Some(pids) if pids.len() == 1 => *pids.first()?,
            _ => owner.pid,
        };
        self.worker(
            &Owner {
                pid,
                ..owner.clone()
            },
            id,
        )
    }

    /// The owner and the own id of the worker at a place.
    pub fn identify(&self, source: SourceId, place: Place) -> Option<(Owner, u32)> {
        let (pid, runtime) = self.sources.get(source);
        let (runtime, id) = match place {
            Place::Worker(id) => (runtime, id),
            Place::Thread(tid) => self.threads.worker(Source { pid, tid, runtime })?,
        };
        Some((self.recording.owner(pid, runtime), id))
    }

    pub fn worker_at(&mut self, source: SourceId, place: Place) -> Option<Key> {
        let (owner, id) = self.identify(source, place)?;
        self.worker(&owner, Some(id))
    }

    pub fn node_name(&self, owner: &Owner, id: RawId) -> String {
        let nodes = &self.members.nodes;
        match (nodes.definition(nodes.find(owner, id)), id) {
            (Some(node), _) => node.name.clone(),
            (None, Some(id)) => format!("node {id}"),
            (None, None) => "unknown".into(),
        }
    }
}
