//! Watches what the probes cost, and chooses which to give up.
//!
//! The measure is the share of its time that a process's most burdened thread spends in probes. An
//! average would hide one thread that feeds a hundred others.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracer_plan::plan::{Need, Switch, Switches};

pub const PERIOD_NS: u64 = 1_000_000_000;

/// Above this share the user is warned, whatever the budget.
pub const WARNING_SHARE: f64 = 0.1;

/// Where the basic probes alone are over budget, the optional ones may still take this part of it.
const LEAST_ALLOWANCE: f64 = 0.1;

/// Counts the hits of one period.
#[derive(Default)]
pub struct Meter {
    /// By thread and site.
    seen: HashMap<(u32, u32), u64>,
    /// The latest thread and site, and its hits that are not in `seen` yet.
    run: ((u32, u32), u64),
    lost: HashMap<u32, u64>,
}

impl Meter {
    #[inline]
    pub fn count(&mut self, tid: u32, site: u32, hits: u64) {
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

    pub fn count_lost(&mut self, site: u32, hits: u64) {
        *self.lost.entry(site).or_default() += hits;
    }

    /// Each thread and wanted site with its hits. Lost ones are shared out as the seen ones are,
    /// and go to thread 0 if there were none.
    pub fn take(&mut self, is_wanted: impl Fn(u32) -> bool) -> Vec<(u32, u32, f64)> {
        self.end_run(self.run.0);
        let seen: HashMap<_, _> = (self.seen.extract_if(|(_, site), _| is_wanted(*site))).collect();
        let mut lost: HashMap<_, _> = self.lost.extract_if(|site, _| is_wanted(*site)).collect();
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
    pub site: u32,
    pub need: &'a Need,
    pub share: f64,
}

pub fn total(thread: &[Charge<'_>]) -> f64 {
    thread.iter().map(|it| it.share).sum()
}

/// Adds to `off`, dearest first, what `thread` must give up to keep within `budget`.
pub fn shed(thread: &[Charge<'_>], budget: f64, off: &mut Switches) {
    let mut by_switch = BTreeMap::<&Switch, f64>::new();
    let mut basic = 0.0;
    for charge in thread {
        if *charge.need == Need::Always {
            basic += charge.share;
        }
        // An exit that several functions share is charged to them in equal parts.
        let live = || charge.need.switches().filter(|it| !off.contains(it));
        let part = charge.share / live().count() as f64;
        live().for_each(|it| *by_switch.entry(it).or_default() += part);
    }
    let allowance = f64::max(budget - basic, budget * LEAST_ALLOWANCE);
    let mut optional: f64 = by_switch.values().sum();
    let mut dearest_first = Vec::from_iter(by_switch);
    dearest_first.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    for (switch, share) in dearest_first {
        if optional <= allowance {
            break;
        }
        off.insert(switch.clone());
        optional -= share;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shed_of(charges: &[(&[&str], f64)], budget: f64) -> Vec<String> {
        let need = |names: &[&str]| match names {
            [] => Need::Always,
            _ => Need::Until(names.iter().copied().map(Switch::named).collect()),
        };
        let needs: Vec<_> = charges.iter().map(|(names, _)| need(names)).collect();
        let thread: Vec<_> = (needs.iter().zip(charges))
            .map(|(need, &(_, share))| Charge {
                site: 0,
                need,
                share,
            })
            .collect();
        let mut off = Switches::new();
        shed(&thread, budget, &mut off);
        off.iter().map(Switch::to_string).collect()
    }

    #[test]
    fn the_dearest_go_until_the_rest_fit() {
        let charges: &[(&[&str], f64)] =
            &[(&["a"], 0.02), (&["b"], 0.3), (&["c"], 0.04), (&[], 0.01)];
        assert_eq!(shed_of(charges, 0.5), [""; 0]);
        assert_eq!(shed_of(charges, 0.1), ["b"]);
        assert_eq!(shed_of(charges, 0.05), ["b", "c"]);
    }

    #[test]
    fn dear_basic_probes_do_not_cost_the_cheap_optional_ones() {
        let charges: &[(&[&str], f64)] = &[(&[], 0.6), (&["hot"], 0.2), (&["cold"], 0.001)];
        assert_eq!(shed_of(charges, 0.05), ["hot"]);
    }

    #[test]
    fn lost_hits_are_charged_too() {
        let mut meter = Meter::default();
        meter.count(7, 1, 30);
        meter.count(8, 1, 10);
        meter.count_lost(1, 40);
        meter.count_lost(2, 5);
        let mut hits = meter.take(|_| true);
        hits.sort_by_key(|it| it.0);
        assert_eq!(hits, [(0, 2, 5.0), (7, 1, 60.0), (8, 1, 20.0)]);
    }
}
