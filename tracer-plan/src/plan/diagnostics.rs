//! What became of each probe in one process, and so what the trace can and cannot tell.

use std::collections::{BTreeMap, BTreeSet};

use trace_format::definition::{Coverage, subject};

use crate::profile::{EventKind, Field, Profile};

/// How many functions a caveat names.
const NAMED_FUNCTIONS: usize = 5;

/// The events that each subject needs.
const SUBJECTS: [(&str, &[EventKind]); 7] = [
    (subject::TASKS, &[EventKind::TaskStart]),
    (
        subject::EXECUTION,
        &[EventKind::TaskStart, EventKind::TaskEnd],
    ),
    (
        subject::QUEUE_WAIT,
        &[EventKind::TaskReady, EventKind::TaskStart],
    ),
    (subject::STEALS, &[EventKind::Steal]),
    (subject::COPIES, &[EventKind::Copy]),
    (subject::MESSAGES, &[EventKind::Message]),
    (subject::DEPENDENCIES, &[EventKind::Dependency]),
];

/// A probe: its indices in the planner's profiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProbeId {
    pub profile: usize,
    pub probe: usize,
}

#[derive(Clone, Debug)]
pub enum Diagnostic {
    /// A binary has this profile's `detect` symbols.
    Detected(usize),
    /// One place was found for the probe, though a later diagnostic may refuse it.
    Found(ProbeId),
    /// The probe is for another build of the runtime, so its absence hides nothing.
    ForOtherBuilds(ProbeId),
    /// One of the probe's places cannot be probed.
    Refused(ProbeId, crate::Refusal),
    UnknownField(ProbeId, Field, String),
    /// This function's spans may end before what it tail-calls has run.
    UnfollowedTailCall(ProbeId, String),
}

#[derive(Default)]
pub struct Diagnostics {
    profiles: BTreeSet<usize>,
    found: BTreeSet<ProbeId>,
    for_other_builds: BTreeSet<ProbeId>,
    refusals: BTreeMap<ProbeId, BTreeSet<String>>,
    unknown_fields: BTreeMap<(ProbeId, String), String>,
    unfollowed: BTreeSet<String>,
}

impl Diagnostics {
    pub fn add(&mut self, diagnostic: Diagnostic) {
        match diagnostic {
            Diagnostic::Detected(profile) => {
                self.profiles.insert(profile);
            }
            Diagnostic::Found(origin) => {
                self.profiles.insert(origin.profile);
                self.found.insert(origin);
            }
            Diagnostic::ForOtherBuilds(origin) => {
                self.for_other_builds.insert(origin);
            }
            Diagnostic::Refused(origin, reason) => {
                self.refusals
                    .entry(origin)
                    .or_default()
                    .insert(reason.to_string());
            }
            Diagnostic::UnknownField(origin, field, reason) => drop(
                self.unknown_fields
                    .insert((origin, field.to_string()), reason),
            ),
            Diagnostic::UnfollowedTailCall(_, function) => {
                self.unfollowed.insert(function);
            }
        }
    }

    /// The indices of the profiles that apply.
    pub fn profiles(&self) -> impl Iterator<Item = usize> {
        self.profiles.iter().copied()
    }

    fn refusals(&self, origin: ProbeId) -> impl Iterator<Item = &String> {
        self.refusals.get(&origin).into_iter().flatten()
    }

    /// What was observed and what was not, by the index of the profile.
    pub fn coverage(&self, pid: u32, profiles: &[Profile]) -> Vec<(usize, Coverage)> {
        let mut all = Vec::new();
        for index in self.profiles() {
            let profile = &profiles[index];
            let mut verdicts = BTreeMap::new();
            for (subject, events) in SUBJECTS {
                if events
                    .iter()
                    .all(|event| profile.probes.iter().any(|it| it.event == *event))
                {
                    let gap = events
                        .iter()
                        .find_map(|event| self.gap(index, profile, *event));
                    verdicts.insert(subject.to_owned(), gap);
                }
            }
            if profile.has_shared_queue {
                let gap = [EventKind::TaskSubmit, EventKind::TaskStart]
                    .into_iter()
                    .find_map(|it| self.gap(index, profile, it));
                verdicts.extend([
                    (subject::STEALS.to_owned(), None),
                    (subject::MIGRATIONS.to_owned(), gap),
                ]);
            }
            verdicts.extend(
                self.other_gaps(index, profile)
                    .map(|(subject, reason)| (subject, Some(reason))),
            );
            all.extend(verdicts.into_iter().map(|(subject, not_observable)| {
                (
                    index,
                    Coverage {
                        pid,
                        runtime: profile.name.clone(),
                        subject,
                        not_observable,
                    },
                )
            }));
        }
        if let Some((index, first)) = self.profiles().next().zip(self.tail_call_caveat()) {
            let runtime = profiles[index].name.clone();
            let subject = "time in some tail calls".to_owned();
            all.push((
                index,
                Coverage {
                    pid,
                    runtime,
                    subject,
                    not_observable: Some(first),
                },
            ));
        }
        all
    }

    /// What the user should hear now: each failure, but not what an optional probe would have given.
    pub fn warnings(&self, profiles: &[Profile]) -> Vec<String> {
        let mut all = Vec::new();
        for index in self.profiles() {
            let profile = &profiles[index];
            for origin in (0..profile.probes.len()).map(|probe| ProbeId {
                profile: index,
                probe,
            }) {
                all.extend(
                    self.failure(profile, origin)
                        .map(|reason| match &*profile.name {
                            "" => reason,
                            runtime => format!(
                                "{runtime}'s {} is not observable: {reason}",
                                profile.probes[origin.probe].describe()
                            ),
                        }),
                );
            }
        }
        all.extend(
            self.unknown_fields
                .iter()
                .map(|((_, field), reason)| format!("`{field}` is not observable: {reason}")),
        );
        all.extend(self.tail_call_caveat());
        all
    }

    /// Why some events of this kind may go unseen.
    fn gap(&self, index: usize, profile: &Profile, event: EventKind) -> Option<String> {
        let probes = || {
            (0..profile.probes.len())
                .filter(|it| profile.probes[*it].event.evidence_of() == event)
                .map(|probe| ProbeId {
                    profile: index,
                    probe,
                })
        };
        let none_found = || {
            let is_found = probes().any(|it| self.found.contains(&it));
            probes()
                .next()
                .filter(|_| !is_found)
                .map(|it| missing(profile, it))
        };
        probes()
            .find_map(|it| self.failure(profile, it))
            .or_else(none_found)
    }

    fn failure(&self, profile: &Profile, origin: ProbeId) -> Option<String> {
        let refusals: Vec<_> = self.refusals(origin).collect();
        match refusals[..] {
            [] if self.found.contains(&origin) || profile.probes[origin.probe].is_optional => None,
            [] if self.for_other_builds.contains(&origin) => None,
            // A function named on the command line may well be in another process.
            [] if profile.name.is_empty() => None,
            [] => Some(missing(profile, origin)),
            [only] => Some(only.clone()),
            [first, ..] => Some(format!("{first} (and {} more)", refusals.len() - 1)),
        }
    }

    /// Failed probes that no subject accounts for, and fields that cannot be read.
    fn other_gaps<'a>(
        &'a self,
        index: usize,
        profile: &'a Profile,
    ) -> impl Iterator<Item = (String, String)> {
        let subject_of =
            move |origin: ProbeId| match (&*profile.name, &profile.probes[origin.probe]) {
                ("", probe) => probe.point.to_string(),
                (_, probe) => probe.describe(),
            };
        let probes = (0..profile.probes.len()).map(move |probe| ProbeId {
            profile: index,
            probe,
        });
        let has_subject = |origin: &ProbeId| {
            SUBJECTS.iter().any(|(_, events)| {
                events.contains(&profile.probes[origin.probe].event.evidence_of())
            })
        };
        let failed = probes
            .filter(move |it| !has_subject(it))
            .filter_map(move |it| Some((subject_of(it), self.failure(profile, it)?)));
        let fields = self
            .unknown_fields
            .iter()
            .filter(move |((origin, _), _)| origin.profile == index);
        failed.chain(fields.map(move |((origin, field), reason)| {
            (format!("{} {field}", subject_of(*origin)), reason.clone())
        }))
    }

    fn tail_call_caveat(&self) -> Option<String> {
        let named: Vec<_> = self
            .unfollowed
            .iter()
            .take(NAMED_FUNCTIONS)
            .map(|it| format!("`{it}`"))
            .collect();
        let others = match self.unfollowed.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        (!named.is_empty()).then(|| format!("{}{others} may jump to code that is chosen at run time, and a span then ends at that jump", named.join(", ")))
    }
}

fn missing(profile: &Profile, origin: ProbeId) -> String {
    format!("the program has no {}", profile.probes[origin.probe].point)
}
