//! Sums tasks and spans by the chain of those around them.

use std::cmp::Reverse;

use foldhash::HashMap;
use trace_format::definition::subject;

use super::file::{File, Place};
use super::intervals::{Interval, Times};
use super::report::{Branch, Metric, Thread};
use super::roster::Ids;
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{Name, Names, SourceId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TreeShape {
    Merged,
    ByThread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BranchId(u32);

/// The kind of a task or a span, with the span's state.
type Label = (Metric, Name, Option<Name>);

/// A parent, a pid with a thread id, and a label.
type TwigKey = (Option<BranchId>, (u32, u32), Label);

#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    count: u64,
    total_ns: u128,
    self_ns: u128,
}

#[derive(Clone, Debug)]
struct Twig {
    parent: Option<BranchId>,
    label: Label,
    source: SourceId,
    tid: u32,
    sums: Sums,
}

/// Of one file, with each thread apart. A parent comes before its children.
#[derive(Clone, Debug)]
pub struct Tree {
    ids: Bounded<TwigKey, BranchId>,
    twigs: Vec<Twig>,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            ids: Bounded::new(TABLE_ROWS),
            twigs: Vec::new(),
        }
    }
}

impl Tree {
    pub fn branch(&mut self, parent: Option<BranchId>, it: Interval) -> Option<BranchId> {
        let label = (it.id.metric, it.name, it.state);
        let entry = self
            .ids
            .entry((parent, (it.thread.pid, it.thread.tid), label))?;
        Some(*entry.or_insert_with(|| {
            let (source, tid, sums) = (it.id.source, it.thread.tid, Sums::default());
            self.twigs.push(Twig {
                parent,
                label,
                source,
                tid,
                sums,
            });
            BranchId(self.twigs.len() as u32 - 1)
        }))
    }

    pub fn add(&mut self, branch: BranchId, times: Times) {
        let sums = &mut self.twigs[branch.0 as usize].sums;
        sums.count += 1;
        sums.total_ns += u128::from(times.running_ns);
        sums.self_ns += u128::from(times.self_ns);
    }
}

#[derive(Debug)]
struct Node {
    parent: Option<usize>,
    thread: Option<Thread>,
    label: Label,
    sums: Sums,
}

/// Of all files. Workers go by their keys.
#[derive(Debug, Default)]
pub struct Forest {
    ids: HashMap<(Option<usize>, Option<Thread>, Label), usize>,
    nodes: Vec<Node>,
}

impl Forest {
    pub fn add(&mut self, file: &mut File<'_>, tree: Tree, shape: TreeShape) {
        file.quality.over_limit.add(tree.ids.excess());
        let mut merged = Vec::<usize>::new();
        for Twig {
            parent,
            label,
            source,
            tid,
            sums,
        } in tree.twigs
        {
            let (parent, owner) = (parent.map(|it| merged[it.0 as usize]), file.owner(source));
            let thread = match parent {
                Some(parent) => self.nodes[parent].thread.clone(),
                None => (shape == TreeShape::ByThread).then(|| Thread {
                    host: owner.host,
                    pid: owner.pid,
                    tid,
                    worker: file.worker_at(source, Place::Thread(tid)),
                }),
            };
            let id = *self
                .ids
                .entry((parent, thread.clone(), label))
                .or_insert_with(|| {
                    self.nodes.push(Node {
                        parent,
                        thread,
                        label,
                        sums: Sums::default(),
                    });
                    self.nodes.len() - 1
                });
            merged.push(id);
            if label.0 == Metric::Span || file.vouch(source, subject::EXECUTION).is_some() {
                let total = &mut self.nodes[id].sums;
                total.count += sums.count;
                total.total_ns += sums.total_ns;
                total.self_ns += sums.self_ns;
            }
        }
    }

    /// Depth first, with the longest of siblings first. Branches with nothing measured are cut.
    pub fn finish(self, names: &Names, ids: &Ids) -> Vec<Branch> {
        let (mut roots, mut children) = (Vec::new(), vec![Vec::new(); self.nodes.len()]);
        let mut thread_ns = HashMap::<_, u128>::default();
        for (id, node) in self.nodes.iter().enumerate().rev() {
            match node.parent {
                _ if node.sums.count == 0 && children[id].is_empty() => {}
                Some(parent) => children[parent].push(id),
                None => {
                    *thread_ns.entry(&node.thread).or_default() += node.sums.total_ns;
                    roots.push(id);
                }
            }
        }
        let last_first = |mut siblings: Vec<usize>| {
            siblings.sort_by_key(|&id| {
                let node = &self.nodes[id];
                Reverse((
                    &node.thread,
                    Reverse(node.sums.total_ns),
                    &names[node.label.1],
                ))
            });
            siblings.into_iter()
        };
        let mut rows = Vec::<Branch>::new();
        let mut pending: Vec<(_, Option<usize>)> = last_first(roots).map(|id| (id, None)).collect();
        while let Some((id, parent)) = pending.pop() {
            let Node {
                thread,
                label,
                sums,
                ..
            } = &self.nodes[id];
            let whole_ns = parent.map_or_else(|| thread_ns[thread], |it| rows[it].total_ns);
            let row = rows.len();
            pending.extend(last_first(std::mem::take(&mut children[id])).map(|id| (id, Some(row))));
            rows.push(Branch {
                id: row,
                parent,
                depth: parent.map_or(0, |it| rows[it].depth + 1),
                thread: (thread.clone()).map(|it| Thread {
                    worker: ids.of(it.worker),
                    ..it
                }),
                metric: label.0,
                name: names[label.1].into(),
                state: label.2.map(|state| names[state].into()),
                count: sums.count,
                total_ns: sums.total_ns,
                self_ns: sums.self_ns,
                share: (whole_ns > 0 && sums.count > 0)
                    .then(|| sums.total_ns as f64 / whole_ns as f64),
            });
        }
        rows
    }
}
