//! Works out the dependencies that tasks' accesses to data imply.
//!
//! A runtime forgets a task once it has finished, so its own edges leave out most of the graph when
//! execution keeps up with submission. Replaying the accesses gives every edge.

use super::recent::Recent;

/// Bounds the tasks of one group that are remembered, and so the edges of one access.
const MAX_GROUP: usize = 1 << 16;

#[derive(Default)]
pub struct Accesses(Recent<Groups, { 1 << 20 }>);

/// The tasks that may use one piece of data together, and those that they all wait for.
#[derive(Default)]
struct Groups {
    kind: u64,
    current: Vec<u64>,
    previous: Vec<u64>,
}

impl Accesses {
    /// Returns the tasks that the access waits for. Accesses in a row with the same `group`, such
    /// as reads, do not wait for one another; group 0 is exclusive.
    pub fn add(&mut self, data: u64, task: u64, group: u64) -> Vec<u64> {
        let mut groups = self.0.remove(data).unwrap_or_default();
        if group == 0 || group != groups.kind {
            groups = Groups {
                kind: group,
                current: Vec::new(),
                previous: groups.current,
            };
        }
        if groups.current.len() < MAX_GROUP {
            groups.current.push(task);
        }
        let mut awaited = groups.previous.clone();
        awaited.retain(|other| *other != task);
        self.0.insert(data, groups);
        awaited
    }

    /// The handle is about to stand for other data.
    pub fn forget(&mut self, data: u64) {
        self.0.remove(data);
    }
}
