//! Keeps a bounded number of blocks from which a timeline can be drawn.
//!
//! When there are too many, neighbours that together are no longer than a *grain* become one, and
//! the grain doubles until they fit. Long tasks therefore stay exact in the largest trace.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use trace_format::definition::subject;

use super::file::{File, Place};
use super::intervals::Interval;
use super::report::{Arrow, Block, Timeline, Track};
use super::roster::{Ids, Key, RawId};
use crate::model::limits::{Bounded, TIMELINE_LANES};
use crate::model::{Name, Names, Scope, SourceId, TimeBase};

/// Of all files together. These keep a page under 20 MB.
const MOST_BLOCKS: usize = 300_000;
const MOST_STEALS: usize = 20_000;
const DEPTHS: u8 = 4;

/// A name, and the state of a span.
type Label = (Name, Option<Name>);

#[derive(Clone, Debug)]
struct Piece {
    time: Range<u64>,
    count: u64,
    busy_ns: u64,
    /// The length and the label of its longest interval.
    longest: (u64, Label),
}

impl Piece {
    /// Takes in the next piece, if both fit in one grain.
    fn absorb(&mut self, next: &Self, grain_ns: u64) -> bool {
        let time = self.time.start.min(next.time.start)..self.time.end.max(next.time.end);
        let fits = time.end - time.start < grain_ns;
        if fits {
            self.time = time;
            self.count += next.count;
            self.busy_ns = self.busy_ns.saturating_add(next.busy_ns);
            if next.longest.0 > self.longest.0 {
                self.longest = next.longest;
            }
        }
        fits
    }
}

/// Of one file.
#[derive(Clone, Debug)]
pub struct Sketch {
    window: Range<u64>,
    files: usize,
    lanes: Bounded<(SourceId, Place, u8), Vec<Piece>>,
    pieces: usize,
    grain_ns: u64,
    too_deep: u64,
    /// One in every `steal_stride`.
    steals: Vec<((SourceId, RawId, RawId), u64)>,
    steal_count: u64,
    steal_stride: u64,
}

impl Sketch {
    pub fn new(scope: &Scope, files: usize) -> Self {
        Self {
            window: scope.from_ns..scope.until_ns,
            files,
            lanes: Bounded::new(TIMELINE_LANES),
            pieces: 0,
            grain_ns: 0,
            too_deep: 0,
            steals: Vec::new(),
            steal_count: 0,
            steal_stride: 1,
        }
    }

    pub fn draw(&mut self, interval: &Interval, place: Place, depth: u8, time: Range<u64>) {
        if time.end < time.start.max(self.window.start) || time.start > self.window.end {
            return;
        }
        if depth >= DEPTHS {
            return self.too_deep += 1;
        }
        let Some(lane) = self.lanes.entry((interval.id.source, place, depth)) else {
            return;
        };
        let (lane, busy_ns) = (lane.or_default(), time.end - time.start);
        let piece = Piece {
            time,
            count: 1,
            busy_ns,
            longest: (busy_ns, (interval.name, interval.state)),
        };
        if !(lane.last_mut()).is_some_and(|last| last.absorb(&piece, self.grain_ns)) {
            lane.push(piece);
            self.pieces += 1;
        }
        while self.pieces > MOST_BLOCKS / self.files + self.lanes.count()
            && self.grain_ns < u64::MAX
        {
            self.grain_ns = self.grain_ns.saturating_mul(2).max(1);
            self.pieces = 0;
            for lane in self.lanes.values_mut() {
                lane.dedup_by(|next, kept| kept.absorb(next, self.grain_ns));
                self.pieces += lane.len();
            }
        }
    }

    pub fn steal(&mut self, link: (SourceId, RawId, RawId), time_ns: u64) {
        if self.steal_count.is_multiple_of(self.steal_stride) {
            self.steals.push((link, time_ns));
        }
        self.steal_count += 1;
        if self.steals.len() > (MOST_STEALS / self.files).max(1) {
            self.steals = self.steals.iter().copied().step_by(2).collect();
            self.steal_stride *= 2;
        }
    }
}

/// A worker, or else a file's process and thread.
type Row = Result<Key, (usize, u32, u32)>;

/// Of all files, each on its own clock.
#[derive(Debug, Default)]
pub struct Drawing {
    lanes: Vec<(usize, Row, u8, Vec<Piece>)>,
    steals: Vec<(usize, u64, Option<Key>, Option<Key>)>,
    too_deep: u64,
}

impl Drawing {
    pub fn add(&mut self, file: &mut File<'_>, sketch: Sketch) {
        let lanes: BTreeMap<_, _> = file.drain(sketch.lanes).collect();
        for ((source, place, depth), pieces) in lanes {
            let tid = if let Place::Thread(tid) = place {
                tid
            } else {
                0
            };
            let thread = (file.index, file.sources.get(source).0, tid);
            let row = file.worker_at(source, place).ok_or(thread);
            self.lanes.push((file.index, row, depth, pieces));
        }
        for ((source, thief, victim), time_ns) in sketch.steals {
            if let Some(owner) = file.vouch(source, subject::STEALS) {
                let [thief, victim] = [thief, victim].map(|id| file.peer(&owner, id));
                self.steals.push((file.index, time_ns, thief, victim));
            }
        }
        self.too_deep += sketch.too_deep;
    }

    pub fn finish(self, names: &Names, base: &TimeBase, ids: &Ids) -> Timeline {
        let mut timeline = Timeline {
            too_deep: self.too_deep,
            ..Timeline::default()
        };
        let mut labels = HashMap::default();
        for (file, row, depth, mut pieces) in self.lanes {
            pieces.sort_by_key(|piece| piece.time.start);
            let blocks = pieces.into_iter().map(|piece| Block {
                at_ns: base.common(file, piece.time.start),
                length_ns: piece.time.end - piece.time.start,
                count: piece.count,
                busy_ns: piece.busy_ns,
                label: *labels
                    .entry(piece.longest.1)
                    .or_insert_with_key(|&(name, state)| {
                        let state = state.map(|state: Name| names[state].into());
                        timeline.labels.push((names[name].into(), state));
                        timeline.labels.len() - 1
                    }),
            });
            let blocks = blocks.collect();
            let (worker, thread) = (ids.of(row.ok()), row.err());
            timeline.tracks.push(Track {
                worker,
                thread,
                depth,
                blocks,
            });
        }
        let arrows = self
            .steals
            .into_iter()
            .filter_map(|(file, time_ns, thief, victim)| {
                Some(Arrow {
                    at_ns: base.common(file, time_ns),
                    thief: ids.of(thief)?,
                    victim: ids.of(victim)?,
                })
            });
        timeline.steals = arrows.collect();
        timeline.steals.sort_by_key(|it| it.at_ns);
        timeline
    }
}
