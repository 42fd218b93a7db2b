//! The copies on each link between memory nodes: their sizes, and their speed where they are timed.

use std::collections::BTreeMap;

use trace_format::definition::subject;

use super::file::File;
use super::report::{CopyLink, Link, Reason, SizeBin, Volume, unknown_last};
use super::roster::{Ids, Key, RawId};
use crate::model::limits::{Bounded, OPEN_INTERVALS, TABLE_ROWS};
use crate::model::{LatestLoss, SourceId};

/// When this many copies have begun and none has ended, ends are taken not to be recorded.
const MOST_BEFORE_AN_END: usize = 1 << 16;

type LinkId = (SourceId, RawId, RawId);

#[derive(Clone, Debug, Default)]
struct Traffic {
    volume: Volume,
    /// Counts by the number of bits in the size.
    sizes: BTreeMap<u32, u64>,
    reversals: u64,
    /// Whether a copy has gone the other way since the last one.
    is_reversed: bool,
    timed_bytes: u128,
    timed_ns: u128,
}

#[derive(Clone, Debug)]
struct Open {
    link: LinkId,
    bytes: Option<u64>,
    start_ns: u64,
    tid: u32,
}

/// A copy that has just ended.
#[derive(Clone, Copy, Debug)]
pub struct Timed {
    pub id: u64,
    pub src: RawId,
    pub dst: RawId,
    pub tid: u32,
    pub start_ns: u64,
}

#[derive(Clone, Debug)]
pub struct Copies {
    links: Bounded<LinkId, Traffic>,
    open: Bounded<(SourceId, u64), Open>,
    has_ends: bool,
}

impl Default for Copies {
    fn default() -> Self {
        Self {
            links: Bounded::new(TABLE_ROWS),
            open: Bounded::new(OPEN_INTERVALS),
            has_ends: false,
        }
    }
}

impl Copies {
    pub fn begin(
        &mut self,
        link: LinkId,
        bytes: Option<u64>,
        id: Option<u64>,
        tid: u32,
        start_ns: u64,
    ) {
        let (source, src, dst) = link;
        let traffic = self.links.value_or_spill(link, (source, None, None));
        traffic.volume += Volume::one(bytes);
        traffic.reversals += u64::from(std::mem::take(&mut traffic.is_reversed));
        if let Some(bytes) = bytes {
            *traffic
                .sizes
                .entry(u64::BITS - bytes.leading_zeros())
                .or_default() += 1;
        }
        if let Some(back) = self.links.get_mut(&(source, dst, src)) {
            back.is_reversed = src != dst;
        }
        if (self.has_ends || self.open.count() < MOST_BEFORE_AN_END)
            && let Some(entry) = id.and_then(|id| self.open.entry((source, id)))
        {
            entry.set(Open {
                link,
                bytes,
                start_ns,
                tid,
            });
        }
    }

    /// `None` if it was not seen to begin.
    pub fn end(
        &mut self,
        copy: (SourceId, u64),
        now_ns: u64,
        loss: LatestLoss,
    ) -> Option<Result<Timed, Reason>> {
        self.has_ends = true;
        let open = self.open.remove(&copy)?;
        if loss.spoils(open.start_ns) {
            return Some(Err(Reason::InGap));
        }
        let Some(ns) = now_ns.checked_sub(open.start_ns) else {
            return Some(Err(Reason::OutOfOrder));
        };
        if let (Some(traffic), Some(bytes)) = (self.links.get_mut(&open.link), open.bytes) {
            traffic.timed_bytes += u128::from(bytes);
            traffic.timed_ns += u128::from(ns);
        }
        Some(Ok(Timed {
            id: copy.1,
            src: open.link.1,
            dst: open.link.2,
            tid: open.tid,
            start_ns: open.start_ns,
        }))
    }
}

/// Of all files.
#[derive(Debug, Default)]
pub struct Totals(BTreeMap<(Option<Key>, Option<Key>), Traffic>);

impl Totals {
    pub fn add(&mut self, file: &mut File<'_>, copies: Copies) {
        file.quality.over_limit.add(copies.open.excess());
        for ((source, src, dst), traffic) in file.drain(copies.links) {
            if let Some(owner) = file.vouch(source, subject::COPIES) {
                let ends = [src, dst].map(|id| file.members.nodes.resolve(&owner, id));
                let total = self.0.entry(ends.into()).or_default();
                total.volume += traffic.volume;
                total.reversals += traffic.reversals;
                total.timed_bytes += traffic.timed_bytes;
                total.timed_ns += traffic.timed_ns;
                for (bits, count) in traffic.sizes {
                    *total.sizes.entry(bits).or_default() += count;
                }
            }
        }
    }

    /// The matrix, and the details of each of its cells in the same order.
    pub fn finish(&self, ids: &Ids) -> (Vec<Link>, Vec<CopyLink>) {
        let mut links: Vec<_> = (self.0.iter())
            .map(|(&(src, dst), traffic)| (ids.of(src), ids.of(dst), traffic))
            .collect();
        links.sort_by_key(|&(src, dst, _)| (unknown_last(src), unknown_last(dst)));
        let rows = links.into_iter().map(|(src, dst, it)| {
            let sizes = it.sizes.iter().map(|(&bits, &count)| SizeBin {
                min_bytes: ((1_u128 << bits) / 2) as u64,
                max_bytes: ((1_u128 << bits) - 1) as u64,
                count,
            });
            let details = CopyLink {
                src,
                dst,
                bytes_per_second: (it.timed_ns > 0)
                    .then(|| it.timed_bytes as f64 * 1e9 / it.timed_ns as f64),
                reversals: it.reversals,
                sizes: sizes.collect(),
            };
            (
                Link {
                    src,
                    dst,
                    volume: it.volume,
                },
                details,
            )
        });
        rows.unzip()
    }
}
