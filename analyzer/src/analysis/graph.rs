//! The task graph, and its longest path.
//!
//! An edge may come long after its first task has ended, so the whole graph is kept until the end
//! of its file. One that outgrows its limit is dropped.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;
use trace_format::definition::subject;

use super::file::File;
use super::intervals::Interval;
use super::report::{CriticalPath, PathShare, Utilisation};
use crate::model::limits::Limit;
use crate::model::{Name, Names, Slots, SourceId};

/// A vertex takes about as much memory as this many edges.
const VERTEX_SIZE: usize = 4;

/// What an event adds to the graph.
#[derive(Clone, Copy, Debug)]
pub enum Tie {
    /// A task was submitted, started or retired.
    Seen {
        task: u64,
    },
    Tasks {
        before: u64,
        after: u64,
    },
    Tag {
        tag: u64,
        task: u64,
    },
    Tags {
        before: u64,
        after: u64,
    },
    TagDone {
        tag: u64,
    },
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
}

#[derive(Clone, Debug)]
pub struct Graph {
    limit: Limit,
    is_dropped: bool,
    ids: Slots<(SourceId, Role, u64), u32>,
    vertices: Vec<Vertex>,
    edges: Vec<(u32, u32)>,
    /// The work of each source that ran a task, and its tasks that could not be timed.
    sources: Slots<SourceId, (u128, u64)>,
}

impl Graph {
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
    pub fn add(&mut self, source: SourceId, tie: Tie) {
        if !self.is_dropped {
            self.grow(source, tie);
        }
    }

    fn grow(&mut self, source: SourceId, tie: Tie) {
        match tie {
            Tie::Seen { task } => {
                let task = self.vertex(source, Role::Task, task);
                self.vertices[task as usize].is_seen = true;
            }
            Tie::Tasks { before, after } => {
                let ends = [before, after].map(|task| self.vertex(source, Role::Task, task));
                self.edges.push(ends.into());
            }
            Tie::Tag { tag, task } => {
                let (before, after) = self.pending_tag(source, tag);
                let task = self.vertex(source, Role::Task, task);
                self.edges.extend([(before, task), (task, after)]);
            }
            Tie::Tags { before, after } => {
                let before = self.vertex(source, Role::AfterTag, before);
                let (gate, release) = self.pending_tag(source, after);
                self.edges.extend([(before, gate), (gate, release)]);
            }
            Tie::TagDone { tag } => {
                let tag = self.vertex(source, Role::AfterTag, tag);
                self.vertices[tag as usize].is_seen = true;
            }
        }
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
            .filter(|&it| unmet[it as usize] == 0)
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
        for vertex in std::iter::successors(last.1, |&it| best[it as usize].1) {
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

/// Of all files.
#[derive(Debug, Default)]
pub struct Paths {
    work_ns: u128,
    /// How many runtimes ran a task.
    graphs: usize,
    /// Whether some graph has no known path.
    is_blind: bool,
    is_over_limit: bool,
    longest: Path,
    missing: BTreeSet<String>,
}

impl Paths {
    pub fn add(&mut self, file: &mut File<'_>, mut graph: Graph) {
        let mut has_edges = false;
        for (&source, &(work_ns, untimed)) in graph.sources.iter() {
            let Some(owner) = file.vouch(source, subject::EXECUTION) else {
                continue;
            };
            self.work_ns += work_ns;
            self.graphs += 1;
            match file.recording.why_unobserved(&owner, subject::DEPENDENCIES) {
                None => has_edges = true,
                Some(reason) => {
                    self.is_blind = true;
                    self.missing
                        .insert(format!("dependencies were not observed: {reason}"));
                }
            }
            if untimed > 0 {
                self.missing.insert("some tasks could not be timed".into());
            }
        }
        if !has_edges {
            return;
        }
        self.is_blind |= graph.is_dropped;
        self.is_over_limit |= graph.is_dropped;
        let has_strangers = graph.vertices.iter().any(|it| it.is_task && !it.is_seen);
        let (path, has_cycle) = graph.longest_path();
        if path.span_ns > self.longest.span_ns {
            self.longest = path;
        }
        let doubts = [
            (
                graph.is_dropped,
                "the graph is over this command's limit on its size",
            ),
            (
                has_strangers,
                "some edges name tasks that were not recorded",
            ),
            (
                has_cycle,
                "the edges form a cycle, and the tasks from there on are left out",
            ),
            (
                file.recording.losses.latest().0.is_some(),
                "events were lost, and edges may be among them",
            ),
        ];
        let doubts = doubts.into_iter().filter(|&(holds, _)| holds);
        self.missing.extend(doubts.map(|(_, doubt)| doubt.into()));
    }

    pub fn finish(mut self, names: &Names, time: Option<&Utilisation>) -> Option<CriticalPath> {
        if self.graphs > 1 && !self.is_blind {
            self.missing
                .insert("edges between processes or runtimes are not recorded".into());
        }
        let span_ns = Some(self.longest.span_ns).filter(|&ns| ns > 0 && !self.is_blind);
        let parallelism = span_ns.map(|ns| self.work_ns as f64 / ns as f64);
        let workers = time.map(|it| it.workers.len());
        let best_ns = (span_ns.zip(workers))
            .map(|(ns, workers)| (self.work_ns / workers as u128).max(ns.into()));
        let mut path: Vec<_> = (self.longest.names.into_iter())
            .map(|(name, (count, total_ns))| PathShare {
                name: names[name].into(),
                count,
                total_ns,
                share: total_ns as f64 / self.longest.span_ns as f64,
            })
            .collect();
        path.sort_by_cached_key(|it| (Reverse(it.total_ns), it.name.clone()));
        (self.graphs > 0).then(|| CriticalPath {
            work_ns: self.work_ns,
            span_ns,
            parallelism,
            best_ns,
            best_speedup: (time.zip(best_ns)).map(|(time, ns)| time.elapsed_ns as f64 / ns as f64),
            path: span_ns.map(|_| path),
            is_over_limit: self.is_over_limit,
            missing: self.missing.into_iter().collect(),
        })
    }
}
