//! Follows what each worker is doing, and whether work was ready meanwhile.
//!
//! Each runtime has two stopwatches: one runs from its first task, the other only while a task is
//! ready. A worker is charged the difference of their readings whenever its use changes, so an
//! event costs the same however many workers there are. Both stop outside the time window and in
//! gaps.

mod crews;
mod lane;

use std::hint::cold_path;

use foldhash::HashMap;
use trace_format::Source;

pub use lane::Use;

use super::gauges::{Gauge, Gauges};
use super::intervals::{Interval, IntervalId};
use super::roster::RawId;
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{Scope, SourceId, Sources, Threads, grown_to};
use lane::{Lane, Reading};

/// Demand is told apart up to this many tasks: more than a runtime has workers in one process.
const MOST_DEMAND: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct LaneId(usize);

/// The file's time.
#[derive(Clone, Copy, Debug, Default)]
struct Clock {
    /// Held within the time window.
    now_ns: u64,
    /// How much of the time until now lay in no gap.
    observed_ns: u64,
}

/// One runtime in one process.
#[derive(Clone, Debug, Default)]
struct Pool {
    ready: usize,
    executing: usize,
    /// When its first task or region began or was ready.
    first_ns: Option<u64>,
    /// When the latest began, ended or was ready, and the stopwatches then.
    last: Clock,
    reading: Reading,
    /// For each number of tasks executing or ready, how long it held.
    demand_ns: Vec<u64>,
    /// A bit for each [`Use`] that was seen.
    uses: u16,
}

impl Pool {
    /// The stopwatches now.
    #[inline]
    fn read(&self, clock: Clock) -> Reading {
        let elapsed_ns = self
            .first_ns
            .map_or(0, |_| clock.observed_ns - self.last.observed_ns);
        self.reading.after(elapsed_ns, self.ready > 0)
    }

    /// Extends the time in which the runtime was at work. Its counts may change only after this.
    #[inline(always)]
    fn mark(&mut self, clock: Clock) -> Reading {
        let elapsed_ns = clock.observed_ns - self.last.observed_ns;
        let mut reading = self.reading;
        self.last = clock;
        if self.first_ns.is_none() {
            cold_path();
            self.first_ns = Some(clock.now_ns);
        } else if elapsed_ns > 0 {
            reading = reading.after(elapsed_ns, self.ready > 0);
            let demand = (self.executing + self.ready).min(MOST_DEMAND);
            *grown_to(&mut self.demand_ns, demand) += elapsed_ns;
        }
        self.reading = reading;
        reading
    }
}

#[derive(Clone, Debug)]
pub struct Activity {
    clock: Clock,
    until_ns: u64,
    has_gaps: bool,
    /// The end of the latest gap, or 0.
    blind_until_ns: u64,
    pools: Vec<Pool>,
    lanes: Vec<Lane>,
    by_thread: Bounded<(SourceId, u32), usize>,
    by_worker: HashMap<(SourceId, u32), usize>,
    gauges: Option<Gauges>,
}

impl Activity {
    pub fn new(scope: &Scope, over_time: bool) -> Self {
        Self {
            clock: Clock {
                now_ns: scope.from_ns,
                observed_ns: 0,
            },
            until_ns: scope.until_ns,
            has_gaps: false,
            blind_until_ns: 0,
            pools: Vec::new(),
            lanes: Vec::new(),
            by_thread: Bounded::new(TABLE_ROWS),
            by_worker: HashMap::default(),
            gauges: over_time.then(Gauges::default),
        }
    }

    /// Comes before all else that an event causes.
    #[inline]
    pub fn advance(&mut self, now_ns: u64) {
        let clock = &mut self.clock;
        let now_ns = now_ns.min(self.until_ns).max(clock.now_ns);
        let seen_from_ns = clock.now_ns.max(self.blind_until_ns);
        clock.observed_ns += now_ns.saturating_sub(seen_from_ns);
        clock.now_ns = now_ns;
    }

    /// A gap lies between now and `loss_ns`: ahead for lost events, and behind for damage.
    #[cold]
    pub fn interrupt(&mut self, now_ns: u64, loss_ns: Option<u64>) {
        let loss_ns = loss_ns.unwrap_or(now_ns);
        self.advance(now_ns.min(loss_ns));
        (self.has_gaps, self.blind_until_ns) = (true, now_ns.max(loss_ns));
        for lane in 0..self.lanes.len() {
            self.change(lane, false, Lane::doubt);
        }
    }

    #[inline(always)]
    fn pool(&mut self, source: SourceId) -> &mut Pool {
        grown_to(&mut self.pools, source.index())
    }

    #[inline]
    fn gauge(&mut self, gauge: Gauge, change: i64) {
        if let Some(gauges) = &mut self.gauges {
            gauges.change(self.clock.now_ns, gauge, change);
        }
    }

    pub fn submit(&mut self) {
        self.gauge(Gauge::Submitted, 1);
    }

    #[inline(always)]
    pub fn enqueue(&mut self, source: SourceId, was_submitted: bool) {
        if was_submitted {
            self.gauge(Gauge::Submitted, -1);
        }
        self.change_ready(source, 1);
    }

    #[inline(always)]
    pub fn dequeue(&mut self, source: SourceId, was_ready: bool) {
        match was_ready {
            true => self.change_ready(source, -1),
            false => self.gauge(Gauge::Submitted, -1),
        }
    }

    #[inline(always)]
    fn change_ready(&mut self, source: SourceId, change: isize) {
        let clock = self.clock;
        let pool = self.pool(source);
        pool.mark(clock);
        pool.ready = pool.ready.saturating_add_signed(change);
        self.gauge(Gauge::Ready, change as i64);
    }

    #[inline(always)]
    pub fn enter(&mut self, interval: &Interval, tid: u32, worker: RawId) -> Option<LaneId> {
        let (usage, source) = (interval.usage?, interval.id.source);
        self.pool(source).uses |= usage.bit();
        let lane = self.lane(source, tid, worker)?;
        let counted_as = match usage {
            // Its end may be lost in the same gap.
            _ if self.blind_until_ns > interval.start_ns => Use::Unknown,
            Use::Executing if !interval.is_chosen => Use::ExecutingOther,
            _ => usage,
        };
        self.change(lane, usage.is_work(), |lane| {
            lane.push(interval.id, counted_as);
        });
        Some(LaneId(lane))
    }

    #[inline(always)]
    pub fn leave(&mut self, LaneId(lane): LaneId, id: IntervalId) {
        if let Some((position, usage)) = self.lanes[lane].find(id) {
            self.change(lane, usage.is_work(), |lane| lane.remove(position));
        }
    }

    /// Charges a lane for its use so far, and lets `edit` change that use.
    #[inline(always)]
    fn change(&mut self, lane: usize, is_work: bool, edit: impl FnOnce(&mut Lane)) {
        let lane = &mut self.lanes[lane];
        let pool = &mut self.pools[lane.source.index()];
        let before = lane.usage();
        if is_work || before.is_task() {
            lane.settle(pool.mark(self.clock));
        } else {
            lane.charge(pool.read(self.clock), pool.reading);
        }
        edit(lane);
        let after = lane.usage();
        if after.is_task() && !is_work {
            pool.mark(self.clock);
        }
        pool.executing =
            pool.executing + usize::from(after.is_task()) - usize::from(before.is_task());
        if self.gauges.is_some() {
            self.gauge_uses(before, after);
        }
    }

    fn gauge_uses(&mut self, before: Use, after: Use) {
        for (usage, change) in [(before, -1), (after, 1)] {
            match usage {
                Use::Executing | Use::ExecutingOther => self.gauge(Gauge::Executing, change),
                Use::Region => self.gauge(Gauge::InRegion, change),
                _ => {}
            }
        }
    }

    /// The lane of a worker, or else of the worker that a thread last was.
    #[inline(always)]
    fn lane(&mut self, source: SourceId, tid: u32, worker: RawId) -> Option<usize> {
        match self.by_thread.get(&(source, tid)).copied() {
            _ if tid == 0 && worker.is_none() => None,
            Some(lane) if worker.is_none() || self.lanes[lane].worker == worker => Some(lane),
            _ => self.change_lane(source, tid, worker),
        }
    }

    fn change_lane(&mut self, source: SourceId, tid: u32, worker: RawId) -> Option<usize> {
        let current = self.by_thread.get(&(source, tid)).copied();
        let lane = match (current, worker) {
            (_, Some(id)) if self.by_worker.contains_key(&(source, id)) => {
                self.by_worker[&(source, id)]
            }
            // The spans that came before a thread's first task were this worker's too.
            (Some(lane), _) if self.lanes[lane].worker.is_none() => lane,
            _ if self.lanes.len() == TABLE_ROWS.most => return None,
            _ => {
                self.lanes.push(Lane::new(source, tid));
                self.lanes.len() - 1
            }
        };
        if let Some(id) = worker {
            self.lanes[lane].worker = worker;
            self.by_worker.insert((source, id), lane);
        }
        self.by_thread.entry((source, tid))?.set(lane);
        Some(lane)
    }

    /// The workers that tasks have named for their threads.
    pub fn threads(&self, sources: &Sources) -> Threads {
        let mut known: Vec<_> = self.by_thread.iter().collect();
        known.sort_unstable();
        let mut threads = Threads::default();
        for (&(source, tid), &lane) in known {
            if let Some(worker) = self.lanes[lane].worker {
                let (pid, runtime) = sources.get(source);
                threads.assign(Source { pid, tid, runtime }, worker);
            }
        }
        threads
    }
}
