//! The pieces of a recorded run, and the edges between them.

use std::ops::AddAssign;

use crate::model::Name;

/// A piece's position in its program.
pub type PieceId = u32;

/// A stretch of one thread's time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    pub ns: u64,
    /// The part for which the thread was runnable, and had no CPU.
    pub preempted_ns: u64,
}

impl AddAssign for Time {
    fn add_assign(&mut self, other: Self) {
        self.ns = self.ns.saturating_add(other.ns);
        self.preempted_ns = self.preempted_ns.saturating_add(other.preempted_ns);
    }
}

/// How a piece comes by its worker. Each goes before those above it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// It begins a task, which the scheduler must hand out.
    #[default]
    Start,
    /// It follows a wait, during which the worker was free for others.
    Resume,
    /// It follows a submission, and keeps the worker.
    Continue,
}

/// Code that runs from start to end without submitting or waiting. One with no time is only a
/// junction: a tag, or a task with no body.
#[derive(Clone, Copy, Debug, Default)]
pub struct Piece {
    pub time: Time,
    /// That of its task. The main code has none.
    pub kind: Option<Name>,
    pub needs_worker: bool,
    pub claim: Claim,
    pub priority: i32,
    /// How many tasks had started before its own, when it was recorded.
    pub rank: u32,
    /// When it was seen to end, or 0.
    pub ended_ns: u64,
}

/// The moment at which a task was seen to start.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub piece: PieceId,
    pub time_ns: u64,
    /// Since when its thread had nothing else to do.
    pub free_ns: u64,
}

/// A program while it is being recorded.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub pieces: Vec<Piece>,
    pub edges: Vec<(PieceId, PieceId)>,
    pub starts: Vec<Start>,
}

impl Draft {
    pub fn add(&mut self, piece: Piece) -> PieceId {
        self.pieces.push(piece);
        self.pieces.len() as PieceId - 1
    }

    pub fn piece(&mut self, id: PieceId) -> &mut Piece {
        &mut self.pieces[id as usize]
    }
}

#[derive(Debug, Default)]
pub struct Program {
    pub(super) pieces: Vec<Piece>,
    /// These are sorted, and `first_edges` says where those of each piece begin.
    edges: Vec<(PieceId, PieceId)>,
    first_edges: Vec<u32>,
    /// The recorded time before the first piece.
    pub before_ns: u64,
    /// From the first piece to the end of the last task, as recorded.
    pub graph_ns: u64,
    pub elapsed_ns: u64,
    /// What it usually took to start a task, once both it and a worker were free.
    pub scheduling_ns: u64,
    /// The name of each kind of task.
    pub kinds: Vec<(Name, String)>,
    /// What the threads other than the main code's did in regions, outside any task. No piece has it.
    pub loops_ns: u64,
    /// Whether the main code submitted tasks from several threads.
    pub has_several_submitters: bool,
    pub sees_preemption: bool,
}

/// What a replay changes in the length of pieces.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// By the index of a kind's name. A kind that is not here keeps its speed.
    pub factors: Vec<Option<f64>>,
    pub without_preemption: bool,
}

impl Conditions {
    pub(super) fn length_ns(&self, piece: &Piece) -> u64 {
        let ns = match self.without_preemption {
            true => piece.time.ns.saturating_sub(piece.time.preempted_ns),
            false => piece.time.ns,
        };
        let factor = (piece.kind).and_then(|kind| *self.factors.get(kind.index())?);
        factor.map_or(ns, |factor| (ns as f64 / factor).round() as u64)
    }
}

impl Program {
    /// `None` if the edges form a cycle.
    pub(super) fn new(mut draft: Draft) -> Option<Self> {
        draft.edges.sort_unstable();
        draft.edges.dedup();
        let first_edge = |piece| draft.edges.partition_point(|edge| edge.0 < piece) as u32;
        let mut program = Self {
            first_edges: (0..=draft.pieces.len() as PieceId)
                .map(first_edge)
                .collect(),
            pieces: draft.pieces,
            edges: draft.edges,
            ..Self::default()
        };
        let released_ns = program.releases_ns()?;
        let delay_ns = |start: &Start| {
            let since_ns = start.free_ns.max(released_ns[start.piece as usize]);
            start.time_ns.saturating_sub(since_ns)
        };
        program.scheduling_ns = usual(draft.starts.iter().map(delay_ns).collect());
        Some(program)
    }

    pub(super) fn successors(&self, piece: PieceId) -> impl Iterator<Item = PieceId> {
        let [first, end] = [piece, piece + 1].map(|id| self.first_edges[id as usize] as usize);
        self.edges[first..end].iter().map(|&(_, after)| after)
    }

    /// How many edges lead to each piece, and the pieces to which none does.
    pub(super) fn unmet(&self) -> (Vec<u32>, Vec<PieceId>) {
        let mut unmet = vec![0; self.pieces.len()];
        for &(_, after) in &self.edges {
            unmet[after as usize] += 1;
        }
        let all = 0..self.pieces.len() as PieceId;
        let free = all.filter(|&piece| unmet[piece as usize] == 0).collect();
        (unmet, free)
    }

    /// When the last thing that each piece waited for was seen to end. `None` if there is a cycle.
    fn releases_ns(&self) -> Option<Vec<u64>> {
        let (mut unmet, mut free) = self.unmet();
        let mut released_ns = vec![0; self.pieces.len()];
        while let Some(piece) = free.pop() {
            let ended_ns = (self.pieces[piece as usize].ended_ns).max(released_ns[piece as usize]);
            for after in self.successors(piece) {
                released_ns[after as usize] = ended_ns.max(released_ns[after as usize]);
                unmet[after as usize] -= 1;
                free.extend((unmet[after as usize] == 0).then_some(after));
            }
        }
        unmet.iter().all(|&count| count == 0).then_some(released_ns)
    }

    /// The time of all tasks, one after another.
    pub fn work_ns(&self, conditions: &Conditions) -> u64 {
        let of_tasks = self.pieces.iter().filter(|piece| piece.kind.is_some());
        (of_tasks.map(|piece| conditions.length_ns(piece))).fold(0, u64::saturating_add)
    }
}

/// The median, since a worker that was asleep or preempted takes a thousand times as long.
fn usual(mut delays_ns: Vec<u64>) -> u64 {
    match delays_ns.len() {
        0 => 0,
        count => *delays_ns.select_nth_unstable((count - 1) / 2).1,
    }
}
