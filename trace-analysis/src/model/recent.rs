//! A map that forgets its oldest entries, for what a stream may never mention again.

use std::hash::Hash;

use super::slots::Slots;

/// At least this many of the latest entries are kept, and at most twice as many.
const KEPT: usize = 1 << 20;

pub struct Recent<K, V> {
    young: Slots<K, V>,
    old: Slots<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self {
            young: Slots::default(),
            old: Slots::default(),
        }
    }
}

impl<K: Hash + Eq + Clone, V: Copy> Recent<K, V> {
    #[inline]
    pub fn insert(&mut self, key: K, value: V) {
        if self.young.count() == KEPT {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.entry(key).set(value);
    }

    #[inline]
    pub fn get(&self, key: &K) -> Option<V> {
        self.young.get(key).or_else(|| self.old.get(key)).copied()
    }

    #[inline]
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let old = self.old.remove(key);
        self.young.remove(key).or(old)
    }
}
