//! Turns a file's raw ids into those of the report, once the file has been read to its end.

use std::hash::Hash;

use super::members::{Ids, Key, Members};
use super::provenance::Quality;
use crate::model::limits::Bounded;
use crate::model::{
    Directory, Locations, Names, Owner, Place, RawId, Recording, SourceId, TimeBase,
};

pub struct Resolver<'a> {
    /// The file's position among the traces.
    pub file: usize,
    pub recording: &'a Recording,
    pub directory: &'a Directory,
    pub names: &'a mut Names,
    pub members: &'a mut Members,
    pub quality: &'a mut Quality,
}

impl<'a> Resolver<'a> {
    /// Adds the file's workers and nodes to `members`, and its losses to `quality`.
    pub fn new(
        recording: &'a Recording,
        directory: &'a Directory,
        names: &'a mut Names,
        members: &'a mut Members,
        quality: &'a mut Quality,
    ) -> Self {
        for (&(source, id), node) in &directory.nodes {
            members
                .nodes
                .define(directory.owner(source), id, node.clone());
        }
        for (&(source, id), worker) in &directory.workers {
            members.nodes.resolve(directory.owner(source), worker.node);
            members
                .workers
                .define(directory.owner(source), id, worker.clone());
        }
        let file = quality.traces.len();
        quality.add(recording);
        Self {
            file,
            recording,
            directory,
            names,
            members,
            quality,
        }
    }

    pub fn owner(&self, source: SourceId) -> &'a Owner {
        self.directory.owner(source)
    }

    /// Whether the source's counts of `subject` can be trusted. Either answer goes on record.
    pub fn observes(&mut self, source: SourceId, subject: &'static str) -> bool {
        self.quality
            .check(self.recording, self.owner(source), subject)
    }

    /// A table's entries, once what it refused is on record.
    pub fn drain<K: Hash + Eq + Clone, V>(
        &mut self,
        table: Bounded<K, V>,
    ) -> impl Iterator<Item = (K, V)> + use<K, V> {
        table.finish(&mut self.quality.over_limit)
    }

    pub fn worker(&mut self, source: SourceId, id: RawId) -> Option<Key> {
        self.members.workers.resolve(self.owner(source), id)
    }

    pub fn worker_at(&mut self, source: SourceId, place: Place) -> Option<Key> {
        let (source, id) = self.directory.worker(source, place)?;
        self.worker(source, Some(id))
    }

    /// The worker at an end of a message or a steal, which may be in another process.
    pub fn peer(&mut self, source: SourceId, id: RawId) -> Option<Key> {
        let (source, id) = self.directory.peer(source, id?);
        self.worker(source, Some(id))
    }

    pub fn node(&mut self, source: SourceId, id: RawId) -> Option<Key> {
        self.members.nodes.resolve(self.owner(source), id)
    }
}

/// The names, times and ids that all files share.
pub struct Common<'a> {
    pub names: &'a Names,
    pub locations: &'a Locations,
    pub time: &'a TimeBase,
    pub workers: Ids,
    pub nodes: Ids,
}
