//! Sums tasks and spans by the chain of those around them.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use trace_format::definition::{Location, subject};

use super::latency::Metric;
use super::resolver::{Common, Resolver};
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{Name, Place, SourceId};
use crate::pairing::{Interval, Times};

/// The tasks or spans of one name, within one chain of others.
#[derive(Debug, Serialize)]
pub struct Branch {
    pub id: usize,
    pub parent: Option<usize>,
    pub depth: usize,
    /// `None` in a merged tree.
    pub thread: Option<Trunk>,
    pub metric: Metric,
    pub name: String,
    #[serde(rename = "where")]
    pub location: Option<Location>,
    pub state: Option<String>,
    pub count: u64,
    pub total_ns: u128,
    pub self_ns: u128,
    /// This is a share of the parent's total, or of the total of all roots. It is `None` if
    /// that is the smaller, as when the parent was set aside.
    pub share: Option<f64>,
}

/// The thread whose branches these are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Trunk {
    pub host: Option<String>,
    pub pid: u32,
    pub tid: u32,
    pub worker: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TreeShape {
    Merged,
    ByThread,
}

/// The kind of a task or a span, with the span's state.
type Label = (Metric, Name, Option<Name>);

/// A branch while it is being summed. `R` says whose it is.
#[derive(Clone, Debug)]
struct Sums<R> {
    parent: Option<u32>,
    root: R,
    label: Label,
    count: u64,
    total_ns: u128,
    self_ns: u128,
}

/// Adds an empty branch, and gives its index. A parent thus comes before its children.
fn sprout<R>(branches: &mut Vec<Sums<R>>, parent: Option<u32>, root: R, label: Label) -> u32 {
    branches.push(Sums {
        parent,
        root,
        label,
        count: 0,
        total_ns: 0,
        self_ns: 0,
    });
    branches.len() as u32 - 1
}

/// Where an open interval is in the tree.
#[derive(Clone, Copy, Debug, Default)]
pub struct Note {
    own: Option<u32>,
    /// The parent of those inside it, which differs if the filter leaves it out.
    inside: Option<u32>,
}

/// Each thread has a tree of its own here.
#[derive(Clone, Debug)]
pub struct Tally {
    shape: TreeShape,
    ids: Bounded<(Option<u32>, SourceId, u32, Label), u32>,
    branches: Vec<Sums<(SourceId, u32)>>,
}

impl Tally {
    pub fn new(shape: TreeShape) -> Self {
        Self {
            shape,
            ids: Bounded::new(TABLE_ROWS),
            branches: Vec::new(),
        }
    }

    /// A resumed task stays on the branch where it began.
    pub fn enter(&mut self, interval: &Interval, note: &mut Note, outer: Note) {
        let (parent, source, tid) = (outer.inside, interval.id.source, interval.first.thread.tid);
        if interval.is_match && note.own.is_none() {
            let label = (interval.id.kind.into(), interval.name, interval.state);
            let sprout = || sprout(&mut self.branches, parent, (source, tid), label);
            note.own = (self.ids.entry((parent, source, tid, label)))
                .map(|entry| *entry.or_insert_with(sprout));
        }
        note.inside = note.own.or(parent);
    }

    pub fn end(&mut self, note: Note, times: Times) {
        if let Some(own) = note.own {
            let sums = &mut self.branches[own as usize];
            sums.count += 1;
            sums.total_ns += u128::from(times.running_ns);
            sums.self_ns += u128::from(times.self_ns);
        }
    }
}

/// Workers go by their keys until the end.
#[derive(Debug, Default)]
pub struct Totals {
    ids: HashMap<(Option<u32>, Option<Trunk>, Label), u32>,
    branches: Vec<Sums<Option<Trunk>>>,
}

impl Totals {
    pub fn add(&mut self, resolver: &mut Resolver<'_>, tally: Tally) {
        resolver.quality.over_limit.add(tally.ids.excess());
        let mut merged = Vec::<u32>::new();
        for sums in tally.branches {
            let (parent, (source, tid)) = (sums.parent.map(|own| merged[own as usize]), sums.root);
            let trunk = match parent {
                Some(parent) => self.branches[parent as usize].root.clone(),
                None => (tally.shape == TreeShape::ByThread).then(|| Trunk {
                    host: resolver.owner(source).host.clone(),
                    pid: resolver.owner(source).pid,
                    tid,
                    worker: resolver.worker_at(source, Place::Thread(tid)),
                }),
            };
            let id = *(self.ids.entry((parent, trunk.clone(), sums.label)))
                .or_insert_with(|| sprout(&mut self.branches, parent, trunk, sums.label));
            merged.push(id);
            if sums.label.0 == Metric::Span || resolver.observes(source, subject::EXECUTION) {
                let total = &mut self.branches[id as usize];
                total.count += sums.count;
                total.total_ns += sums.total_ns;
                total.self_ns += sums.self_ns;
            }
        }
    }

    /// Lists them depth first, with the longest of siblings first. Those with nothing measured are cut.
    pub fn finish(
        self,
        Common {
            names,
            locations,
            workers,
            ..
        }: &Common<'_>,
    ) -> Vec<Branch> {
        let (mut roots, mut children) = (Vec::new(), vec![Vec::new(); self.branches.len()]);
        let mut trunk_ns = HashMap::<_, u128>::default();
        for (id, sums) in self.branches.iter().enumerate().rev() {
            match sums.parent {
                _ if sums.count == 0 && children[id].is_empty() => {}
                Some(parent) => children[parent as usize].push(id),
                None => {
                    *trunk_ns.entry(&sums.root).or_default() += sums.total_ns;
                    roots.push(id);
                }
            }
        }
        let last_first = |mut siblings: Vec<usize>| {
            siblings.sort_by_key(|&id| {
                let sums = &self.branches[id];
                Reverse((&sums.root, Reverse(sums.total_ns), &names[sums.label.1]))
            });
            siblings.into_iter()
        };
        let mut rows = Vec::<Branch>::new();
        let mut pending: Vec<(_, Option<usize>)> = last_first(roots).map(|id| (id, None)).collect();
        while let Some((id, parent)) = pending.pop() {
            let (sums, row) = (&self.branches[id], rows.len());
            let whole_ns = parent.map_or_else(|| trunk_ns[&sums.root], |row| rows[row].total_ns);
            pending.extend(last_first(std::mem::take(&mut children[id])).map(|id| (id, Some(row))));
            let (metric, name, state) = sums.label;
            rows.push(Branch {
                id: row,
                parent,
                depth: parent.map_or(0, |row| rows[row].depth + 1),
                thread: (sums.root.clone()).map(|trunk| Trunk {
                    worker: workers.of(trunk.worker),
                    ..trunk
                }),
                metric,
                name: names[name].into(),
                location: locations.get(&names[name]).cloned(),
                state: state.map(|state| names[state].into()),
                count: sums.count,
                total_ns: sums.total_ns,
                self_ns: sums.self_ns,
                share: (whole_ns >= sums.total_ns.max(1) && sums.count > 0)
                    .then(|| sums.total_ns as f64 / whole_ns as f64),
            });
        }
        rows
    }
}
