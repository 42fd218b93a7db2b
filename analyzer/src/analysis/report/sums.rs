//! Results that are added up the same way from events and from files.

use std::ops::AddAssign;

use serde::{Serialize, Serializer};

use crate::model::Sum;

/// A number of transfers, and their size.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Volume {
    pub count: u64,
    #[serde(flatten, serialize_with = "as_bytes")]
    pub bytes: Sum,
}

impl Volume {
    pub fn one(bytes: Option<u64>) -> Self {
        Self {
            count: 1,
            bytes: bytes.into(),
        }
    }
}

impl AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
    }
}

/// The values that a counter took. Those that could not be read are only counted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Readings {
    pub count: u64,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub last: Option<i64>,
    #[serde(skip)]
    last_ns: u64,
}

impl Readings {
    pub fn one(time_ns: u64, value: Option<i64>) -> Self {
        Self {
            count: 1,
            min: value,
            max: value,
            last: value,
            last_ns: time_ns,
        }
    }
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

fn as_bytes<S: Serializer>(sum: &Sum, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries(sum, "bytes", "bytes_at_least"))
}

pub(super) fn as_lost<S: Serializer>(sum: &Sum, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries(sum, "lost", "lost_at_least"))
}

/// A sum with an unknown term is null, so that no script takes its lower bound for the whole.
fn entries<'a>(sum: &Sum, exact: &'a str, bound: &'a str) -> [(&'a str, Option<u128>); 2] {
    [(exact, sum.exact()), (bound, Some(sum.at_least))]
}
