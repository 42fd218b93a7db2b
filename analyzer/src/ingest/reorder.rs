//! Sorts a stream that is nearly in time order, and lets its reader see a window ahead.

use std::collections::{BTreeMap, VecDeque};

pub struct Reorder<T> {
    window: usize,
    /// Nearly everything, at the cost of a queue.
    in_order: VecDeque<(u64, T)>,
    /// By time and arrival. Each came after any item of the same time in `in_order`.
    stragglers: BTreeMap<(u64, u64), T>,
    arrivals: u64,
    latest_ns: u64,
}

impl<T> Reorder<T> {
    pub fn new(window: usize) -> Self {
        Self {
            window,
            in_order: VecDeque::new(),
            stragglers: BTreeMap::new(),
            arrivals: 0,
            latest_ns: 0,
        }
    }

    /// Returns the earliest item once the window is full.
    #[inline(always)]
    pub fn push(&mut self, time_ns: u64, item: T) -> Option<(u64, T)> {
        if time_ns >= self.latest_ns {
            self.latest_ns = time_ns;
            self.in_order.push_back((time_ns, item));
        } else {
            self.arrivals += 1;
            self.stragglers.insert((time_ns, self.arrivals), item);
        }
        let is_full = self.in_order.len() + self.stragglers.len() >= self.window;
        is_full.then(|| self.pop()).flatten()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<(u64, T)> {
        if let Some(straggler) = self.stragglers.first_entry()
            && (self.in_order.front()).is_none_or(|&(time_ns, _)| straggler.key().0 < time_ns)
        {
            return Some((straggler.key().0, straggler.remove()));
        }
        self.in_order.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::Reorder;

    #[test]
    fn sorts_within_its_window_and_keeps_ties_in_order() {
        let mut window = Reorder::new(4);
        let items = [(2, 'b'), (5, 'e'), (2, 'c'), (1, 'a'), (2, 'd'), (6, 'f')];
        let mut sorted: Vec<_> = (items.into_iter())
            .filter_map(|(time, item)| window.push(time, item))
            .collect();
        sorted.extend(std::iter::from_fn(|| window.pop()));
        assert_eq!(
            String::from_iter(sorted.iter().map(|&(_, letter)| letter)),
            "abcdef"
        );
    }
}
