//! Works out from each file's definitions what was run, what was lost and what was not seen.

use std::collections::{BTreeMap, BTreeSet};

use trace_format::Definition;
use trace_format::definition::{Probes, SwitchedOff, subject};

use super::report::{
    BlindSpot, Events, Exit, Process, Quality, Reason, SiteLoss, Trace, unknown_last,
};
use crate::model::limits::Excess;
use crate::model::{Filter, Owner, Recording, TimeBase, TimeUnit};

/// The subjects that some analysis depends on.
const SUBJECTS: [&str; 6] = [
    subject::TASKS,
    subject::EXECUTION,
    subject::QUEUE_WAIT,
    subject::STEALS,
    subject::COPIES,
    subject::MESSAGES,
];

impl Default for Quality {
    fn default() -> Self {
        Self {
            complete: true,
            events: Events::default(),
            not_observable: BTreeSet::new(),
            set_aside: Reason::none_counted(),
            over_limit: Excess::default(),
            filter: None,
            time_base: TimeBase::default(),
            traces: Vec::new(),
            clocks: Vec::new(),
            observers: BTreeMap::new(),
        }
    }
}

impl Quality {
    pub fn add(&mut self, recording: &Recording) {
        let definitions = recording.definitions();
        let trace = trace(recording, &definitions);
        self.complete &= trace.damage_count == 0;
        self.events.recorded += recording.recorded;
        for site in &trace.lost_by_site {
            self.events.lost += site.lost;
        }
        self.traces.push(trace);
        self.clocks.push(recording.clock());
        recording.add_excess_to(&mut self.over_limit);

        let runtimes = definitions.iter().filter_map(|it| match it {
            Definition::Coverage(it) => Some(recording.owner(it.pid, &it.runtime)),
            _ => None,
        });
        for owner in runtimes.collect::<BTreeSet<_>>() {
            for subject in SUBJECTS {
                self.check(recording, &owner, subject);
            }
        }
        // Other subjects are only listed. The critical path speaks for the dependencies.
        for definition in definitions {
            if let Definition::Coverage(it) = definition
                && let Some(reason) = &it.not_observable
                && it.subject != subject::DEPENDENCIES
            {
                let owner = recording.owner(it.pid, &it.runtime);
                self.add_blind_spot(&owner, &it.subject, reason.clone());
            }
        }
    }

    /// Whether `owner` observed `subject` in this file. Either answer goes on record.
    pub(super) fn check(&mut self, file: &Recording, owner: &Owner, subject: &'static str) -> bool {
        let Some(reason) = file.why_unobserved(owner, subject) else {
            let observers = self.observers.entry(subject).or_default();
            observers.insert(owner.clone());
            return true;
        };
        self.add_blind_spot(owner, subject, reason);
        false
    }

    fn add_blind_spot(&mut self, owner: &Owner, subject: &str, reason: String) {
        self.not_observable.insert(BlindSpot {
            subject: subject.into(),
            reason,
            host: owner.host.clone(),
            pid: Some(owner.pid),
            runtime: Some(owner.runtime.clone()),
        });
    }

    /// That of all files, or `None` if they differ.
    pub fn time_unit(&self) -> Option<TimeUnit> {
        let mut units = self.traces.iter().map(|it| it.time_unit);
        let first = units.next().unwrap_or_default();
        units.all(|it| it == first).then_some(first)
    }

    /// After the last file.
    pub fn finish(&mut self, filter: &Filter) {
        self.filter = filter.is_active().then(|| filter.clone());
        self.time_base = TimeBase::of(&self.clocks);
        self.explain_unobserved();
    }

    /// Gives a reason for each subject of which no runtime spoke.
    fn explain_unobserved(&mut self) {
        for subject in SUBJECTS {
            let is_explained = self.not_observable.iter().any(|it| it.subject == subject);
            if !is_explained && !self.observers.contains_key(subject) {
                self.not_observable.insert(BlindSpot {
                    subject: subject.into(),
                    reason: "the trace names no task runtime".into(),
                    host: None,
                    pid: None,
                    runtime: None,
                });
            }
        }
    }
}

fn trace(recording: &Recording, definitions: &[&Definition]) -> Trace {
    let (run, end) = (recording.run.as_ref(), recording.end.as_ref());
    let probes: Vec<_> = (definitions.iter())
        .filter_map(|definition| match definition {
            Definition::Probes(probes) => Some(probes.clone()),
            _ => None,
        })
        .collect();
    Trace {
        path: recording.path.clone(),
        host: recording.host(),
        time_unit: recording.time_unit,
        cpus: run.map(|run| run.cpus).filter(|&cpus| cpus > 0),
        kernel: run
            .map(|run| run.kernel.clone())
            .filter(|it| !it.is_empty()),
        recorder: run.map(|run| run.recorder.clone()),
        start_ns: run.map(|run| run.start_ns),
        duration_ns: run.and_then(|run| end?.time_ns.checked_sub(run.start_ns)),
        end_reason: end.map(|end| end.reason.clone()),
        window: definitions.iter().find_map(|definition| match definition {
            Definition::Window(window) => Some(window.clone()),
            _ => None,
        }),
        processes: processes(definitions),
        switched_off: switched_off(definitions),
        lost_by_site: lost_by_site(recording, &probes),
        probes,
        gap_count: recording.losses.gap_count,
        gaps: recording.losses.gaps.clone(),
        damage_count: recording.damage_count,
        damage: recording.damage.clone(),
    }
}

fn processes(definitions: &[&Definition]) -> Vec<Process> {
    let exits: BTreeMap<_, _> = (definitions.iter())
        .filter_map(|definition| match definition {
            Definition::Exit(exit) => Some((exit.pid, exit)),
            _ => None,
        })
        .collect();
    (definitions.iter())
        .filter_map(|definition| match definition {
            Definition::Process(process) => Some(Process {
                pid: process.pid,
                command: process.command.clone(),
                launched: process.launched,
                exit: exits.get(&process.pid).map(|exit| Exit {
                    time_ns: exit.time_ns,
                    status: exit.status,
                    signal: exit.signal,
                }),
            }),
            _ => None,
        })
        .collect()
}

fn switched_off(definitions: &[&Definition]) -> Vec<SwitchedOff> {
    let mut all: Vec<_> = (definitions.iter())
        .filter_map(|definition| match definition {
            Definition::SwitchedOff(it) => Some(it.clone()),
            _ => None,
        })
        .collect();
    all.sort_by_key(|it| it.time_ns);
    all
}

fn lost_by_site(recording: &Recording, probes: &[Probes]) -> Vec<SiteLoss> {
    let sites = probes.iter().flat_map(|probes| &probes.sites);
    let purposes: BTreeMap<_, _> = sites.map(|site| (site.id, &site.purpose)).collect();
    let mut losses: Vec<_> = (recording.losses.by_site.iter())
        .map(|(&site, &lost)| SiteLoss {
            site,
            purpose: site.and_then(|site| purposes.get(&site).copied().cloned()),
            lost,
        })
        .collect();
    losses.sort_by_key(|loss| unknown_last(loss.site));
    losses
}
