//! Sums the charges of the files that recorded them, and says why the others did not.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::charge::{Charge, Charges, Status, Weight, Work};
use super::document::{Hot, HotFunction, HotKind, Within};
use super::summary::Summary;
use super::tally::{Depth, Tally};
use crate::analyses::provenance::{BlindSpot, Quality};
use crate::analyses::resolver::Resolver;
use crate::model::limits::TABLE_ROWS;
use crate::model::{Locations, Names};

const FOR_SAMPLES: &str = "`tracer` records them unless given --no-kernel or --sample-rate 0";
const FOR_SWITCHES: &str = "`tracer` records them unless given --no-kernel";

#[derive(Debug, Default)]
pub struct Totals {
    depth: Option<Depth>,
    charges: Charges,
    has_samples: bool,
    /// `None` until a file has switches.
    unknown_ns: Option<u128>,
    /// The position of a file, what it lacks, and why.
    lacks: Vec<(usize, &'static str, String)>,
}

impl Totals {
    pub fn add(&mut self, resolver: &mut Resolver<'_>, tally: Tally) {
        let view = resolver.recording.kernel_view();
        self.depth = Some(tally.depth);
        self.has_samples |= view.no_samples.is_none();
        if view.no_scheduling.is_none() {
            *self.unknown_ns.get_or_insert(0) += tally.unknown_ns;
        }
        tally.add_excess_to(&mut resolver.quality.over_limit);
        for (charge, weight) in resolver.drain(tally.charges.0) {
            let lack = match charge.status {
                Status::Running => &view.no_samples,
                _ => &view.no_scheduling,
            };
            if lack.is_none() {
                self.charges.add(charge, weight);
            }
        }
        for (subject, reason, advice) in [
            ("samples", view.no_samples, FOR_SAMPLES),
            ("switches", view.no_scheduling, FOR_SWITCHES),
        ] {
            let lack = |reason| (resolver.file, subject, format!("{reason}; {advice}"));
            self.lacks.extend(reason.map(lack));
        }
    }

    pub fn finish(
        mut self,
        names: &Names,
        locations: &Locations,
        quality: &mut Quality,
    ) -> (Option<Vec<HotFunction>>, Option<Hot>) {
        let charges = std::mem::take(&mut self.charges).0;
        let charges = Vec::from_iter(charges.finish(&mut quality.over_limit));
        let mut summary = Summary::new(names);
        let hottest = self.has_samples.then(|| summary.hottest(&charges));
        if self.depth != Some(Depth::Whole) {
            return (hottest, None);
        }
        self.explain_lacks(quality);
        let hot = (self.has_samples || self.unknown_ns.is_some()).then(|| {
            let mut by_work = HashMap::<_, Vec<_>>::default();
            for (charge, weight) in charges {
                by_work
                    .entry(charge.work)
                    .or_default()
                    .push((charge, weight));
            }
            let kind = |(work, charges): (_, Vec<_>)| {
                self.kind(work, &charges, &mut summary, names, locations)
            };
            self.whole(by_work.into_iter().map(kind).collect())
        });
        quality.over_limit.add((TABLE_ROWS, summary.refused));
        (hottest, hot)
    }

    fn explain_lacks(&self, quality: &mut Quality) {
        for (file, subject, reason) in &self.lacks {
            let trace = &quality.traces[*file];
            quality.not_observable.insert(BlindSpot {
                subject: (*subject).into(),
                reason: match quality.traces.len() {
                    1 => reason.clone(),
                    _ => format!("in {}, {reason}", trace.path),
                },
                host: trace.host.clone(),
                pid: None,
                runtime: None,
            });
        }
    }

    fn kind(
        &self,
        work: Work,
        charges: &[(Charge, Weight)],
        summary: &mut Summary<'_>,
        names: &Names,
        locations: &Locations,
    ) -> HotKind {
        let (within, name, state) = match work {
            Work::Kind(name, None) => (Within::Task, Some(name), None),
            Work::Kind(name, state) => (Within::Span, Some(name), state),
            Work::Nothing => (Within::Nothing, None, None),
            Work::Unknown => (Within::Unknown, None, None),
        };
        let location = name.and_then(|name| locations.get(&names[name]));
        let entry = location.map(|location| &*location.function);
        HotKind {
            within,
            name: name.map(|name| names[name].into()),
            location: location.cloned(),
            state: state.map(|state| names[state].into()),
            on_cpu: self.has_samples.then(|| summary.on_cpu(charges, entry)),
            off_cpu: self.unknown_ns.map(|_| summary.off_cpu(charges)),
            stacks: summary.stacks(charges),
        }
    }

    fn whole(&self, mut kinds: Vec<HotKind>) -> Hot {
        kinds.sort_by_cached_key(|kind| {
            let on_ns = kind.on_cpu.as_ref().map_or(0, |time| time.total_ns);
            let off_ns =
                (kind.off_cpu.as_ref()).map_or(0, |time| time.blocked_ns + time.runnable_ns);
            (
                Reverse(on_ns + off_ns),
                kind.within,
                kind.name.clone(),
                kind.state.clone(),
            )
        });
        let on_cpu = || kinds.iter().flat_map(|kind| &kind.on_cpu);
        Hot {
            samples: (self.has_samples).then(|| on_cpu().map(|time| time.samples).sum()),
            cpu_ns: (self.has_samples).then(|| on_cpu().map(|time| time.total_ns).sum()),
            unknown_ns: self.unknown_ns,
            kinds,
        }
    }
}
