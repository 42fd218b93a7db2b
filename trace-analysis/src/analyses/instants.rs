//! How often each instant happened. A name means the same in every file, so nothing is resolved.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use crate::model::{Name, Names};

#[derive(Debug, Serialize)]
pub struct Instant {
    pub name: String,
    pub count: u64,
}

/// The limit on names bounds it.
#[derive(Clone, Debug, Default)]
pub struct Tally(HashMap<Name, u64>);

impl Tally {
    pub fn count(&mut self, name: Name, count: u64) {
        *self.0.entry(name).or_default() += count;
    }

    pub fn add(&mut self, other: Self) {
        other
            .0
            .into_iter()
            .for_each(|(name, count)| self.count(name, count));
    }

    /// The most frequent come first.
    pub fn finish(self, names: &Names) -> Vec<Instant> {
        let row = |(name, count)| Instant {
            name: names[name].into(),
            count,
        };
        let mut rows = Vec::from_iter(self.0.into_iter().map(row));
        rows.sort_by_cached_key(|row| (Reverse(row.count), row.name.clone()));
        rows
    }
}
