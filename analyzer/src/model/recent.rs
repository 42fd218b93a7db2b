//! A map that forgets its oldest entries, for what a stream may never mention again.

use std::hash::Hash;

use foldhash::HashMap;

/// At least this many of the latest entries are kept, and at most twice as many.
const KEPT: usize = 1 << 20;

pub struct Recent<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self {
            young: HashMap::default(),
            old: HashMap::default(),
        }
    }
}

impl<K: Hash + Eq, V: Copy> Recent<K, V> {
    #[inline]
    pub fn insert(&mut self, key: K, value: V) {
        if self.young.len() == KEPT {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(key, value);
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
