//! Keeps a bounded number of blocks from which a timeline can be drawn.
//!
//! When there are too many, neighbours that together are no longer than a *grain* become one, and
//! the grain doubles until they fit. Long tasks therefore stay exact in the largest trace.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;
use trace_format::definition::subject;

use super::members::Key;
use super::resolver::{Common, Resolver};
use crate::model::limits::{Bounded, TIMELINE_LANES};
use crate::model::{Name, Place, RawId, SourceId, Use};
use crate::pairing::{Departure, Interval, Segment, SegmentEnd};

/// These hold for all files together, and keep a page under 20 MB.
const MOST_BLOCKS: usize = 300_000;
const MOST_STEALS: usize = 20_000;
const DEPTHS: u8 = 4;

#[derive(Debug, Default)]
pub struct Timeline {
    /// A name, and the state of a span.
    pub labels: Vec<(String, Option<String>)>,
    pub tracks: Vec<Track>,
    /// An even sample, when there are too many.
    pub steals: Vec<Arrow>,
    /// How many intervals were nested too deeply to be drawn.
    pub too_deep: u64,
}

/// Blocks at one depth, in time order.
#[derive(Debug)]
pub struct Track {
    pub worker: Option<u32>,
    /// The trace, the pid and the id of a thread that is no worker.
    pub thread: Option<(usize, u32, u32)>,
    pub depth: u8,
    pub blocks: Vec<Block>,
}

/// One interval, or `count` short ones with the label of the longest.
#[derive(Debug)]
pub struct Block {
    pub at_ns: u64,
    pub length_ns: u64,
    pub label: usize,
    pub count: u64,
    pub busy_ns: u64,
}

#[derive(Debug)]
pub struct Arrow {
    pub at_ns: u64,
    pub thief: u32,
    pub victim: u32,
}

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

/// A worker's idling is the background of its row.
fn is_drawn(interval: &Interval) -> bool {
    interval.is_match && interval.usage != Some(Use::Idle)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Note {
    /// How many are drawn, of an open interval and those around it.
    drawn: u8,
}

impl Note {
    #[inline]
    pub fn new(interval: &Interval, outer: Self) -> Self {
        let drawn = outer.drawn.saturating_add(is_drawn(interval).into());
        Self { drawn }
    }
}

#[derive(Clone, Debug)]
pub struct Tally {
    window_ns: RangeInclusive<u64>,
    files: usize,
    lanes: Bounded<(SourceId, Place, u8), Vec<Piece>>,
    pieces: usize,
    grain_ns: u64,
    too_deep: u64,
    /// One in every `steal_stride` is kept.
    steals: Vec<(SourceId, [RawId; 2], u64)>,
    steal_count: u64,
    steal_stride: u64,
}

impl Tally {
    pub fn new(window_ns: RangeInclusive<u64>, files: usize) -> Self {
        Self {
            window_ns,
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

    pub fn draw(&mut self, interval: &Interval, segment: &Segment, note: Note, end: SegmentEnd) {
        let time = segment.start_ns..end.time_ns;
        let is_outside = time.end < time.start.max(*self.window_ns.start())
            || time.start > *self.window_ns.end();
        if !is_drawn(interval) || !end.is_sound || is_outside {
            return;
        }
        let (place, depth) = (segment.place(), note.drawn - 1);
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

    pub fn steal(
        &mut self,
        Departure {
            transfer, time_ns, ..
        }: &Departure,
    ) {
        if self.steal_count.is_multiple_of(self.steal_stride) {
            self.steals.push((transfer.source, transfer.ends, *time_ns));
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

/// Each file is on its own clock until the end.
#[derive(Debug, Default)]
pub struct Totals {
    lanes: Vec<(usize, Row, u8, Vec<Piece>)>,
    steals: Vec<(usize, u64, Option<Key>, Option<Key>)>,
    too_deep: u64,
}

impl Totals {
    pub fn add(&mut self, resolver: &mut Resolver<'_>, tally: Tally) {
        let lanes: BTreeMap<_, _> = resolver.drain(tally.lanes).collect();
        for ((source, place, depth), pieces) in lanes {
            let tid = match place {
                Place::Thread(tid) => tid,
                _ => 0,
            };
            let thread = (resolver.file, resolver.owner(source).pid, tid);
            let row = resolver.worker_at(source, place).ok_or(thread);
            self.lanes.push((resolver.file, row, depth, pieces));
        }
        for (source, ends, time_ns) in tally.steals {
            if resolver.observes(source, subject::STEALS) {
                let [victim, thief] = ends.map(|id| resolver.peer(source, id));
                self.steals.push((resolver.file, time_ns, thief, victim));
            }
        }
        self.too_deep += tally.too_deep;
    }

    pub fn finish(
        self,
        Common {
            names,
            time,
            workers,
            ..
        }: &Common<'_>,
    ) -> Timeline {
        let mut timeline = Timeline {
            too_deep: self.too_deep,
            ..Timeline::default()
        };
        let mut labels = HashMap::default();
        for (file, row, depth, mut pieces) in self.lanes {
            pieces.sort_by_key(|piece| piece.time.start);
            let blocks = pieces.into_iter().map(|piece| Block {
                at_ns: time.common(file, piece.time.start),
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
            let (worker, thread) = (workers.of(row.ok()), row.err());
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
                    at_ns: time.common(file, time_ns),
                    thief: workers.of(thief)?,
                    victim: workers.of(victim)?,
                })
            });
        timeline.steals = arrows.collect();
        timeline.steals.sort_by_key(|arrow| arrow.at_ns);
        timeline
    }
}
