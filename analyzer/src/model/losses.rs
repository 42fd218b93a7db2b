//! What a trace is missing, and when.

use std::ops::AddAssign;

use serde::Serialize;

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

/// The last moment at which events are known to be missing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LatestLoss(pub Option<u64>);

impl LatestLoss {
    /// Whether an interval from `start_ns` to now overlaps a gap. Events are in time order, so
    /// every gap seen has begun by now, and only the latest end matters.
    #[inline]
    pub fn spoils(self, start_ns: u64) -> bool {
        self.0 >= Some(start_ns)
    }
}

#[derive(Clone, Debug)]
pub struct Losses {
    pub by_site: Bounded<Option<u32>, Sum>,
    /// The first [`limits::LISTED`]. Gaps that overlap are one.
    pub gaps: Vec<Gap>,
    pub gap_count: u64,
    last_gap_until_ns: Option<u64>,
    /// Of gaps and of damage.
    latest_ns: Option<u64>,
}

impl Default for Losses {
    fn default() -> Self {
        Self {
            by_site: Bounded::new(limits::TABLE_ROWS),
            gaps: Vec::new(),
            gap_count: 0,
            last_gap_until_ns: None,
            latest_ns: None,
        }
    }
}

impl Losses {
    /// Whether an interval from `start_ns` to now overlaps a gap.
    #[inline]
    pub fn any_since(&self, start_ns: u64) -> bool {
        self.latest().spoils(start_ns)
    }

    #[inline]
    pub fn latest(&self) -> LatestLoss {
        LatestLoss(self.latest_ns)
    }

    #[cold]
    pub(super) fn add(&mut self, mut gap: Gap, site: Option<u32>, count: Option<u64>) {
        *self.by_site.value_or_spill(site, None) += count.into();
        gap.until_ns = gap.until_ns.max(gap.from_ns);
        if self.last_gap_until_ns < Some(gap.from_ns) {
            self.gap_count += 1;
            if self.gaps.len() < limits::LISTED {
                self.gaps.push(gap);
            }
        } else if let Some(open) = self.gaps.get_mut(self.gap_count as usize - 1) {
            open.until_ns = open.until_ns.max(gap.until_ns);
        }
        self.last_gap_until_ns = self.last_gap_until_ns.max(Some(gap.until_ns));
        self.latest_ns = self.latest_ns.max(self.last_gap_until_ns);
    }

    /// Damage hides events just as a gap does, so it spoils whatever was open at `time_ns`.
    pub(super) fn add_damage(&mut self, time_ns: Option<u64>) {
        self.latest_ns = self.latest_ns.max(time_ns);
    }
}
