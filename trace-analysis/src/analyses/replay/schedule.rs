//! A list scheduler: no worker is idle while a piece is ready.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::program::{Claim, Conditions, PieceId, Program};

/// Which of the ready tasks starts first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// That of the highest priority, and among equals as recorded.
    Priority,
    /// That which started first when it was recorded, for a scheduler that ignores priorities.
    Recorded,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// From the first submission to the end of the last task.
    pub graph_ns: u64,
    /// The whole run, with what came before and after that.
    pub elapsed_ns: u64,
}

impl Program {
    pub fn replay(&self, workers: usize, order: Order, conditions: &Conditions) -> Outcome {
        let (mut unmet, mut released) = self.unmet();
        let (mut ready, mut running) = (BinaryHeap::new(), BinaryHeap::new());
        let (mut now_ns, mut graph_ns, mut idle) = (0_u64, 0, workers);
        let piece = |id: PieceId| &self.pieces[id as usize];
        let ending = |id, now_ns: u64| {
            let is_scheduled = piece(id).needs_worker && piece(id).claim == Claim::Start;
            let start_ns = now_ns.saturating_add(u64::from(is_scheduled) * self.scheduling_ns);
            Reverse((start_ns.saturating_add(conditions.length_ns(piece(id))), id))
        };
        loop {
            for id in released.drain(..) {
                let priority = (order == Order::Priority).then_some(piece(id).priority);
                match piece(id).needs_worker {
                    true => ready.push((piece(id).claim, priority, Reverse((piece(id).rank, id)))),
                    false => running.push(ending(id, now_ns)),
                }
            }
            // All that ends at this moment must have its say before a worker is given away.
            if (running.peek()).is_none_or(|&Reverse((end_ns, _))| end_ns > now_ns) {
                while idle > 0
                    && let Some((_, _, Reverse((_, id)))) = ready.pop()
                {
                    idle -= 1;
                    running.push(ending(id, now_ns));
                }
            }
            let Some(Reverse((end_ns, id))) = running.pop() else {
                return Outcome {
                    graph_ns,
                    elapsed_ns: self.before_ns.saturating_add(now_ns),
                };
            };
            now_ns = end_ns;
            idle += usize::from(piece(id).needs_worker);
            if piece(id).kind.is_some() {
                graph_ns = now_ns;
            }
            for after in self.successors(id) {
                unmet[after as usize] -= 1;
                released.extend((unmet[after as usize] == 0).then_some(after));
            }
        }
    }
}
