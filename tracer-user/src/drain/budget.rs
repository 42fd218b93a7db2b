//! Counts what the probes cost, and chooses which to give up.
//!
//! A hit costs what it did in the self-test, whether it was seen, lost or dropped by a condition.
//! The measure is the share of its time that a process's most burdened thread spends in probes. An
//! average would hide one thread that feeds a hundred others.

use std::collections::BTreeMap;

use foldhash::HashMap;
use trace_format::definition::Overhead;
use tracer_plan::plan::{Delays, Need, Rank, Site, Switch, Switches};

/// Where the basic probes alone are over budget, the optional ones may still take this part of it.
const LEAST_ALLOWANCE: f64 = 0.1;

/// The share of the time that the probes of a guarded switch may take, beyond a burst.
const GUARDED_SHARE: f64 = 0.03;
const GUARDED_BURST_NS: f64 = 5e6;

/// Counts the hits of one process. The trace and the governor both read it, and so agree.
#[derive(Default)]
pub struct Meter {
    pub total: Overhead,
    /// The highest share of any period so far.
    pub peak_share: f64,
    /// This period's hits, by thread and site.
    seen: HashMap<(u32, u32), u64>,
    /// The latest thread and site, and its hits that are not in `seen` yet.
    run: ((u32, u32), u64),
    lost: HashMap<u32, u64>,
}

impl Meter {
    pub fn new(pid: u32) -> Self {
        let mut meter = Self::default();
        meter.total.pid = pid;
        meter
    }

    /// Lost hits have no thread.
    #[inline]
    pub fn count(&mut self, tid: Option<u32>, site: u32, hits: u64, cost_ns: u64) {
        self.total.hits += hits;
        self.total.estimated_ns += hits * cost_ns;
        let Some(tid) = tid else {
            return *self.lost.entry(site).or_default() += hits;
        };
        if self.run.0 != (tid, site) {
            self.end_run((tid, site));
        }
        self.run.1 += hits;
    }

    fn end_run(&mut self, next: (u32, u32)) {
        if let (key, hits @ 1..) = std::mem::replace(&mut self.run, (next, 0)) {
            *self.seen.entry(key).or_default() += hits;
        }
    }

    /// Each thread and site with its hits in this period so far. Lost ones are thread 0's.
    pub fn so_far(&mut self) -> impl Iterator<Item = (u32, u32, u64)> {
        self.end_run(self.run.0);
        let seen = (self.seen.iter()).map(|(&(tid, site), &hits)| (tid, site, hits));
        seen.chain(self.lost.iter().map(|(&site, &hits)| (0, site, hits)))
    }

    /// Ends the period, and returns each thread and site with its hits. Lost ones are shared out
    /// as the seen ones are, and go to thread 0 if there were none.
    pub fn take(&mut self) -> Vec<(u32, u32, f64)> {
        self.end_run(self.run.0);
        let (seen, mut lost) = (
            std::mem::take(&mut self.seen),
            std::mem::take(&mut self.lost),
        );
        let mut totals = HashMap::<u32, u64>::default();
        for (&(_, site), hits) in &seen {
            *totals.entry(site).or_default() += hits;
        }
        let with_lost = |(&(tid, site), &hits): (&(u32, u32), &u64)| {
            let lost = lost.get(&site).copied().unwrap_or(0);
            let scale = 1.0 + lost as f64 / totals[&site] as f64;
            (tid, site, hits as f64 * scale)
        };
        let mut all: Vec<_> = seen.iter().map(with_lost).collect();
        lost.retain(|site, _| !totals.contains_key(site));
        all.extend(lost.into_iter().map(|(site, hits)| (0, site, hits as f64)));
        all
    }
}

/// What one site took of one thread's time.
pub struct Charge<'a> {
    pub site: &'a Site,
    pub share: f64,
}

pub fn total(thread: &[Charge<'_>]) -> f64 {
    thread.iter().map(|charge| charge.share).sum()
}

/// Adds to `off` what `thread` must give up to keep within `budget`: the dearest first, but for
/// those that go last.
pub fn shed(thread: &[Charge<'_>], budget: f64, off: &mut Switches) {
    let mut by_switch = BTreeMap::<&Switch, f64>::new();
    let mut basic = 0.0;
    for charge in thread {
        if charge.site.need == Need::Always {
            basic += charge.share;
        }
        // An exit that several functions share is charged to them in equal parts.
        let live = || {
            charge
                .site
                .need
                .switches()
                .filter(|switch| !off.contains(switch))
        };
        let part = charge.share / live().count() as f64;
        live().for_each(|switch| *by_switch.entry(switch).or_default() += part);
    }
    let allowance = f64::max(budget - basic, budget * LEAST_ALLOWANCE);
    let mut optional: f64 = by_switch.values().sum();
    let mut dearest_first = Vec::from_iter(by_switch);
    dearest_first.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    dearest_first.sort_by_key(|(switch, _)| switch.rank == Rank::Last);
    for (switch, share) in dearest_first {
        if optional <= allowance {
            break;
        }
        off.insert(switch.clone());
        optional -= share;
    }
}

/// The guarded switches whose probes took too much of `elapsed_ns`, given what each of their sites
/// cost each thread.
pub fn runaways<'a>(
    costs_ns: impl Iterator<Item = (u32, &'a Site, u64)>,
    elapsed_ns: u64,
) -> Switches {
    let mut totals_ns = BTreeMap::<(&Switch, Option<u32>), u64>::new();
    for (tid, site, cost_ns) in costs_ns.filter(|(_, site, _)| site.need.is_guarded()) {
        for switch in site.need.switches() {
            let thread = (switch.rank == Rank::Guarded(Delays::ItsThread)).then_some(tid);
            *totals_ns.entry((switch, thread)).or_default() += cost_ns;
        }
    }
    let allowed_ns = GUARDED_BURST_NS + GUARDED_SHARE * elapsed_ns as f64;
    totals_ns.retain(|_, total_ns| *total_ns as f64 > allowed_ns);
    Switches::from_iter(totals_ns.into_keys().map(|(switch, _)| switch.clone()))
}
