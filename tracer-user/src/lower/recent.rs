//! A map that forgets its oldest entries, for keys that a traced program chooses. It has two
//! generations, and drops the older one when the younger is full.

use foldhash::HashMap;

/// Keeps at least the last `LIMIT` entries, and at most twice as many.
pub struct Recent<V, const LIMIT: usize> {
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V, const LIMIT: usize> Default for Recent<V, LIMIT> {
    fn default() -> Self {
        Self {
            young: HashMap::default(),
            old: HashMap::default(),
        }
    }
}

impl<V, const LIMIT: usize> Recent<V, LIMIT> {
    pub fn get(&self, key: u64) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.young.get_mut(&key).or_else(|| self.old.get_mut(&key))
    }

    pub fn insert(&mut self, key: u64, value: V) {
        if self.young.len() >= LIMIT {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.old.remove(&key);
        self.young.insert(key, value);
    }

    pub fn extract_if(&mut self, is_wanted: impl Fn(&V) -> bool) -> Vec<V> {
        let mut taken = Vec::new();
        for map in [&mut self.old, &mut self.young] {
            taken.extend(
                map.extract_if(|_, value| is_wanted(value))
                    .map(|(_, value)| value),
            );
        }
        taken
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        self.young.remove(&key).or_else(|| self.old.remove(&key))
    }
}
