//! Gives each thread's spans and tasks to the call that it is in.

use nonmax::NonMaxU32;

use super::series::{Series, Share, Sums};
use crate::model::limits::{Bounded, HISTOGRAMS, TABLE_ROWS};
use crate::model::{Gaps, Name, Scope, SourceId, Thread, Use};
use crate::pairing::{Interval, IntervalKind, Reason, Segment, Times, Waits};

/// The series of the outermost region around an interval, and of the loop within that. It may be
/// either itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Note {
    region: Option<NonMaxU32>,
    in_loop: Option<NonMaxU32>,
    /// Whether it is, or is in, a region within that region.
    is_nested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub source: SourceId,
    pub pid: u32,
    pub name: Name,
    pub is_loop: bool,
}

#[derive(Clone, Debug)]
pub struct Tally {
    now_ns: u64,
    pub(super) series: Vec<(Key, Series)>,
    pub(super) by_key: Bounded<Key, NonMaxU32>,
    /// The series of the region that each thread last began.
    pub(super) last_regions: Bounded<Thread, NonMaxU32>,
    /// How many shares the series hold, and how many they had no room for.
    shares: usize,
    pub(super) refused: u64,
    gaps: Gaps,
    /// Whether the task that is starting comes from a queue.
    is_queued: bool,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            now_ns: 0,
            series: Vec::new(),
            by_key: Bounded::new(HISTOGRAMS),
            last_regions: Bounded::new(TABLE_ROWS),
            shares: 0,
            refused: 0,
            gaps: Gaps::default(),
            is_queued: false,
        }
    }
}

impl Tally {
    #[inline(always)]
    pub fn advance(&mut self, now_ns: u64) {
        self.now_ns = now_ns;
    }

    /// What one thread lost spoils the calls of its whole team.
    #[cold]
    pub fn interrupt(&mut self, scope: Scope, until_ns: u64) {
        let scope = match scope {
            Scope::Thread(thread) => Scope::Process(thread.pid),
            wider => wider,
        };
        self.gaps.add(scope, until_ns);
    }

    #[inline(always)]
    pub fn start(&mut self, waits: &Waits) {
        self.is_queued = waits.ready_ns.is_some();
    }

    #[inline(always)]
    pub fn enter(&mut self, interval: &Interval, segment: &Segment, note: &mut Note, outer: Note) {
        if matches!(interval.usage, Some(Use::Region | Use::Loop)) {
            *note = self.begin(interval, outer);
        } else if !self.series.is_empty() && segment.start_ns == interval.first.start_ns {
            *note = outer;
            // Tasks that are still queued when a region's code returns are run at its closing barrier.
            if outer.region.is_none() && self.is_queued && interval.id.kind == IntervalKind::Task {
                let last = self.last_regions.get(&segment.thread).copied();
                note.region = last.filter(|&last| self.key(last).source == interval.id.source);
            }
        }
    }

    #[inline(always)]
    pub fn end(&mut self, interval: &Interval, note: Note, times: Result<Times, Reason>) {
        if note.region.or(note.in_loop).is_some() {
            self.credit(interval, note, times);
        }
    }

    /// Ends the calls that are still open at the end of the file.
    pub(super) fn finish(&mut self) {
        for index in 0..self.series.len() {
            self.close(index, u64::MAX);
        }
    }

    #[inline(never)]
    fn begin(&mut self, interval: &Interval, outer: Note) -> Note {
        let is_loop = interval.usage == Some(Use::Loop);
        let is_nested = outer.is_nested || !is_loop && outer.region.or(outer.in_loop).is_some();
        if is_nested {
            return Note { is_nested, ..outer };
        }
        let Some(id) = self.series_of(interval) else {
            return outer;
        };
        let Segment {
            thread, start_ns, ..
        } = interval.first;
        let within = (outer.region.map(position)).map(|index| (index, self.series[index].1.number));
        if is_loop && self.series[position(id)].1.outer != within {
            let left_ns = self.series[position(id)].1.first_end_ns();
            self.close(position(id), left_ns);
        }
        if !is_loop && let Some(entry) = self.last_regions.entry(thread) {
            let last = std::mem::replace(entry.or_insert_with(|| id), id);
            self.close_if_left(position(last), thread.tid);
        }
        self.close_if_left(position(id), thread.tid);

        let series = &mut self.series[position(id)].1;
        (series.outer, series.has_outermost) = (within, true);
        series.has_selection |= interval.is_selected;
        if self.shares < TABLE_ROWS.most {
            let share = Share {
                begin_ns: start_ns,
                end_ns: None,
                work_ns: 0,
                lock_ns: 0,
                is_selected: interval.is_selected,
            };
            self.shares += usize::from(series.shares.insert(thread.tid, share).is_none());
        } else {
            self.refused += 1;
            self.interrupt(Scope::Process(thread.pid), start_ns);
        }
        Note {
            region: if is_loop { outer.region } else { Some(id) },
            in_loop: is_loop.then_some(id),
            is_nested,
        }
    }

    #[inline(never)]
    fn credit(&mut self, interval: &Interval, note: Note, times: Result<Times, Reason>) {
        let (Thread { pid, tid }, now_ns) = (interval.first.thread, self.now_ns);
        let is_task = interval.id.kind == IntervalKind::Task;
        let owners = match (interval.usage, note.is_nested) {
            _ if is_task => [note.region, note.in_loop],
            (Some(Use::Lock), _) => [note.region, note.in_loop],
            (Some(Use::Region | Use::Loop), true) => return self.add_nested(interval, times),
            (Some(Use::Region), false) => [note.region, None],
            (Some(Use::Loop), false) => [None, note.in_loop],
            _ => return,
        };
        // The probes of loops and locks may be switched off in the middle of a sound region.
        match (times, interval.usage, note.in_loop) {
            (Ok(_), ..) | (_, Some(Use::Lock), _) => {}
            (_, Some(Use::Loop), Some(id)) => self.series[position(id)].1.is_spoiled = true,
            _ => self.interrupt(Scope::Process(pid), now_ns),
        }
        let times = times.unwrap_or_default();
        for id in owners.into_iter().flatten() {
            let Some(share) = self.series[position(id)].1.shares.get_mut(&tid) else {
                continue;
            };
            let sum_ns = match interval.usage {
                Some(Use::Lock) => &mut share.lock_ns,
                _ => &mut share.work_ns,
            };
            *sum_ns = sum_ns.saturating_add(times.work_ns);
            if share.end_ns.is_some() || !is_task && interval.usage != Some(Use::Lock) {
                share.end_ns = Some(now_ns);
            }
        }
    }

    /// A thread that is in a region leads a team of its own. Unless others join it, that is all of it.
    fn add_nested(&mut self, interval: &Interval, times: Result<Times, Reason>) {
        let Some(id) = self.series_of(interval) else {
            return;
        };
        let series = &mut self.series[position(id)].1;
        series.has_nested = true;
        series.has_selection |= interval.is_selected;
        match times {
            _ if !interval.is_selected => {}
            Ok(Times { running_ns, .. }) => {
                series.sums += Sums::of_call(std::iter::once(Share {
                    begin_ns: 0,
                    end_ns: Some(running_ns),
                    work_ns: running_ns,
                    lock_ns: 0,
                    is_selected: true,
                }));
            }
            Err(_) => series.left_out += 1,
        }
    }

    /// Ends the latest call of a series, if the thread has had its share of that.
    fn close_if_left(&mut self, index: usize, tid: u32) {
        if let Some(share) = self.series[index].1.shares.get(&tid) {
            self.close(index, share.end_ns.unwrap_or(u64::MAX));
        }
    }

    fn close(&mut self, index: usize, left_ns: u64) {
        let (key, series) = &mut self.series[index];
        let is_sound = !self
            .gaps
            .overlap(Scope::Process(key.pid), series.begin_ns());
        self.shares -= series.shares.len();
        series.close(left_ns, is_sound);
        self.shares += series.shares.len();
    }

    fn key(&self, id: NonMaxU32) -> Key {
        self.series[position(id)].0
    }

    fn series_of(&mut self, interval: &Interval) -> Option<NonMaxU32> {
        let key = Key {
            source: interval.id.source,
            pid: interval.first.thread.pid,
            name: interval.name,
            is_loop: interval.usage == Some(Use::Loop),
        };
        let next = NonMaxU32::new(self.series.len() as u32)?;
        let id = *self.by_key.entry(key)?.or_insert_with(|| next);
        if id == next {
            self.series.push((key, Series::default()));
        }
        Some(id)
    }
}

fn position(id: NonMaxU32) -> usize {
    id.get() as usize
}
