//! What a trace is missing, and when.

use std::ops::AddAssign;

use serde::{Serialize, Serializer};
use trace_format::{Event, Kind, LossScope};

use super::limits::{self, Bounded};

/// A sum of which some terms may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sum {
    pub at_least: u128,
    pub unknown_terms: u64,
}

impl Sum {
    pub fn exact(self) -> Option<u128> {
        (self.unknown_terms == 0).then_some(self.at_least)
    }

    /// A sum with an unknown term is null, so that no script takes its lower bound for the whole.
    fn serialize_as<S: Serializer>(self, key: &str, serializer: S) -> Result<S::Ok, S::Error> {
        let bound = format!("{key}_at_least");
        serializer.collect_map([(key, self.exact()), (&bound, Some(self.at_least))])
    }

    pub fn as_bytes<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.serialize_as("bytes", serializer)
    }

    pub fn as_lost<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.serialize_as("lost", serializer)
    }
}

impl From<Option<u64>> for Sum {
    fn from(term: Option<u64>) -> Self {
        Self {
            at_least: term.unwrap_or(0).into(),
            unknown_terms: term.is_none().into(),
        }
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.at_least += other.at_least;
        self.unknown_terms += other.unknown_terms;
    }
}

/// A time in which events were lost.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Gap {
    pub from_ns: u64,
    pub until_ns: u64,
}

#[derive(Clone, Debug)]
pub struct Losses {
    pub by_site: Bounded<Option<u32>, Sum>,
    /// The first [`limits::LISTED`]. Gaps that overlap are one.
    pub gaps: Vec<Gap>,
    pub gap_count: u64,
    last_gap_until_ns: Option<u64>,
    /// Whether some probe lost events for a length of time, as when a ring is full.
    pub has_overflow: bool,
    /// Whether some loss was of a single value, and left no gap.
    pub has_lost_values: bool,
    /// The time of the last event before the latest damage, which hides events just as a gap does.
    pub damaged_ns: Option<u64>,
}

impl Default for Losses {
    fn default() -> Self {
        Self {
            by_site: Bounded::new(limits::TABLE_ROWS),
            gaps: Vec::new(),
            gap_count: 0,
            last_gap_until_ns: None,
            has_overflow: false,
            has_lost_values: false,
            damaged_ns: None,
        }
    }
}

impl Losses {
    pub fn is_empty(&self) -> bool {
        self.by_site.count() == 0 && self.damaged_ns.is_none()
    }

    #[cold]
    pub(super) fn add(&mut self, loss: &Event<'_>) {
        let Kind::Loss {
            until_ns,
            site,
            count,
        } = loss.kind
        else {
            return;
        };
        *self.by_site.value_or_spill(site, None) += count.into();
        if loss.loss_scope() == Some(LossScope::Value) {
            self.has_lost_values = true;
            return;
        }
        self.has_overflow |= site.is_some() && until_ns > loss.time_ns;
        let gap = Gap {
            from_ns: loss.time_ns,
            until_ns: until_ns.max(loss.time_ns),
        };
        if self.last_gap_until_ns < Some(gap.from_ns) {
            self.gap_count += 1;
            if self.gaps.len() < limits::LISTED {
                self.gaps.push(gap);
            }
        } else if let Some(open) = self.gaps.get_mut(self.gap_count as usize - 1) {
            open.until_ns = open.until_ns.max(gap.until_ns);
        }
        self.last_gap_until_ns = self.last_gap_until_ns.max(Some(gap.until_ns));
    }
}
