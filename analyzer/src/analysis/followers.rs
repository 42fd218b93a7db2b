//! Tells the analyses that follow intervals when each one runs, and how it ended.

use std::ops::Range;

use super::Options;
use super::activity::{Activity, LaneId, Use};
use super::file::Place;
use super::graph::Graph;
use super::intervals::{Interval, Times};
use super::nesting::{FrameId, Nesting, Thread};
use super::report::Metric;
use super::roster::RawId;
use super::timeline::Sketch;
use super::tree::{BranchId, Tree};
use crate::model::{LatestLoss, Scope};

/// A stretch for which an interval runs on one thread.
#[derive(Clone, Debug)]
pub struct Stint {
    frame: FrameId,
    lane: Option<LaneId>,
    place: Place,
    /// `None` if it is not drawn.
    depth: Option<u8>,
}

#[derive(Clone, Debug)]
pub struct Followers {
    nesting: Nesting,
    pub activity: Activity,
    pub graph: Option<Graph>,
    pub tree: Option<Tree>,
    pub sketch: Option<Sketch>,
}

impl Followers {
    pub fn new(options: &Options, scope: &Scope, files: usize) -> Self {
        Self {
            nesting: Nesting::default(),
            activity: Activity::new(scope, options.over_time),
            graph: options.graph.map(Graph::new),
            tree: options.tree.map(|_| Tree::default()),
            sketch: options.timeline.then(|| Sketch::new(scope, files)),
        }
    }

    /// A resumed task stays on the `branch` of the tree where it began.
    #[inline(always)]
    pub fn enter(
        &mut self,
        interval: &Interval,
        thread: Thread,
        worker: RawId,
        now_ns: u64,
        branch: &mut Option<BranchId>,
    ) -> Stint {
        let is_drawn = interval.is_chosen && interval.usage != Some(Use::Idle);
        let (frame, position) = self.nesting.enter(thread, now_ns);
        if let (Some(tree), None, true) = (&mut self.tree, *branch, interval.is_chosen) {
            *branch = tree.branch(position.branch, *interval);
        }
        let depth = is_drawn.then_some(position.depth);
        position.branch = branch.or(position.branch);
        position.depth = position.depth.saturating_add(is_drawn.into());
        Stint {
            frame,
            lane: self.activity.enter(interval, thread.tid, worker),
            place: Place::new(worker, thread.tid),
            depth,
        }
    }

    #[inline(always)]
    pub fn leave(
        &mut self,
        interval: &Interval,
        stint: Stint,
        time: Range<u64>,
        loss: LatestLoss,
    ) -> Times {
        let running_ns = time.end.saturating_sub(time.start);
        let borrows = matches!(interval.usage, Some(Use::Executing | Use::Waiting));
        let spent = (self.nesting).leave(stint.frame, time.end, borrows.then_some(running_ns));
        if let Some(lane) = stint.lane {
            self.activity.leave(lane, interval.id);
        }
        if let (Some(sketch), Some(depth)) = (&mut self.sketch, stint.depth)
            && !loss.spoils(time.start)
        {
            sketch.draw(interval, stint.place, depth, time);
        }
        Times {
            running_ns,
            self_ns: spent.self_ns.min(running_ns),
            work_ns: running_ns.saturating_sub(spent.lent_ns),
        }
    }

    pub fn abandon(&mut self, interval: &Interval, stint: Stint, now_ns: u64) {
        self.nesting.abandon(stint.frame, now_ns);
        if let Some(lane) = stint.lane {
            self.activity.leave(lane, interval.id);
        }
    }

    /// `times` is `None` for an interval that was set aside.
    #[inline(always)]
    pub fn conclude(
        &mut self,
        interval: &Interval,
        branch: Option<BranchId>,
        times: Option<Times>,
    ) {
        if let (Some(tree), Some(branch), Some(times)) = (&mut self.tree, branch, times) {
            tree.add(branch, times);
        }
        if let (Some(graph), Metric::Execution) = (&mut self.graph, interval.id.metric) {
            graph.weigh(interval, times.map(|times| times.work_ns));
        }
    }
}
