//! When threads and process images began and ended.

use std::hash::Hash;

use super::limits::{Bounded, Limit, TABLE_ROWS};

/// Two readings of some clock. An end that is `None` lies outside the recording, or was not seen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Life<T> {
    pub begin: Option<T>,
    pub end: Option<T>,
}

impl<T: Ord + Copy> Life<T> {
    /// The shortest life that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self {
            begin: self.begin.min(other.begin),
            end: self.end.and(other.end).and(self.end.max(other.end)),
        }
    }

    /// Its two ends, held between `from` and `until`.
    pub fn within(self, from: T, until: T) -> (T, T) {
        let begin = self.begin.unwrap_or(from).clamp(from, until);
        (begin, self.end.unwrap_or(until).clamp(begin, until))
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Life<U> {
        Life {
            begin: self.begin.map(&convert),
            end: self.end.map(&convert),
        }
    }
}

/// The life of each key. A key that is used again has one life, from its first use to its last.
#[derive(Clone, Debug)]
pub struct Lives<K, T>(Bounded<K, Life<T>>);

impl<K: Hash + Eq + Clone, T> Default for Lives<K, T> {
    fn default() -> Self {
        Self(Bounded::new(TABLE_ROWS))
    }
}

impl<K: Hash + Eq + Clone, T: Copy + Default> Lives<K, T> {
    pub fn begin(&mut self, key: K, now: T) {
        if let Some(entry) = self.0.entry(key) {
            let (begin, end) = (Some(now), None);
            entry.or_insert_with(|| Life { begin, end }).end = None;
        }
    }

    pub fn end(&mut self, key: K, now: T) {
        if let Some(entry) = self.0.entry(key) {
            entry.or_default().end = Some(now);
        }
    }

    pub fn get(&self, key: K) -> Life<T> {
        self.0.get(&key).copied().unwrap_or_default()
    }

    pub fn excess(&self) -> (Limit, u64) {
        self.0.excess()
    }
}
