//! Numbers sites, so that the slots of processes that have ended serve again.

use std::collections::BTreeMap;

use anyhow::bail;
use tracer_abi::MAX_SITES;

use crate::drain::slot_of;

/// Slots are taken in a circle, so a freed one rests for as long as can be before its next use.
#[derive(Default)]
pub struct SiteIds {
    last: u32,
    /// The first slot of each run that is in use, with the slot after it and its process.
    runs: BTreeMap<u32, (u32, u32)>,
}

impl SiteIds {
    /// Returns the first of `count` ids in a row.
    pub fn take(&mut self, pid: u32, count: usize) -> anyhow::Result<u32> {
        let (slots, count) = (MAX_SITES as u32, count.min(MAX_SITES) as u32);
        let mut first = self.last + 1;
        while first - self.last <= 2 * slots && first < u32::MAX - 2 * slots {
            let (start, end) = (slot_of(first), slot_of(first) + count);
            match self.runs.range(..end).next_back() {
                _ if count == 0 => return Ok(first),
                _ if start == 0 => first += 1,
                _ if end > slots => first += slots - start,
                Some((_, &(after, _))) if after > start => first += after - start,
                _ => {
                    self.runs.insert(start, (end, pid));
                    self.last = first + count - 1;
                    return Ok(first);
                }
            }
        }
        bail!(
            "one recording has at most {MAX_SITES} probes at a time: narrow the globs, or use --no-follow"
        )
    }

    pub fn release(&mut self, pid: u32) {
        self.runs.retain(|_, &mut (_, owner)| owner != pid);
    }

    /// How many have been given out.
    pub fn count(&self) -> u32 {
        self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_lived_processes_never_run_out_or_share_a_slot() {
        let mut ids = SiteIds::default();
        assert_eq!(ids.take(1, 500).unwrap(), 1);
        let mut last = 500;
        for pid in 2..10_000 {
            let first = ids.take(pid, 100).unwrap();
            assert!(first > last && (501..=MAX_SITES as u32 - 100).contains(&slot_of(first)));
            last = first + 99;
            ids.release(pid);
        }
        assert!(ids.take(2, MAX_SITES - 500).is_err());
        assert_eq!(slot_of(ids.take(2, MAX_SITES - 501).unwrap()), 501);
    }
}
