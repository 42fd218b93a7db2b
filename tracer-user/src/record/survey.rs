//! Plans for each process as its binaries appear, and keeps track of whether the user is getting
//! what they asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tracer_plan::Binary;
use tracer_plan::plan::{
    Action, Diagnostic, Diagnostics, Plan, Planner, ProbeId, Site, explain_miss,
};
use tracer_plan::profile::Profile;

use crate::target::{BinaryCache, Image, Process, print_warnings};

/// A program that imports none of these will never run code that it has not mapped yet.
const LOADS_CODE: [&str; 2] = ["dlopen", "dlmopen"];
const STARTS_PROGRAMS: [&str; 5] = ["exec", "fexecve", "posix_spawn", "system", "popen"];

/// Something that must end up with a probe, or the recording has failed.
#[derive(Clone, Copy)]
pub enum Demand {
    AnyRuntime,
    Profile(usize),
    Probe(ProbeId),
}

/// A demand that is not met so far.
pub struct Unmet {
    pub message: String,
    /// Whether it is reasonable to expect it of a library that is not loaded yet.
    pub may_come_later: bool,
}

pub struct Survey {
    pub planner: Arc<Planner>,
    demands: Vec<Demand>,
    cache: BinaryCache,
    /// Those of every process.
    binaries: Vec<Arc<Binary>>,
    found: BTreeSet<ProbeId>,
    placed: BTreeSet<ProbeId>,
    refusals: BTreeMap<ProbeId, String>,
}

/// One process, and what has been planned for it.
pub struct Subject {
    pub process: Process,
    pub images: Vec<Image>,
    pub findings: Diagnostics,
    planned: Vec<Arc<Binary>>,
}

impl Subject {
    pub fn new(process: Process) -> Self {
        Self {
            process,
            images: Vec::new(),
            findings: Diagnostics::default(),
            planned: Vec::new(),
        }
    }
}

impl Survey {
    pub fn new(planner: Planner, demands: Vec<Demand>) -> Self {
        Self {
            planner: Arc::new(planner),
            demands,
            cache: BinaryCache::default(),
            binaries: Vec::new(),
            found: BTreeSet::new(),
            placed: BTreeSet::new(),
            refusals: BTreeMap::new(),
        }
    }

    /// Plans for the binaries that `subject` has mapped since the last time.
    pub fn plan(&mut self, subject: &mut Subject) -> anyhow::Result<Plan> {
        subject.images = self.cache.images(&subject.process)?;
        let known = subject.planned.len();
        for image in &subject.images {
            for list in [&mut subject.planned, &mut self.binaries] {
                if !list.iter().any(|it| Arc::ptr_eq(it, &image.binary)) {
                    list.push(image.binary.clone());
                }
            }
        }
        let mut plan = self
            .planner
            .plan(&subject.planned, subject.planned.len() - known);
        for finding in plan.diagnostics.drain(..) {
            self.note(subject, finding);
        }
        self.print_warnings();
        Ok(plan)
    }

    /// Records what became of a planned site.
    pub fn settle(&mut self, subject: &mut Subject, site: &Site, refusal: Option<&str>) {
        print_warnings(&site.binary);
        for origin in site.reading.actions.iter().filter_map(Action::origin) {
            match refusal {
                Some(reason) => self.note(subject, Diagnostic::Refused(origin, reason.into())),
                None => drop(self.placed.insert(origin)),
            }
        }
    }

    pub fn is_satisfied(&self) -> bool {
        self.demands.iter().all(|it| self.is_met(*it))
    }

    pub fn unmet(&self) -> Option<Unmet> {
        let demand = *self.demands.iter().find(|it| !self.is_met(**it))?;
        let refusal = self
            .refusals
            .iter()
            .find(|(origin, _)| demand.covers(**origin));
        if let Some((_, reason)) = refusal {
            return Some(Unmet {
                message: reason.clone(),
                may_come_later: false,
            });
        }
        let searched = self
            .binaries
            .iter()
            .map(|it| it.file_name())
            .collect::<Vec<_>>()
            .join(", ");
        let (message, may_come_later) = match demand {
            Demand::AnyRuntime => {
                let known = Profile::built_in_names();
                let fix = "name functions with --span, or describe the runtime with --profile FILE; `tracer list` shows what there is";
                (
                    format!(
                        "no known runtime was found (known: {known})\n  searched: {searched}\n  {fix}"
                    ),
                    false,
                )
            }
            Demand::Profile(index) => {
                let name = &self.planner.profiles[index].name;
                (
                    format!(
                        "nothing that the profile `{name}` probes was found\n  searched: {searched}"
                    ),
                    true,
                )
            }
            Demand::Probe(origin) => {
                let miss = explain_miss(
                    &self.planner.profiles[origin.profile].probes[origin.probe],
                    &self.binaries,
                );
                (miss.message, !miss.is_typo)
            }
        };
        Some(Unmet {
            message,
            may_come_later: may_come_later && self.imports(&LOADS_CODE),
        })
    }

    /// Whether what has been seen could go on to load libraries or to start other programs.
    pub fn may_run_more(&self) -> bool {
        let is_static = self
            .binaries
            .iter()
            .all(|it| it.symbols().imports().is_empty());
        let names_spawn = |binary: &Arc<Binary>| {
            let symbols = binary.symbols();
            symbols.is_stripped()
                || symbols
                    .all()
                    .iter()
                    .any(|it| it.linker_name.contains("exec"))
        };
        self.imports(&LOADS_CODE)
            || self.imports(&STARTS_PROGRAMS)
            || is_static && self.binaries.iter().any(names_spawn)
    }

    fn imports(&self, prefixes: &[&str]) -> bool {
        let mut imports = self.binaries.iter().flat_map(|it| it.symbols().imports());
        let is_imported = imports.any(|name| prefixes.iter().any(|it| name.starts_with(it)));
        self.print_warnings();
        is_imported
    }

    fn print_warnings(&self) {
        for binary in &self.binaries {
            print_warnings(binary);
        }
    }

    fn is_met(&self, demand: Demand) -> bool {
        // A probe that only repeats another is found, but has no site of its own.
        let is_repeat = matches!(demand, Demand::Probe(it) if self.found.contains(&it) && !self.refusals.contains_key(&it));
        is_repeat || self.placed.iter().any(|it| demand.covers(*it))
    }

    fn note(&mut self, subject: &mut Subject, finding: Diagnostic) {
        if let Diagnostic::Refused(origin, reason) = &finding {
            self.refusals
                .entry(*origin)
                .or_insert_with(|| reason.to_string());
        }
        if let Diagnostic::Found(origin) = finding {
            self.found.insert(origin);
        }
        subject.findings.add(finding);
    }
}

impl Demand {
    fn covers(self, origin: ProbeId) -> bool {
        match self {
            Self::AnyRuntime => true,
            Self::Profile(index) => origin.profile == index,
            Self::Probe(probe) => origin == probe,
        }
    }
}
