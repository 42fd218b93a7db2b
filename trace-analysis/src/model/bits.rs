//! A set of numbers that takes a bit for each where they lie close together, as ids do.

use std::hash::Hash;

use super::limits::{Bounded, ID_BLOCKS, Limit};

/// Each `K` has its own series of numbers.
#[derive(Clone, Debug)]
pub struct Bits<K>(Bounded<(K, u64), u64>);

impl<K: Hash + Eq + Clone> Default for Bits<K> {
    fn default() -> Self {
        Self(Bounded::new(ID_BLOCKS))
    }
}

impl<K: Hash + Eq + Clone> Bits<K> {
    pub fn set(&mut self, series: K, number: u64, is_member: bool) {
        let (block, bit) = ((series, number / 64), 1 << (number % 64));
        if let Some(word) = self.0.get_mut(&block) {
            *word = if is_member { *word | bit } else { *word & !bit };
        } else if is_member && let Some(entry) = self.0.entry(block) {
            entry.set(bit);
        }
    }

    #[inline]
    pub fn contains(&self, series: K, number: u64) -> bool {
        (self.0.get(&(series, number / 64))).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    pub fn excess(&self) -> (Limit, u64) {
        self.0.excess()
    }
}
