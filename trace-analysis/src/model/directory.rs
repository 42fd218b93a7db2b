//! Says whose each id and each thread of one file is. Reports, exports and the filter all ask here.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::definition::{Node, Worker};
use trace_format::{Definition, Source};

use super::lifetimes::{Life, Lives};
use super::limits::{Bounded, Excess, TABLE_ROWS};
use super::recording::Recording;
use super::scope::Thread;
use super::sources::{Owner, SourceId, Sources};

/// A worker's or a node's id as an event gave it. `None` if it was not observed.
pub type RawId = Option<u32>;

/// A worker or a node: its source, and its runtime's own number for it.
pub type Member = (SourceId, u32);

/// Where in a source something happened, as far as its events say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Worker(u32),
    Thread(u32),
    Node(u32),
}

impl Place {
    #[inline]
    pub fn new(worker: RawId, tid: u32) -> Self {
        worker.map_or(Self::Thread(tid), Self::Worker)
    }
}

#[derive(Clone, Debug)]
pub struct Directory {
    sources: Sources,
    /// The first worker that a runtime names for a thread holds.
    threads: Bounded<(SourceId, u32), u32>,
    /// For each runtime and worker id, the source that defines it, if only one does.
    definers: HashMap<(String, u32), Option<SourceId>>,
    /// For each thread and image number. Thread 0 stands for the image itself.
    lives_ns: Lives<(Thread, u32), u64>,
    pub workers: BTreeMap<Member, Worker>,
    pub nodes: BTreeMap<Member, Node>,
}

impl Default for Directory {
    fn default() -> Self {
        Self {
            sources: Sources::default(),
            threads: Bounded::new(TABLE_ROWS),
            definers: HashMap::default(),
            lives_ns: Lives::default(),
            workers: BTreeMap::new(),
            nodes: BTreeMap::new(),
        }
    }
}

impl Directory {
    /// Numbers the source of an event. `None` beyond the limit.
    #[inline(always)]
    pub fn intern(&mut self, source: Source<'_>) -> Option<SourceId> {
        self.sources.intern(source)
    }

    /// Later events of `pid` belong to the image after `image`.
    pub fn end_image(&mut self, pid: u32, image: u32, now_ns: u64) {
        self.sources.end_image(pid, image);
        let whole = Thread { pid, tid: 0 };
        self.lives_ns.end((whole, image), now_ns);
        self.lives_ns
            .begin((whole, self.sources.image(pid)), now_ns);
    }

    pub fn begin_thread(&mut self, thread: Thread, now_ns: u64) {
        self.lives_ns
            .begin((thread, self.sources.image(thread.pid)), now_ns);
    }

    pub fn end_thread(&mut self, thread: Thread, now_ns: u64) {
        self.lives_ns
            .end((thread, self.sources.image(thread.pid)), now_ns);
    }

    /// When a thread of `source` lived. Where it has no event of its own, its image's holds.
    pub fn life_ns(&self, source: SourceId, tid: u32) -> Life<u64> {
        let &Owner { pid, image, .. } = self.owner(source);
        let [own, whole] = [tid, 0].map(|tid| self.lives_ns.get((Thread { pid, tid }, image)));
        Life {
            begin: own.begin.or(whole.begin),
            end: own.end.or(whole.end),
        }
    }

    /// Prepares for another reading of the same file.
    pub fn rewind(&mut self) {
        self.sources.rewind();
    }

    #[inline(always)]
    pub fn assign(&mut self, source: SourceId, tid: u32, worker: RawId) {
        if let (1.., Some(worker)) = (tid, worker)
            && self.threads.get(&(source, tid)).is_none()
            && let Some(entry) = self.threads.entry((source, tid))
        {
            entry.set(worker);
        }
    }

    /// Adds what the definitions say, once the file has been read to its end.
    pub fn complete(&mut self, recording: &Recording) {
        self.sources.set_host(recording.host());
        for (image, definition) in recording.definitions() {
            let mut source = |runtime| self.sources.find(image.pid, image.number, runtime);
            if let Definition::Node(node) = definition
                && let Some(source) = source(&node.runtime)
            {
                self.nodes.insert((source, node.id), node.clone());
            } else if let Definition::Worker(worker) = definition
                && let Some(source) = source(&worker.runtime)
            {
                self.assign(source, worker.tid.unwrap_or(0), Some(worker.id));
                self.workers.insert((source, worker.id), worker.clone());
                let definer = self.definers.entry((worker.runtime.clone(), worker.id));
                (definer.or_insert(Some(source))).take_if(|first| *first != source);
            }
        }
    }

    #[inline]
    pub fn owner(&self, source: SourceId) -> &Owner {
        &self.sources.owners[source.index()]
    }

    pub fn sources(&self) -> impl Iterator<Item = SourceId> + use<> {
        self.sources.ids()
    }

    /// The sources of the image that `source` is in.
    pub fn of_same_image(&self, source: SourceId) -> impl Iterator<Item = SourceId> {
        self.sources.of_same_image(source)
    }

    pub fn owners(&self) -> &[Owner] {
        &self.sources.owners
    }

    /// The worker at a place. A thread's is sought in `source` first, then in the rest of its image.
    pub fn worker(&self, source: SourceId, place: Place) -> Option<Member> {
        match place {
            Place::Worker(id) => Some((source, id)),
            Place::Thread(tid) => {
                let within = |source| Some((source, *self.threads.get(&(source, tid))?));
                within(source).or_else(|| self.sources.of_same_image(source).find_map(within))
            }
            Place::Node(_) => None,
        }
    }

    /// An end of a message or a steal, which may be in the one other process that defines its id.
    pub fn peer(&self, source: SourceId, id: u32) -> Member {
        if self.workers.contains_key(&(source, id)) {
            return (source, id);
        }
        let owner = self.owner(source);
        let definer = self.definers.get(&(owner.runtime.clone(), id));
        let elsewhere =
            definer.and_then(|source| source.filter(|&other| self.owner(other).pid != owner.pid));
        (elsewhere.unwrap_or(source), id)
    }

    /// The name that the trace gives it, or else its number.
    pub fn name(&self, source: SourceId, place: Place) -> String {
        let numbered = |noun, id| format!("{noun} {id}");
        match place {
            Place::Worker(id) => (self.workers.get(&(source, id)))
                .map_or_else(|| numbered("worker", id), |worker| worker.name.clone()),
            Place::Node(id) => (self.nodes.get(&(source, id)))
                .map_or_else(|| numbered("node", id), |node| node.name.clone()),
            Place::Thread(0) => "any thread".into(),
            Place::Thread(tid) => numbered("thread", tid),
        }
    }

    pub fn add_excess_to(&self, excess: &mut Excess) {
        excess.add(self.sources.excess());
        excess.add(self.threads.excess());
        excess.add(self.lives_ns.excess());
    }
}
