//! Finds the process and the lane of what happens in one file, and puts new ones on the stage.

use trace_analysis::model::limits::{Bounded, Excess, TIMELINE_LANES};
use trace_analysis::model::{Directory, Place, SourceId, grown_to};
use trace_analysis::pairing::Selection;

use super::item::{Lane, LaneId, ProcessId, Stage};

pub struct Lanes {
    pub directory: Directory,
    /// Each source has one, once it is on the stage.
    processes: Vec<Option<ProcessId>>,
    lanes: Bounded<(SourceId, Place), LaneId>,
    by_thread: Bounded<(SourceId, u32), LaneId>,
}

impl Lanes {
    /// The selected workers get their lanes at once, so that they are in order, and idle ones show.
    pub fn new(
        Selection {
            directory, filter, ..
        }: &Selection,
        stage: &mut Stage,
    ) -> Self {
        let mut lanes = Self {
            directory: directory.clone(),
            processes: Vec::new(),
            lanes: Bounded::new(TIMELINE_LANES),
            by_thread: Bounded::new(TIMELINE_LANES),
        };
        let is_selected = |source| filter.has_process(directory.owner(source).pid);
        let mut workers = Vec::from_iter(
            directory
                .workers
                .keys()
                .filter(|&&(source, _)| is_selected(source)),
        );
        workers.sort_by_key(|&&(source, _)| directory.owner(source));
        for &(source, id) in workers {
            lanes.process(source, stage);
            if filter.has_worker(Some(id)) {
                lanes.lane(source, Place::Worker(id), stage);
            }
        }
        for source in directory.sources().filter(|&source| is_selected(source)) {
            lanes.process(source, stage);
        }
        lanes
    }

    #[inline]
    pub fn process(&mut self, source: SourceId, stage: &mut Stage) -> ProcessId {
        *grown_to(&mut self.processes, source.index()).get_or_insert_with(|| {
            stage.processes.push(self.directory.owner(source).clone());
            stage.processes.len() - 1
        })
    }

    #[inline]
    pub fn lane(&mut self, source: SourceId, place: Place, stage: &mut Stage) -> Option<LaneId> {
        let process = self.process(source, stage);
        Some(*self.lanes.entry((source, place))?.or_insert_with(|| {
            let name = self.directory.name(source, place);
            stage.lanes.push(Lane {
                process,
                place,
                name,
            });
            stage.lanes.len() - 1
        }))
    }

    /// A thread that is a worker has that worker's lane.
    #[inline]
    pub fn lane_at(&mut self, source: SourceId, place: Place, stage: &mut Stage) -> Option<LaneId> {
        let Place::Thread(tid) = place else {
            return self.lane(source, place, stage);
        };
        if let Some(&lane) = self.by_thread.get(&(source, tid)) {
            return Some(lane);
        }
        let lane = match self.directory.worker(source, place) {
            Some((owner, id)) => self.lane(owner, Place::Worker(id), stage)?,
            None => self.lane(source, place, stage)?,
        };
        self.by_thread.entry((source, tid))?.set(lane);
        Some(lane)
    }

    /// The lane at an end of a steal or a message.
    pub fn peer(&mut self, source: SourceId, id: u32, stage: &mut Stage) -> Option<LaneId> {
        let (source, id) = self.directory.peer(source, id);
        self.lane(source, Place::Worker(id), stage)
    }

    pub fn add_excess_to(&self, excess: &mut Excess) {
        excess.add(self.lanes.excess());
        excess.add(self.by_thread.excess());
    }
}
