//! Gathers the row of each task, from its first event until it ends or is retired.

use trace_analysis::model::limits::{Bounded, Excess, WAITING_EDGES, WAITING_TASKS};
use trace_analysis::pairing::{Action, Edge, Interned, IntervalId};

use super::item::Task;

pub struct Tasks {
    rows: Bounded<IntervalId, Task>,
    /// The dependencies that those rows hold.
    edges: usize,
    refused_edges: u64,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            rows: Bounded::new(WAITING_TASKS),
            edges: 0,
            refused_edges: 0,
        }
    }
}

impl Tasks {
    /// Notes what an event says of a task. Should the task start, the pairer has the last word.
    #[inline]
    pub fn event(&mut self, event: &Interned, now_ns: u64) {
        match event.action {
            Action::Submit {
                task,
                name,
                priority,
            } => self.amend(task, |row| {
                row.priority = priority;
                if row.start_ns.is_none() {
                    (row.submit_ns, row.name, row.is_selected) =
                        (Some(now_ns), name, event.is_selected);
                }
            }),
            Action::Ready { task, priority } => self.amend(task, |row| {
                row.priority = row.priority.or(priority);
                if row.start_ns.is_none() {
                    row.ready_ns.get_or_insert(now_ns);
                }
            }),
            Action::Edge(_, Edge::Tasks { .. }) if self.edges == WAITING_EDGES.most => {
                self.refused_edges += 1;
            }
            Action::Edge(source, Edge::Tasks { before, after }) => {
                if let Some(entry) = self.rows.entry(IntervalId::task(source, after)) {
                    entry.or_default().after.push(before);
                    self.edges += 1;
                }
            }
            Action::Edge(source, Edge::Tag { tag, task }) => {
                self.amend(IntervalId::task(source, task), |row| row.tag = Some(tag));
            }
            _ => {}
        }
    }

    #[inline]
    pub fn amend(&mut self, id: IntervalId, change: impl FnOnce(&mut Task)) {
        if let Some(entry) = self.rows.entry(id) {
            change(entry.or_default());
        }
    }

    pub fn get(&self, id: IntervalId) -> Option<&Task> {
        self.rows.get(&id)
    }

    #[inline]
    pub fn take(&mut self, id: IntervalId) -> Option<Task> {
        (self.rows.remove(&id)).inspect(|row| self.edges -= row.after.len())
    }

    /// The tasks that neither started nor were retired, in order.
    pub fn finish(self, excess: &mut Excess) -> Vec<(IntervalId, Task)> {
        excess.add((WAITING_EDGES, self.refused_edges));
        let mut rows = Vec::from_iter(self.rows.finish(excess));
        rows.sort_unstable_by_key(|&(id, _)| id);
        rows
    }
}
