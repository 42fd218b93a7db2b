//! Works out from each file's definitions what was run, what was lost and what was not seen.

use std::collections::{BTreeMap, BTreeSet};

use trace_format::Definition;
use trace_format::definition::{Probes, subject};

use super::report::{
    BlindSpot, Events, Exit, Process, Quality, Reason, SiteLoss, Trace, unknown_last,
};
use crate::model::limits::Excess;
use crate::model::{Owner, Recording};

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
            traces: Vec::new(),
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
    }

    /// Whether `owner` observed `subject` in this file. Either answer goes on record.
    pub(super) fn check(&mut self, file: &Recording, owner: &Owner, subject: &'static str) -> bool {
        let reason = match file.coverage(owner, subject) {
            Some(coverage) => coverage.not_observable.clone(),
            None => Some("the trace lists no probe for this".into()),
        };
        let Some(reason) = reason else {
            let observers = self.observers.entry(subject).or_default();
            observers.insert(owner.clone());
            return true;
        };
        self.not_observable.insert(BlindSpot {
            subject,
            reason,
            host: owner.host.clone(),
            pid: Some(owner.pid),
            runtime: Some(owner.runtime.clone()),
        });
        false
    }

    /// After the last file, gives a reason for each subject of which no runtime spoke.
    pub fn explain_unobserved(&mut self) {
        for subject in SUBJECTS {
            let is_explained = self.not_observable.iter().any(|it| it.subject == subject);
            if !is_explained && !self.observers.contains_key(subject) {
                self.not_observable.insert(BlindSpot {
                    subject,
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
        host: run.map(|run| run.host.clone()),
        kernel: run.map(|run| run.kernel.clone()),
        recorder: run.map(|run| run.recorder.clone()),
        start_ns: run.map(|run| run.start_ns),
        duration_ns: run.and_then(|run| end?.time_ns.checked_sub(run.start_ns)),
        end_reason: end.map(|end| end.reason.clone()),
        processes: processes(definitions),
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
