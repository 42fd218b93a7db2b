//! Sorts a stream that is nearly in time order, and lets its reader see a window ahead.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;

/// A thread that is preempted as it writes leaves one record that is later than thousands after it.
/// Those are best put in their places, this near the end of the queue.
const NEARBY: usize = 8;

pub struct Reorder<T> {
    window: usize,
    /// Nearly everything, at the cost of a queue.
    in_order: VecDeque<(u64, T)>,
    /// By time and arrival. Each came after any item of the same time in `in_order`.
    stragglers: BTreeMap<(u64, u64), T>,
    /// `u64::MAX` if there is none. This spares a search of the tree for each item.
    first_straggler_ns: u64,
    arrivals: u64,
    latest_ns: u64,
}

impl<T> Reorder<T> {
    pub fn new(window: usize) -> Self {
        Self {
            window,
            in_order: VecDeque::new(),
            stragglers: BTreeMap::new(),
            first_straggler_ns: u64::MAX,
            arrivals: 0,
            latest_ns: 0,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, time_ns: u64, item: T) {
        if time_ns >= self.latest_ns {
            self.latest_ns = time_ns;
            self.in_order.push_back((time_ns, item));
        } else {
            self.push_late(time_ns, item);
        }
    }

    fn push_late(&mut self, time_ns: u64, item: T) {
        let mut nearby = self.in_order.iter().rev().take(NEARBY);
        if let Some(later) = nearby.position(|&(other_ns, _)| other_ns <= time_ns) {
            let at = self.in_order.len() - later;
            return self.in_order.insert(at, (time_ns, item));
        }
        self.arrivals += 1;
        self.stragglers.insert((time_ns, self.arrivals), item);
        self.first_straggler_ns = self.first_straggler_ns.min(time_ns);
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.in_order.len() + self.stragglers.len() >= self.window
    }

    pub fn is_empty(&self) -> bool {
        self.in_order.is_empty() && self.stragglers.is_empty()
    }

    /// Removes the earliest item, if any. It is lent where it lies, as moving it out is slow.
    #[inline(always)]
    pub fn pop(&mut self, take: impl FnOnce(u64, &T) -> Result<()>) -> Result<()> {
        match self.in_order.front() {
            Some((time_ns, item)) if *time_ns <= self.first_straggler_ns => {
                take(*time_ns, item)?;
                self.in_order.pop_front();
                Ok(())
            }
            _ => (self.pop_straggler()).map_or(Ok(()), |(time_ns, item)| take(time_ns, &item)),
        }
    }

    fn pop_straggler(&mut self) -> Option<(u64, T)> {
        let ((time_ns, _), item) = self.stragglers.pop_first()?;
        let next = self.stragglers.first_key_value();
        self.first_straggler_ns = next.map_or(u64::MAX, |(&(next_ns, _), _)| next_ns);
        Some((time_ns, item))
    }
}

#[cfg(test)]
mod tests {
    use super::Reorder;

    #[test]
    fn sorts_within_its_window_and_keeps_ties_in_order() {
        let mut window = Reorder::new(4);
        let items = [(2, 'b'), (5, 'e'), (2, 'c'), (1, 'a'), (2, 'd'), (6, 'f')];
        let mut sorted = String::new();
        let mut take = |_, &letter: &char| {
            sorted.push(letter);
            Ok(())
        };
        for (time, letter) in items {
            window.push(time, letter);
            if window.is_full() {
                window.pop(&mut take).unwrap();
            }
        }
        while !window.is_empty() {
            window.pop(&mut take).unwrap();
        }
        assert_eq!(sorted, "abcdef");
    }

    #[test]
    fn a_wide_window_is_a_stable_sort() {
        let mut items =
            Vec::from_iter((0..1000).map(|index| (index / 4 + index * 7919 % 13, index)));
        let (mut window, mut sorted) = (Reorder::new(items.len()), Vec::new());
        items
            .iter()
            .for_each(|&(time, index)| window.push(time, index));
        while !window.is_empty() {
            let take = |time, &index: &u64| {
                sorted.push((time, index));
                Ok(())
            };
            window.pop(take).unwrap();
        }
        items.sort_unstable();
        assert_eq!(sorted, items);
    }
}
