//! Follows what each thread runs, submits and waits for, and drafts the program.
//!
//! Tasks and tags go by their vertices in the [graph](graph::Tally), which has the edges between
//! them. There are at most three pieces for each vertex, so the graph's limit bounds these too.

use foldhash::HashMap;

use super::program::{Draft, Piece, PieceId, Program, Start, Time};
use super::strand::{Mode, Strand};
use crate::analyses::graph;
use crate::analyses::resolver::Resolver;
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{Cause, Name, Scope, Thread, Use};
use crate::pairing::{
    Action, Edge, Interned, Interval, IntervalKind, Segment, SegmentEnd, ThreadState,
};

/// A task, by its vertex, or [`MAIN`].
type StrandId = u32;

/// All code outside tasks is one strand, which is on the thread that last submitted from there.
const MAIN: StrandId = u32::MAX;

/// How far below a thread's innermost task another is sought, when they end out of turn.
const MOST_OVERTAKEN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Stage {
    Named,
    Submitted,
    Ready,
    Started,
    Ended,
}

#[derive(Clone, Copy, Debug)]
struct Vertex {
    first: PieceId,
    last: PieceId,
    /// Who created it or, once that one has ended, some earlier ancestor.
    creator: StrandId,
    stage: Stage,
}

#[derive(Clone, Debug, Default)]
struct Live {
    strand: Strand,
    thread: Thread,
    /// A task's open waits. Being suspended counts as one.
    waits: u32,
}

#[derive(Clone, Debug, Default)]
struct Lane {
    /// Up to when its time has been given to a strand.
    since_ns: u64,
    /// When it last ended a task, submitted one or began to wait.
    free_ns: u64,
    /// The kernel's view of it, and when that was given.
    state: Option<(ThreadState, u64)>,
    /// The innermost is last.
    tasks: Vec<StrandId>,
    last_task: Option<StrandId>,
    /// How many regions, and how many waits, it is in outside any task.
    regions: u32,
    waits: u32,
    /// Its time at work in regions, outside any task.
    region_ns: u64,
    /// A worker may spin as it waits, so being on a CPU says nothing of it.
    is_worker: bool,
    runs_main: bool,
}

#[derive(Clone, Debug)]
pub struct Tally {
    draft: Draft,
    vertices: Vec<Vertex>,
    strands: HashMap<StrandId, Live>,
    lanes: Bounded<Thread, Lane>,
    /// How many tasks are ready or under way.
    active: u64,
    /// From the first submission to the latest end of a task.
    window_ns: (u64, u64),
    /// The kernel's view says nothing up to here.
    kernel_gap_ns: Option<u64>,
    has_several_submitters: bool,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            draft: Draft::default(),
            vertices: Vec::new(),
            strands: HashMap::default(),
            lanes: Bounded::new(TABLE_ROWS),
            active: 0,
            window_ns: (0, 0),
            kernel_gap_ns: None,
            has_several_submitters: false,
        }
    }
}

impl Tally {
    #[inline(never)]
    pub fn event(&mut self, event: &Interned, graph: &mut graph::Tally) {
        let (thread, now_ns) = (event.thread, event.time_ns);
        let (vertex, stage, priority) = match event.action {
            Action::Submit { task, priority, .. } => (graph.task(task), Stage::Submitted, priority),
            Action::Ready { task, priority } => (graph.task(task), Stage::Ready, priority),
            Action::Start { task, .. } => (graph.task(task), Stage::Ready, None),
            Action::Done(task) => return self.retire(graph.task(task)),
            // The application may release a tag itself, at a moment of its own.
            Action::Edge(source, Edge::TagDone { tag }) => {
                (graph.released_tag(source, tag), Stage::Submitted, None)
            }
            Action::Switch(_, state) => return self.switch(thread, Some(state), now_ns),
            Action::Over(Scope::Thread(thread)) => return self.switch(thread, None, now_ns),
            Action::KernelGap { until_ns, .. } => {
                self.kernel_gap_ns = self.kernel_gap_ns.max(Some(until_ns));
                return;
            }
            _ => return,
        };
        let Some(id) = vertex else { return };
        let Vertex {
            first,
            stage: earlier,
            ..
        } = *self.vertex(id);
        if earlier == Stage::Named {
            let is_start = matches!(event.action, Action::Start { .. });
            self.create(id, thread, now_ns, is_start);
        }
        if earlier < stage {
            self.vertex(id).stage = stage;
            self.active += u64::from(stage == Stage::Ready);
        }
        if let Some(priority) = priority {
            self.draft.piece(first).priority =
                priority.clamp(i32::MIN.into(), i32::MAX.into()) as _;
        }
    }

    #[inline(never)]
    pub fn enter(&mut self, interval: &Interval, segment: &Segment, graph: &mut graph::Tally) {
        let (thread, now_ns) = (segment.thread, segment.start_ns);
        self.catch_up(thread, now_ns);
        if interval.id.kind == IntervalKind::Span {
            return self.cross_span(interval.usage, thread, now_ns, 1);
        }
        let Some(id) = graph.task(interval.id) else {
            return;
        };
        if self.vertex(id).stage == Stage::Ready {
            self.start(id, interval.name, thread, now_ns);
        }
        if let Some(live) = self.strands.get_mut(&id) {
            (live.thread, live.waits) = (thread, live.waits.saturating_sub(1));
            self.lane(thread).tasks.push(id);
            self.lane(thread).is_worker = true;
        }
    }

    #[inline(never)]
    pub fn leave(
        &mut self,
        interval: &Interval,
        segment: &Segment,
        end: SegmentEnd,
        graph: &mut graph::Tally,
    ) {
        let (thread, now_ns) = (segment.thread, end.time_ns);
        self.catch_up(thread, now_ns);
        if interval.id.kind == IntervalKind::Span {
            return self.cross_span(interval.usage, thread, now_ns, -1);
        }
        let Some(id) = graph.task(interval.id) else {
            return;
        };
        let lane = self.lane(thread);
        let mut innermost = lane.tasks.iter().rev().take(MOST_OVERTAKEN);
        if let Some(depth) = innermost.position(|&task| task == id) {
            lane.tasks.remove(lane.tasks.len() - 1 - depth);
        }
        (lane.last_task, lane.free_ns) = (Some(id), now_ns);
        if end.is_final {
            self.end(id, now_ns);
        } else if let Some(live) = self.strands.get_mut(&id) {
            live.waits = live.waits.saturating_add(1);
        }
    }

    /// `None` if there is no graph, or it has a cycle.
    pub fn finish(mut self, graph: &graph::Tally, resolver: &Resolver<'_>) -> Option<Program> {
        let (start_ns, end_ns) = (
            resolver.recording.clock().start_ns,
            resolver.recording.end_ns(),
        );
        let thread = self.strands.get(&MAIN)?.thread;
        self.catch_up(thread, end_ns);
        let mut main = self.strands.remove(&MAIN)?.strand;
        main.settle(true, &mut self.draft);
        // The serial end stays as it was recorded, like the serial start.
        self.draft.piece(main.piece).time.preempted_ns = 0;

        for &(before, after) in graph.edges()? {
            let edge = (self.vertex(before).last, self.vertex(after).first);
            self.draft.edges.push(edge);
        }
        let kinds = self.draft.pieces.iter().filter_map(|piece| piece.kind);
        let kinds = foldhash::HashSet::from_iter(kinds).into_iter();
        let mut program = Program::new(self.draft)?;
        program.kinds = Vec::from_iter(kinds.map(|kind| (kind, resolver.names[kind].into())));
        program.kinds.sort_by(|a, b| a.1.cmp(&b.1));
        program.before_ns = self.window_ns.0.saturating_sub(start_ns);
        program.graph_ns = self.window_ns.1.saturating_sub(self.window_ns.0);
        program.elapsed_ns = end_ns.saturating_sub(start_ns);
        let others = self.lanes.iter().filter(|&(&other, _)| other != thread);
        program.loops_ns = (others.map(|(_, lane)| lane.region_ns)).fold(0, u64::saturating_add);
        program.has_several_submitters = self.has_several_submitters;
        program.sees_preemption = resolver.recording.kernel_view().no_scheduling.is_none();
        Some(program)
    }

    fn vertex(&mut self, id: u32) -> &mut Vertex {
        while self.vertices.len() <= id as usize {
            let first = self.draft.add(Piece::default());
            self.vertices.push(Vertex {
                first,
                last: first,
                creator: MAIN,
                stage: Stage::Named,
            });
        }
        &mut self.vertices[id as usize]
    }

    fn lane(&mut self, thread: Thread) -> &mut Lane {
        self.lanes.value_or_spill(thread, Thread::default())
    }

    fn strand_on(&mut self, thread: Thread) -> Option<StrandId> {
        let has_main = (self.strands.get(&MAIN)).is_some_and(|main| main.thread == thread);
        (self.lane(thread).tasks.last().copied()).or(has_main.then_some(MAIN))
    }

    fn state(&mut self, thread: Thread) -> Option<ThreadState> {
        let (state, since_ns) = self.lane(thread).state?;
        (Some(since_ns) > self.kernel_gap_ns).then_some(state)
    }

    fn mode(&mut self, id: StrandId, thread: Thread) -> Mode {
        let state = self.state(thread);
        let task_waits = self.strands.get(&id).map_or(0, |live| live.waits);
        let lane = self.lane(thread);
        match state {
            Some(ThreadState::Asleep(sleep)) if sleep.cause == Cause::Futex => Mode::Waiting,
            _ if task_waits > 0 || id == MAIN && lane.waits > 0 => Mode::Waiting,
            // Every wait in a task or a region is marked.
            _ if id != MAIN || lane.regions > 0 => Mode::Busy,
            Some(ThreadState::Running | ThreadState::Asleep(_)) if !lane.is_worker => Mode::Busy,
            _ => Mode::Unknown,
        }
    }

    /// Gives a thread's time so far to the strand that is on it.
    fn catch_up(&mut self, thread: Thread, now_ns: u64) {
        let lane = self.lane(thread);
        let (ns, is_in_region) = (now_ns.saturating_sub(lane.since_ns), lane.regions > 0);
        lane.since_ns = lane.since_ns.max(now_ns);
        if is_in_region && lane.waits == 0 && lane.tasks.is_empty() {
            lane.region_ns += ns;
        }
        let Some(id) = self.strand_on(thread).filter(|_| ns > 0) else {
            return;
        };
        let preempted_ns = u64::from(self.state(thread) == Some(ThreadState::Runnable)) * ns;
        let mode = self.mode(id, thread);
        if let Some(Live { strand, .. }) = self.strands.get_mut(&id) {
            strand.spend(Time { ns, preempted_ns }, mode, &mut self.draft);
            self.draft.piece(strand.piece).needs_worker |= is_in_region && mode == Mode::Busy;
        }
    }

    fn switch(&mut self, thread: Thread, state: Option<ThreadState>, now_ns: u64) {
        self.catch_up(thread, now_ns);
        self.lane(thread).state = state.map(|state| (state, now_ns));
    }

    /// A thread goes one `step` into a span, or out of it.
    fn cross_span(&mut self, usage: Option<Use>, thread: Thread, now_ns: u64, step: i32) {
        let id = self.strand_on(thread);
        let lane = self.lanes.value_or_spill(thread, Thread::default());
        let (is_in_task, mut live) = (
            !lane.tasks.is_empty(),
            id.and_then(|id| self.strands.get_mut(&id)),
        );
        let depth = match (usage, &mut live) {
            (Some(Use::Waiting), Some(live)) if is_in_task => &mut live.waits,
            (Some(Use::Waiting), _) => &mut lane.waits,
            (Some(Use::Region), _) if !is_in_task => &mut lane.regions,
            _ => return,
        };
        *depth = depth.saturating_add_signed(step);
        lane.is_worker |= lane.regions > 0;
        lane.free_ns = now_ns;
        if let Some(Live { strand, .. }) = live {
            strand.has_waited |= step < 0;
            // The wait that ends a region goes on after the region's own code.
            if usage == Some(Use::Waiting) {
                strand.settle(false, &mut self.draft);
            }
        }
    }

    /// Ties a task or a tag to the code that its thread is running as it first appears.
    fn create(&mut self, id: u32, thread: Thread, now_ns: u64, is_start: bool) {
        self.catch_up(thread, now_ns);
        if !self.strands.contains_key(&MAIN) {
            let strand = Strand::new(self.draft.add(Piece::default()));
            let main = Live {
                strand,
                thread,
                waits: 0,
            };
            self.strands.insert(MAIN, main);
            self.window_ns = (now_ns, now_ns);
        }
        let lane = self.lane(thread);
        let is_between_tasks = lane.regions == 0 && !lane.runs_main;
        let (creator, origin) = match (lane.tasks.last().copied(), lane.last_task) {
            (Some(task), _) => (task, self.cut(task, now_ns, false)),
            // A worker has taken a task whose origin was not seen.
            (None, _) if is_between_tasks && is_start => (MAIN, None),
            // This is a callback, or the runtime's own sequel to the task.
            (None, Some(task)) if is_between_tasks => (task, Some(self.vertex(task).last)),
            (None, _) => (MAIN, self.cut_main(thread, now_ns)),
        };
        self.lane(thread).free_ns = now_ns;
        let vertex = self.vertex(id);
        vertex.creator = creator;
        let first = vertex.first;
        (self.draft.edges).extend(origin.map(|origin| (origin, first)));
    }

    fn cut(&mut self, id: StrandId, now_ns: u64, is_drained: bool) -> Option<PieceId> {
        let strand = &mut self.strands.get_mut(&id)?.strand;
        Some(strand.cut(now_ns, is_drained, &mut self.draft))
    }

    fn cut_main(&mut self, thread: Thread, now_ns: u64) -> Option<PieceId> {
        let earlier = self.strands.get(&MAIN)?.thread;
        self.catch_up(earlier, now_ns);
        self.strands.get_mut(&MAIN)?.thread = thread;
        self.has_several_submitters |= earlier != thread && self.active > 0;
        let lane = self.lane(thread);
        lane.runs_main |= lane.regions == 0;
        let is_drained = lane.regions == 0 && self.active == 0;
        self.cut(MAIN, now_ns, is_drained)
    }

    fn start(&mut self, id: StrandId, kind: Name, thread: Thread, time_ns: u64) {
        self.vertex(id).stage = Stage::Started;
        let (first, free_ns) = (self.vertex(id).first, self.lane(thread).free_ns);
        let rank = self.draft.starts.len() as u32;
        let piece = self.draft.piece(first);
        (piece.kind, piece.needs_worker, piece.rank) = (Some(kind), true, rank);
        self.draft.starts.push(Start {
            piece: first,
            time_ns,
            free_ns,
        });
        let live = Live {
            strand: Strand::new(first),
            ..Live::default()
        };
        self.strands.insert(id, live);
    }

    fn end(&mut self, id: StrandId, now_ns: u64) {
        let Some(live) = self.strands.remove(&id) else {
            return;
        };
        let (last, unawaited) = live.strand.end(now_ns, &mut self.draft);
        (self.vertex(id).last, self.vertex(id).stage) = (last, Stage::Ended);
        self.active -= 1;
        self.window_ns.1 = self.window_ns.1.max(now_ns);

        let waiter = self.living_ancestor(id);
        let Some(thread) = self.strands.get(&waiter).map(|live| live.thread) else {
            return;
        };
        self.catch_up(thread, now_ns);
        let mode = self.mode(waiter, thread);
        if let Some(Live { strand, .. }) = self.strands.get_mut(&waiter) {
            for ended in unawaited.into_iter().chain([last]) {
                strand.await_end(ended, mode, &mut self.draft);
            }
        }
    }

    /// A task with no body is done without having started.
    fn retire(&mut self, vertex: Option<u32>) {
        if let Some(id) = vertex
            && self.vertex(id).stage == Stage::Ready
        {
            self.vertex(id).stage = Stage::Ended;
            self.active -= 1;
        }
    }

    /// It shortens the path as it goes, since callbacks make lines of descent as long as the run.
    fn living_ancestor(&mut self, mut id: StrandId) -> StrandId {
        loop {
            let creator = self.vertex(id).creator;
            if creator == MAIN || self.strands.contains_key(&creator) {
                return creator;
            }
            self.vertex(id).creator = self.vertex(creator).creator;
            id = creator;
        }
    }
}
