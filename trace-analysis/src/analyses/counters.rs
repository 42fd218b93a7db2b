//! The values that each counter of each runtime took.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;

use super::resolver::Resolver;
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{Name, Owner, SourceId};

#[derive(Debug, Serialize)]
pub struct Counter {
    pub name: String,
    #[serde(flatten)]
    pub owner: Owner,
    #[serde(flatten)]
    pub readings: Readings,
}

/// Values that could not be read are only counted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Readings {
    pub count: u64,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub last: Option<i64>,
    #[serde(skip)]
    last_ns: u64,
}

impl AddAssign for Readings {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.min = self.min.into_iter().chain(other.min).min();
        self.max = self.max.max(other.max);
        if other.last_ns >= self.last_ns {
            (self.last, self.last_ns) = (other.last, other.last_ns);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Tally(Bounded<(SourceId, Name), Readings>);

impl Default for Tally {
    fn default() -> Self {
        Self(Bounded::new(TABLE_ROWS))
    }
}

impl Tally {
    pub fn read(&mut self, source: SourceId, name: Name, time_ns: u64, value: Option<i64>) {
        if let Some(entry) = self.0.entry((source, name)) {
            *entry.or_default() += Readings {
                count: 1,
                min: value,
                max: value,
                last: value,
                last_ns: time_ns,
            };
        }
    }
}

#[derive(Debug, Default)]
pub struct Totals(BTreeMap<(String, Owner), Readings>);

impl Totals {
    pub fn add(&mut self, resolver: &mut Resolver<'_>, tally: Tally) {
        for ((source, name), readings) in resolver.drain(tally.0) {
            let key = (resolver.names[name].into(), resolver.owner(source).clone());
            *self.0.entry(key).or_default() += readings;
        }
    }

    pub fn finish(self) -> Vec<Counter> {
        let row = |((name, owner), readings)| Counter {
            name,
            owner,
            readings,
        };
        self.0.into_iter().map(row).collect()
    }
}
