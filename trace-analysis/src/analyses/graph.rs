//! The task graph, and its longest path.
//!
//! An edge may come long after its first task has ended, so the whole graph is kept until the end
//! of its file. One that outgrows its limit is dropped.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use foldhash::HashMap;
use serde::{Serialize, Serializer};
use trace_format::definition::{Location, subject};

use super::resolver::{Common, Resolver};
use super::workers::Utilisation;
use crate::model::limits::Limit;
use crate::model::{Name, Slots, SourceId};
use crate::pairing::{Action, Edge, Interval, IntervalId};

/// A vertex takes about as much memory as this many edges.
const VERTEX_SIZE: usize = 4;

/// There is no span if missed edges could lengthen it by more than one part in this many.
const LOOSE_PART: u64 = 10;

#[derive(Debug, Serialize)]
pub struct CriticalPath {
    pub work_ns: u128,
    pub span_ns: Option<u64>,
    pub parallelism: Option<f64>,
    /// The least time in which these workers could run the graph.
    pub best_ns: Option<u128>,
    /// The elapsed time, over that.
    pub best_speedup: Option<f64>,
    pub path: Option<Vec<PathShare>>,
    /// Why the span is unknown, or may be too short.
    pub missing: Vec<Missing>,
    #[serde(skip)]
    pub is_over_limit: bool,
    /// How many runtimes ran a task.
    #[serde(skip)]
    pub graphs: usize,
}

/// Why a graph may lack edges.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Unobserved(String),
    BetweenGraphs,
    Lost,
    Unrecorded,
    Untimed,
    SubmittedEarlier,
    Cycle,
    OverLimit,
}

impl fmt::Display for Missing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unobserved(reason) => {
                return write!(formatter, "dependencies were not observed: {reason}");
            }
            Self::BetweenGraphs => "edges between processes or runtimes are not recorded",
            Self::Lost => "events were lost, and edges may be among them",
            Self::Unrecorded => "some edges name tasks that were not recorded",
            Self::Untimed => "some tasks could not be timed",
            Self::SubmittedEarlier => {
                "some tasks were submitted before recording began, and their edges with them"
            }
            Self::Cycle => "the edges form a cycle, and the tasks from there on are left out",
            Self::OverLimit => "the graph is over this command's limit on its size",
        })
    }
}

impl Serialize for Missing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Serialize)]
pub struct PathShare {
    pub name: String,
    #[serde(rename = "where")]
    pub location: Option<Location>,
    pub count: u64,
    pub total_ns: u64,
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Role {
    Task,
    /// A tag is two vertices, with its task between them.
    BeforeTag,
    AfterTag,
}

#[derive(Clone, Copy, Debug, Default)]
struct Vertex {
    work_ns: u64,
    /// `None` for what has no measured body.
    name: Option<Name>,
    /// Whether it is known from more than an edge. For a tag, whether it was released.
    is_seen: bool,
    is_task: bool,
    is_submitted: bool,
}

#[derive(Clone, Debug)]
pub struct Tally {
    limit: Limit,
    is_dropped: bool,
    ids: Slots<(SourceId, Role, u64), u32>,
    vertices: Vec<Vertex>,
    edges: Vec<(u32, u32)>,
    /// The work of each source that ran a task, and its tasks that could not be timed.
    sources: Slots<SourceId, (u128, u64)>,
}

impl Tally {
    pub fn new(limit: Limit) -> Self {
        Self {
            limit,
            is_dropped: false,
            ids: Slots::default(),
            vertices: Vec::new(),
            edges: Vec::new(),
            sources: Slots::default(),
        }
    }

    #[inline]
    pub fn event(&mut self, action: &Action) {
        if !self.is_dropped {
            self.grow(action);
        }
    }

    fn grow(&mut self, action: &Action) {
        match *action {
            Action::Submit { task, .. } | Action::Start { task, .. } | Action::Done(task) => {
                let task = self.vertex(task.source, Role::Task, task.number);
                let task = &mut self.vertices[task as usize];
                task.is_seen = true;
                task.is_submitted |= matches!(action, Action::Submit { .. });
            }
            Action::Edge(source, Edge::Tasks { before, after }) => {
                let ends = [before, after].map(|task| self.vertex(source, Role::Task, task));
                self.edges.push(ends.into());
            }
            Action::Edge(source, Edge::Tag { tag, task }) => {
                let (before, after) = self.pending_tag(source, tag);
                let task = self.vertex(source, Role::Task, task);
                self.edges.extend([(before, task), (task, after)]);
            }
            Action::Edge(source, Edge::Tags { before, after }) => {
                let before = self.vertex(source, Role::AfterTag, before);
                let (gate, release) = self.pending_tag(source, after);
                self.edges.extend([(before, gate), (gate, release)]);
            }
            Action::Edge(source, Edge::TagDone { tag }) => {
                let tag = self.vertex(source, Role::AfterTag, tag);
                self.vertices[tag as usize].is_seen = true;
            }
            _ => return,
        }
        self.keep_within_limit();
    }

    /// The vertex of a task. Like the next two, it is `None` once the graph has been dropped.
    pub(super) fn task(&mut self, task: IntervalId) -> Option<u32> {
        self.kept_vertex(task.source, Role::Task, task.number)
    }

    /// The vertex that follows a tag's release.
    pub(super) fn released_tag(&mut self, source: SourceId, tag: u64) -> Option<u32> {
        self.kept_vertex(source, Role::AfterTag, tag)
    }

    pub(super) fn edges(&self) -> Option<&[(u32, u32)]> {
        (!self.is_dropped).then_some(&self.edges)
    }

    fn kept_vertex(&mut self, source: SourceId, role: Role, number: u64) -> Option<u32> {
        let vertex = (!self.is_dropped).then(|| self.vertex(source, role, number));
        self.keep_within_limit();
        vertex.filter(|_| !self.is_dropped)
    }

    fn keep_within_limit(&mut self) {
        if self.vertices.len() * VERTEX_SIZE + self.edges.len() > self.limit.most {
            let sources = std::mem::take(&mut self.sources);
            *self = Self {
                is_dropped: true,
                sources,
                ..Self::new(self.limit)
            };
        }
    }

    #[inline(never)]
    fn vertex(&mut self, source: SourceId, role: Role, number: u64) -> u32 {
        *self.ids.entry((source, role, number)).or_insert_with(|| {
            self.vertices.push(Vertex {
                is_task: role == Role::Task,
                ..Vertex::default()
            });
            self.vertices.len() as u32 - 1
        })
    }

    /// A tag that is used again after its release is a new one.
    fn pending_tag(&mut self, source: SourceId, tag: u64) -> (u32, u32) {
        let roles = [Role::BeforeTag, Role::AfterTag];
        let after = self.vertex(source, Role::AfterTag, tag);
        if self.vertices[after as usize].is_seen {
            for role in roles {
                self.ids.remove(&(source, role, tag));
            }
        }
        roles.map(|role| self.vertex(source, role, tag)).into()
    }

    #[inline(always)]
    pub fn weigh(&mut self, task: &Interval, work_ns: Option<u64>) {
        let (total_ns, untimed) = self.sources.entry(task.id.source).or_default();
        *total_ns += u128::from(work_ns.unwrap_or(0));
        *untimed += u64::from(work_ns.is_none());
        if let (Some(work_ns), false) = (work_ns, self.is_dropped) {
            let vertex = self.vertex(task.id.source, Role::Task, task.id.number);
            let vertex = &mut self.vertices[vertex as usize];
            (vertex.work_ns, vertex.name) = (work_ns, Some(task.name));
        }
    }

    /// The work of the tasks that have neither a submission nor an edge.
    fn loose_ns(&self) -> u128 {
        let mut is_tied = Vec::from_iter(self.vertices.iter().map(|vertex| vertex.is_submitted));
        for &(before, after) in &self.edges {
            (is_tied[before as usize], is_tied[after as usize]) = (true, true);
        }
        let loose = self
            .vertices
            .iter()
            .zip(is_tied)
            .filter(|&(_, is_tied)| !is_tied);
        loose.map(|(vertex, _)| u128::from(vertex.work_ns)).sum()
    }

    /// The heaviest path, and whether a cycle kept some vertices out of the search.
    fn longest_path(&mut self) -> (Path, bool) {
        self.ids = Slots::default();
        self.edges.sort_unstable();
        let count = self.vertices.len();
        let mut unmet = vec![0_u32; count];
        self.edges
            .iter()
            .for_each(|&(_, after)| unmet[after as usize] += 1);
        // The heaviest path up to each vertex, and the vertex before it on that path.
        let mut best = vec![(0_u64, None::<u32>); count];
        let mut free: Vec<_> = (0..count as u32)
            .filter(|&vertex| unmet[vertex as usize] == 0)
            .collect();
        let (mut last, mut visited) = ((0, None), 0);
        while let Some(vertex) = free.pop() {
            visited += 1;
            let ns =
                (best[vertex as usize].0).saturating_add(self.vertices[vertex as usize].work_ns);
            last = last.max((ns, Some(vertex)));
            let first = self.edges.partition_point(|edge| edge.0 < vertex);
            for &(_, after) in self.edges[first..]
                .iter()
                .take_while(|edge| edge.0 == vertex)
            {
                best[after as usize] = best[after as usize].max((ns, Some(vertex)));
                unmet[after as usize] -= 1;
                free.extend((unmet[after as usize] == 0).then_some(after));
            }
        }
        let mut path = Path {
            span_ns: last.0,
            ..Path::default()
        };
        for vertex in std::iter::successors(last.1, |&vertex| best[vertex as usize].1) {
            if let Vertex {
                name: Some(name),
                work_ns,
                ..
            } = self.vertices[vertex as usize]
            {
                let (count, total_ns) = path.names.entry(name).or_default();
                (*count, *total_ns) = (*count + 1, total_ns.saturating_add(work_ns));
            }
        }
        (path, visited < count)
    }
}

#[derive(Debug, Default)]
struct Path {
    span_ns: u64,
    /// The number and the time of the tasks on it.
    names: HashMap<Name, (u64, u64)>,
}

#[derive(Debug, Default)]
pub struct Totals {
    work_ns: u128,
    /// How many runtimes ran a task.
    graphs: usize,
    /// Whether some graph has no known path.
    is_blind: bool,
    is_over_limit: bool,
    longest: Path,
    missing: BTreeSet<Missing>,
}

impl Totals {
    pub fn add(&mut self, resolver: &mut Resolver<'_>, mut graph: Tally) {
        let (mut has_edges, mut began_late) = (false, false);
        for (&source, &(work_ns, untimed)) in graph.sources.iter() {
            if !resolver.observes(source, subject::EXECUTION) {
                continue;
            }
            self.work_ns += work_ns;
            self.graphs += 1;
            began_late |= resolver.recording.began_late(resolver.owner(source));
            match resolver
                .recording
                .why_unobserved(resolver.owner(source), subject::DEPENDENCIES)
            {
                None => has_edges = true,
                Some(reason) => {
                    self.is_blind = true;
                    self.missing.insert(Missing::Unobserved(reason));
                }
            }
            if untimed > 0 {
                self.missing.insert(Missing::Untimed);
            }
        }
        if !has_edges {
            return;
        }
        self.is_blind |= graph.is_dropped;
        self.is_over_limit |= graph.is_dropped;
        let has_strangers = (graph.vertices.iter()).any(|vertex| vertex.is_task && !vertex.is_seen);
        let (path, has_cycle) = graph.longest_path();
        // Edges are made when a task is submitted. Those that were missed could put all the work of
        // their tasks on the path.
        let loose_ns = if began_late { graph.loose_ns() } else { 0 };
        self.is_blind |= loose_ns > u128::from(path.span_ns / LOOSE_PART);
        if path.span_ns > self.longest.span_ns {
            self.longest = path;
        }
        let has_losses = !resolver.recording.losses.is_empty();
        let doubts = [
            (graph.is_dropped).then_some(Missing::OverLimit),
            has_strangers.then_some(Missing::Unrecorded),
            has_cycle.then_some(Missing::Cycle),
            (loose_ns > 0).then_some(Missing::SubmittedEarlier),
            has_losses.then_some(Missing::Lost),
        ];
        self.missing.extend(doubts.into_iter().flatten());
    }

    pub fn finish(
        mut self,
        Common {
            names, locations, ..
        }: &Common<'_>,
        time: Option<&Utilisation>,
    ) -> Option<CriticalPath> {
        if self.graphs > 1 && !self.is_blind {
            self.missing.insert(Missing::BetweenGraphs);
        }
        let span_ns = Some(self.longest.span_ns).filter(|&ns| ns > 0 && !self.is_blind);
        let parallelism = span_ns.map(|ns| self.work_ns as f64 / ns as f64);
        let workers = time.map(|time| time.at_once);
        let best_ns = (span_ns.zip(workers))
            .map(|(ns, workers)| (self.work_ns / workers as u128).max(ns.into()));
        let mut path: Vec<_> = (self.longest.names.into_iter())
            .map(|(name, (count, total_ns))| PathShare {
                name: names[name].into(),
                location: locations.get(&names[name]).cloned(),
                count,
                total_ns,
                share: total_ns as f64 / self.longest.span_ns as f64,
            })
            .collect();
        path.sort_by_cached_key(|row| (Reverse(row.total_ns), row.name.clone()));
        (self.graphs > 0).then(|| CriticalPath {
            work_ns: self.work_ns,
            span_ns,
            parallelism,
            best_ns,
            best_speedup: (time.zip(best_ns)).map(|(time, ns)| time.elapsed_ns as f64 / ns as f64),
            path: span_ns.map(|_| path),
            is_over_limit: self.is_over_limit,
            graphs: self.graphs,
            missing: self.missing.into_iter().collect(),
        })
    }
}
