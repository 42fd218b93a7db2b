//! Finds the process and the lane of the events of one file, and puts new ones on the stage.

use foldhash::HashMap;
use trace_format::{Definition, Source};

use super::item::{Lane, LaneId, Place, ProcessId, Stage};
use crate::model::limits::{Bounded, TIMELINE_LANES};
use crate::model::{Filter, Recording, Sources, Threads};

pub struct Places<'a> {
    pub sources: Sources,
    pub lanes: Bounded<(ProcessId, Place), LaneId>,
    recording: &'a Recording,
    threads: Threads,
    first_process: ProcessId,
    /// Of the workers and nodes that the file defines: the name, and a worker's node.
    defined: HashMap<(ProcessId, Place), (&'a str, Option<u32>)>,
    /// For each runtime and worker id, the process that defines it, if only one does.
    definers: HashMap<(&'a str, u32), Option<ProcessId>>,
    by_thread: Bounded<(ProcessId, u32), LaneId>,
}

impl<'a> Places<'a> {
    /// The selected workers get their lanes at once, so that they are in order, and idle ones show.
    pub fn new(
        recording: &'a Recording,
        mut threads: Threads,
        filter: &Filter,
        stage: &mut Stage,
    ) -> Self {
        threads.complete(recording);
        let mut places = Self {
            sources: Sources::default(),
            lanes: Bounded::new(TIMELINE_LANES),
            recording,
            threads,
            first_process: stage.processes.len(),
            defined: HashMap::default(),
            definers: HashMap::default(),
            by_thread: Bounded::new(TIMELINE_LANES),
        };
        for definition in recording.definitions() {
            let (pid, runtime, place, name, node) = match definition {
                Definition::Worker(it) => (
                    it.pid,
                    &*it.runtime,
                    Place::Worker(it.id),
                    &*it.name,
                    it.node,
                ),
                Definition::Node(it) => (it.pid, &*it.runtime, Place::Node(it.id), &*it.name, None),
                _ => continue,
            };
            let source = filter.has_process(pid).then_some(Source {
                pid,
                tid: 0,
                runtime,
            });
            let Some(process) = source.and_then(|it| places.process(it, stage)) else {
                continue;
            };
            places.defined.insert((process, place), (name, node));
            if let Place::Worker(id) = place {
                let definer = places.definers.entry((runtime, id));
                definer.and_modify(|it| *it = None).or_insert(Some(process));
                if filter.has_worker(Some(id)) {
                    places.lane(process, place, stage);
                }
            }
        }
        places
    }

    #[inline]
    pub fn process(&mut self, source: Source<'_>, stage: &mut Stage) -> Option<ProcessId> {
        let process = self.first_process + self.sources.intern(source)?.index();
        if process == stage.processes.len() {
            (stage.processes).push(self.recording.owner(source.pid, source.runtime));
        }
        Some(process)
    }

    pub fn lane(&mut self, process: ProcessId, place: Place, stage: &mut Stage) -> Option<LaneId> {
        Some(*self.lanes.entry((process, place))?.or_insert_with(|| {
            let name = match (self.defined.get(&(process, place)), place) {
                (Some(&(name, _)), _) => name.into(),
                (None, Place::Worker(id)) => format!("worker {id}"),
                (None, Place::Node(id)) => format!("node {id}"),
                (None, Place::Thread(0)) => "any thread".into(),
                (None, Place::Thread(tid)) => format!("thread {tid}"),
            };
            stage.lanes.push(Lane {
                process,
                place,
                name,
            });
            stage.lanes.len() - 1
        }))
    }

    /// That of the worker that an event names, else of its thread's worker, else of its thread.
    #[inline]
    pub fn lane_of(
        &mut self,
        process: ProcessId,
        source: Source<'_>,
        worker: Option<u32>,
        stage: &mut Stage,
    ) -> Option<LaneId> {
        if let Some(id) = worker {
            return self.lane(process, Place::Worker(id), stage);
        }
        if let Some(&lane) = self.by_thread.get(&(process, source.tid)) {
            return Some(lane);
        }
        let lane = match self
            .threads
            .worker(source)
            .map(|(it, id)| (it.to_owned(), id))
        {
            Some((runtime, id)) => {
                let owner = self.process(
                    Source {
                        runtime: &runtime,
                        ..source
                    },
                    stage,
                )?;
                self.lane(owner, Place::Worker(id), stage)?
            }
            None => self.lane(process, Place::Thread(source.tid), stage)?,
        };
        self.by_thread.entry((process, source.tid))?.set(lane);
        Some(lane)
    }

    /// An end of a steal or a message, which may be in the one other process that defines its id.
    pub fn peer(
        &mut self,
        process: ProcessId,
        runtime: &str,
        id: u32,
        stage: &mut Stage,
    ) -> Option<LaneId> {
        let definer = self.definers.get(&(runtime, id)).copied().flatten();
        self.lane(definer.unwrap_or(process), Place::Worker(id), stage)
    }

    pub fn node_of(&self, process: ProcessId, worker: u32) -> Option<u32> {
        self.defined.get(&(process, Place::Worker(worker)))?.1
    }
}
