//! Acts on the [`budget`](super::budget) once a period: puts the figure in the trace, warns the
//! user, and has probes switched off. Those that may fire on every turn of a program's loop cannot
//! wait that long, so they are guarded in every round.

use std::collections::BTreeMap;

use trace_analysis::text::units::some_of;
use trace_format::Definition;
use trace_format::definition::PeakOverhead;
use tracer_plan::plan::{Need, Switch, Switches};

use super::budget::{self, Charge};
use super::message::Notice;
use super::processes::{ProbedSite, RecordedProcess};
use crate::engine::HitCosts;
use crate::lower::Output;

pub const PERIOD_NS: u64 = 1_000_000_000;

/// Above this share the user is warned, whatever the budget.
const WARNING_SHARE: f64 = 0.1;

/// How many probes a message names.
const NAMED: usize = 3;
/// The least part of the dearest probe's cost at which another is named.
const WORTH_NAMING: f64 = 0.02;

/// Each warning is followed by a silence, twice as long as the one before.
const FIRST_SILENCE_NS: u64 = 10_000_000_000;

pub struct Governor {
    pub(super) costs: HitCosts,
    /// When the period began.
    pub(super) since_ns: u64,
    pub(super) notices: Vec<Notice>,
    budget: Option<f64>,
    silent_until_ns: u64,
    silence_ns: u64,
}

impl Governor {
    /// The budget is a share of a thread's time.
    pub fn new(costs: HitCosts, budget: Option<f64>) -> Self {
        Self {
            costs,
            since_ns: 0,
            notices: Vec::new(),
            budget,
            silent_until_ns: 0,
            silence_ns: FIRST_SILENCE_NS,
        }
    }

    /// Judges the hits of `process` since the period began. If it `is_over`, nothing is switched off.
    pub(super) fn review(
        &mut self,
        process: &mut RecordedProcess,
        sites: &[ProbedSite],
        now_ns: u64,
        is_over: bool,
        output: &mut dyn Output,
    ) {
        // A part of a period counts as a whole one, so that a short burst is no alarm.
        let period_ns = now_ns.saturating_sub(self.since_ns).max(PERIOD_NS);
        let (pid, off) = (process.image.pid, &process.lowering.off);
        let mut threads = BTreeMap::<u32, Vec<Charge<'_>>>::new();
        for (tid, id, hits) in process.meter.take() {
            if let Some(site) =
                (sites[id as usize].site.as_deref()).filter(|site| !site.need.is_over(off))
            {
                let share = hits * self.costs.ns(site.cost) as f64 / period_ns as f64;
                threads.entry(tid).or_default().push(Charge { site, share });
            }
        }
        let by_total =
            |a: &&mut Vec<_>, b: &&mut Vec<_>| budget::total(a).total_cmp(&budget::total(b));
        let Some(busiest) = threads.values_mut().max_by(by_total) else {
            return;
        };
        // Lost hits that no thread accounts for may be those of several.
        let share = budget::total(busiest).min(1.0);
        let warns =
            share > self.budget.unwrap_or(1.0).min(WARNING_SHARE) && now_ns >= self.silent_until_ns;
        if warns {
            self.warn(now_ns, pid, busiest, share);
        }
        if warns || share > process.meter.peak_share {
            process.meter.peak_share = share.max(process.meter.peak_share);
            output.define(Definition::PeakOverhead(PeakOverhead {
                pid,
                time_ns: now_ns,
                share,
            }));
        }

        let Some(budget) = self.budget.filter(|_| !is_over) else {
            return;
        };
        let mut after = off.clone();
        (threads.values()).for_each(|thread| budget::shed(thread, budget, &mut after));
        let why = "to keep within --max-overhead";
        self.switch_off(process, &after, why, now_ns, output);
    }

    /// Switches off the guarded probes of `process`, if they have cost too much in this period.
    pub(super) fn guard(
        &mut self,
        process: &mut RecordedProcess,
        sites: &[ProbedSite],
        now_ns: u64,
        output: &mut dyn Output,
    ) {
        let costs_ns = process.meter.so_far().filter_map(|(tid, id, hits)| {
            let site = sites[id as usize].site.as_deref()?;
            Some((tid, site, hits * self.costs.ns(site.cost)))
        });
        let runaways = budget::runaways(costs_ns, now_ns.saturating_sub(self.since_ns));
        let why = "to keep from slowing the program";
        self.switch_off(process, &runaways, why, now_ns, output);
    }

    fn switch_off(
        &mut self,
        process: &mut RecordedProcess,
        unwanted: &Switches,
        why: &str,
        now_ns: u64,
        output: &mut dyn Output,
    ) {
        let switches = Vec::from_iter(unwanted.difference(&process.lowering.off).cloned());
        if switches.is_empty() {
            return;
        }
        process.lowering.switch_off(&switches, now_ns, output);
        let pid = process.image.pid;
        let names = some_of(switches.iter().map(Switch::to_string), NAMED);
        self.notices.push(Notice::SwitchedOff { pid, switches });
        self.notices.push(Notice::Warning(format!(
            "{why}, these are now off in process {pid}: {names}"
        )));
    }

    fn warn(&mut self, now_ns: u64, pid: u32, thread: &mut [Charge<'_>], share: f64) {
        self.silent_until_ns = now_ns + self.silence_ns;
        self.silence_ns *= 2;

        thread.sort_by(|a, b| b.share.total_cmp(&a.share));
        let scale = share / budget::total(thread);
        let dear =
            (thread.iter()).take_while(|charge| charge.share >= thread[0].share * WORTH_NAMING);
        let names = dear.map(|Charge { site, share }| {
            let location = site.binary.describe(site.address);
            format!(
                "{} at {location} ({:.1}%)",
                site.purpose,
                100.0 * share * scale
            )
        });
        let names = some_of(names, NAMED);
        let advice = match (&thread[0].site.need, self.budget) {
            (Need::Always, _) => "basic detail and probes named in full are never switched off",
            (_, None) => "--max-overhead PERCENT would switch off the optional ones",
            (_, Some(_)) => "the dearest optional ones go once that is over --max-overhead",
        };
        self.notices.push(Notice::Warning(format!(
            "probes took about {:.1}% of a thread's time in process {pid}: {names}\n  {advice}",
            100.0 * share
        )));
    }
}
