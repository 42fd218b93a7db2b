//! Acts on the [`budget`](super::budget): warns the user, and has probes switched off.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

use trace_analysis::text::units::some_of;
use tracer_plan::plan::{Need, Switch, Switches};

use super::budget::{self, Charge, Meter, PERIOD_NS, WARNING_SHARE};
use super::recorder::Notice;
use super::sites::Sites;
use crate::kernel::HitCosts;

/// How many probes a message names.
const NAMED: usize = 3;
/// The least part of the dearest probe's cost at which another is named.
const WORTH_NAMING: f64 = 0.02;

/// Each warning is followed by a silence, twice as long as the one before.
const FIRST_SILENCE_NS: u64 = 10_000_000_000;

type Threads<'a> = BTreeMap<u32, Vec<Charge<'a>>>;

pub struct Governor {
    pub meter: Meter,
    pub costs: HitCosts,
    /// As a share of a thread's time.
    budget: Option<f64>,
    since_ns: u64,
    silent_until_ns: u64,
    silence_ns: u64,
    notices: Sender<Notice>,
}

impl Governor {
    pub fn new(costs: HitCosts, budget: Option<f64>, notices: Sender<Notice>) -> Self {
        Self {
            meter: Meter::default(),
            costs,
            budget,
            since_ns: 0,
            silent_until_ns: 0,
            silence_ns: FIRST_SILENCE_NS,
            notices,
        }
    }

    pub fn begin(&mut self, now_ns: u64) {
        self.since_ns = now_ns;
    }

    pub fn is_due(&self, now_ns: u64) -> bool {
        now_ns >= self.since_ns + PERIOD_NS
    }

    /// Ends the period, and returns what each process is to give up besides what is `off` already.
    pub fn review<'a>(
        &mut self,
        now_ns: u64,
        sites: &Sites,
        off: impl Fn(u32) -> Option<&'a Switches>,
    ) -> Vec<(u32, Vec<Switch>)> {
        let hits = self.meter.take(|_| true);
        let processes = self.charges(hits, now_ns, sites, &off);
        self.since_ns = now_ns;
        let mut verdicts = Vec::new();
        for (pid, mut threads) in processes {
            self.warn(now_ns, pid, &mut threads, sites);
            if let Some((budget, before)) = self.budget.zip(off(pid)) {
                let mut after = before.clone();
                (threads.values()).for_each(|it| budget::shed(it, budget, &mut after));
                let switches = Vec::from_iter(after.difference(before).cloned());
                verdicts.extend((!switches.is_empty()).then_some((pid, switches)));
            }
        }
        verdicts
    }

    /// Process `pid` has ended, perhaps before its first review.
    pub fn part_with(&mut self, pid: u32, now_ns: u64, sites: &Sites) {
        let hits = self.meter.take(|site| sites.pid(site) == pid);
        for (pid, mut threads) in self.charges(hits, now_ns, sites, &|_| None) {
            self.warn(now_ns, pid, &mut threads, sites);
        }
    }

    /// Has the session remove the probes that only `switches` needed.
    pub fn remove(&self, pid: u32, switches: Vec<Switch>) {
        let names = some_of(switches.iter().map(Switch::to_string), NAMED);
        self.tell(Notice::Warning(format!(
            "to keep within --max-overhead, these are now off in process {pid}: {names}"
        )));
        self.tell(Notice::SwitchedOff { pid, switches });
    }

    /// By process. A part of a period counts as a whole one, so that a short burst is no alarm.
    fn charges<'a, 's>(
        &self,
        hits: Vec<(u32, u32, f64)>,
        now_ns: u64,
        sites: &'s Sites,
        off: &impl Fn(u32) -> Option<&'a Switches>,
    ) -> BTreeMap<u32, Threads<'s>> {
        let period_ns = now_ns.saturating_sub(self.since_ns).max(PERIOD_NS);
        let mut processes = BTreeMap::<_, Threads<'_>>::new();
        for (tid, id, hits) in hits {
            if let Some(live) = sites.get(id)
                && !off(live.pid).is_some_and(|it| live.site.need.is_over(it))
            {
                let threads = processes.entry(live.pid).or_default();
                threads.entry(tid).or_default().push(Charge {
                    site: id,
                    need: &live.site.need,
                    share: hits * self.costs.ns(live.site.cost) as f64 / period_ns as f64,
                });
            }
        }
        processes
    }

    fn warn(&mut self, now_ns: u64, pid: u32, threads: &mut Threads<'_>, sites: &Sites) {
        let worst =
            (threads.values_mut()).max_by(|a, b| budget::total(a).total_cmp(&budget::total(b)));
        let Some(thread) = worst else { return };
        let share = budget::total(thread);
        let limit = self.budget.unwrap_or(1.0).min(WARNING_SHARE);
        if share <= limit || now_ns < self.silent_until_ns {
            return;
        }
        self.silent_until_ns = now_ns + self.silence_ns;
        self.silence_ns *= 2;

        thread.sort_by(|a, b| b.share.total_cmp(&a.share));
        // Lost hits that no thread accounts for may be those of several.
        let percent = |part: f64| 100.0 * part / share.max(1.0);
        let dear = (thread.iter()).take_while(|it| it.share >= thread[0].share * WORTH_NAMING);
        let names = dear.filter_map(|charge| {
            let site = &sites.get(charge.site)?.site;
            let (purpose, place) = (&site.purpose, site.binary.describe(site.address));
            Some(format!(
                "{purpose} at {place} ({:.1}%)",
                percent(charge.share)
            ))
        });
        let names = some_of(names, NAMED);
        let advice = match (thread[0].need, self.budget) {
            (Need::Always, _) => "basic detail and probes named in full are never switched off",
            (_, None) => "--max-overhead PERCENT would switch off the optional ones",
            (_, Some(_)) => "the dearest optional ones go once that is over --max-overhead",
        };
        self.tell(Notice::Warning(format!(
            "probes took about {:.1}% of a thread's time in process {pid}: {names}\n  {advice}",
            percent(share)
        )));
    }

    /// The session is gone only when the recording is.
    fn tell(&self, notice: Notice) {
        let _ = self.notices.send(notice);
    }
}
