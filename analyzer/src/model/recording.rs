//! All that one file holds beside its events.

use std::fmt::Display;
use std::path::Path;

use trace_format::definition::{Coverage, End, Key, Run};
use trace_format::{Definition, Event, Kind};

use super::limits::{self, Bounded, Excess};
use super::{FileClock, Filter, Gap, Losses, Owner, TimeUnit};

#[derive(Clone, Debug)]
pub struct Recording {
    pub path: String,
    pub run: Option<Run>,
    pub end: Option<End>,
    /// Events other than losses.
    pub recorded: u64,
    pub losses: Losses,
    /// The first [`limits::LISTED`] stretches.
    pub damage: Vec<String>,
    pub damage_count: u64,
    pub time_unit: TimeUnit,
    /// The limits that reading it exceeded.
    pub excess: Excess,
    definitions: Bounded<Key, Definition>,
    /// The least and the greatest lead of the real-time clock over the monotonic one.
    lead_ns: Option<(i128, i128)>,
    first_ns: Option<u64>,
    latest_ns: Option<u64>,
}

impl Recording {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.display().to_string(),
            run: None,
            end: None,
            recorded: 0,
            losses: Losses::default(),
            damage: Vec::new(),
            damage_count: 0,
            time_unit: TimeUnit::Ns,
            excess: Excess::default(),
            definitions: Bounded::new(limits::DEFINITIONS),
            lead_ns: None,
            first_ns: None,
            latest_ns: None,
        }
    }

    pub fn define(&mut self, mut definition: Definition) {
        cut_labels(&mut definition);
        match definition {
            Definition::Run(run) => self.run = Some(run),
            Definition::Clock(clock) => {
                let lead = i128::from(clock.realtime_ns) - i128::from(clock.monotonic_ns);
                let (least, greatest) = self.lead_ns.unwrap_or((lead, lead));
                self.lead_ns = Some((least.min(lead), greatest.max(lead)));
            }
            _ => {
                if let Some(entry) = self.definitions.entry(definition.key()) {
                    entry.set(definition);
                }
            }
        }
    }

    #[inline]
    pub fn count(&mut self, event: &Event<'_>) {
        let from_ns = event.time_ns;
        self.first_ns.get_or_insert(from_ns);
        self.latest_ns = self.latest_ns.max(Some(from_ns));
        match event.kind {
            Kind::Loss {
                until_ns,
                site,
                count,
                ..
            } => self.losses.add(Gap { from_ns, until_ns }, site, count),
            _ => self.recorded += 1,
        }
    }

    pub fn note_damage(&mut self, description: impl Display) {
        self.losses.add_damage(self.latest_ns);
        self.damage_count += 1;
        if self.damage.len() < limits::LISTED {
            self.damage.push(description.to_string());
        }
    }

    /// An event came too late to be sorted, and was moved to `now_ns`. That spoils what is open.
    pub fn note_late(&mut self, now_ns: u64) {
        self.excess.add((limits::REORDERING, 1));
        self.losses.add_damage(Some(now_ns));
    }

    /// The definitions that hold, in the order of their keys.
    pub fn definitions(&self) -> Vec<&Definition> {
        let mut all: Vec<_> = self.definitions.iter().collect();
        all.sort_unstable_by_key(|&(key, _)| key);
        all.into_iter().map(|(_, definition)| definition).collect()
    }

    /// Forgets the processes that the filter leaves out. Their workers and nodes stay, so that ids
    /// do not change with the filter.
    pub fn narrow(&mut self, filter: &Filter) {
        self.definitions.retain(|definition| match definition {
            Definition::Process(it) => filter.has_process(it.pid),
            Definition::Probes(it) => filter.has_process(it.pid),
            Definition::Coverage(it) => filter.has_process(it.pid),
            Definition::Overhead(it) => filter.has_process(it.pid),
            Definition::SwitchedOff(it) => filter.has_process(it.pid),
            _ => true,
        });
    }

    /// The last moment that was recorded.
    pub fn end_ns(&self) -> u64 {
        let end_ns = self.end.as_ref().map(|end| end.time_ns);
        end_ns.max(self.latest_ns).unwrap_or(0)
    }

    pub fn clock(&self) -> FileClock {
        let run = self.run.as_ref();
        let starts = run.map(|run| run.start_ns).into_iter().chain(self.first_ns);
        FileClock {
            boot: run.and_then(|run| match run.boot_id.is_empty() {
                true => self.host(),
                false => Some(run.boot_id.clone()),
            }),
            start_ns: starts.min().unwrap_or(0),
            lead_ns: self.lead_ns,
        }
    }

    /// `None` if the format does not say.
    pub fn host(&self) -> Option<String> {
        let host = self.run.as_ref().map(|run| run.host.clone());
        host.filter(|host| !host.is_empty())
    }

    pub fn owner(&self, pid: u32, runtime: &str) -> Owner {
        Owner {
            host: self.host(),
            pid,
            runtime: runtime.into(),
        }
    }

    /// `None` if `owner` observed `subject`.
    pub fn why_unobserved(&self, owner: &Owner, subject: &str) -> Option<String> {
        match self.coverage(owner, subject) {
            Some(coverage) => coverage.not_observable.clone(),
            None => Some("the trace lists no probe for this".into()),
        }
    }

    pub fn coverage(&self, owner: &Owner, subject: &str) -> Option<&Coverage> {
        let wanted = Definition::Coverage(Coverage {
            pid: owner.pid,
            runtime: owner.runtime.clone(),
            subject: subject.into(),
            not_observable: None,
        });
        match self.definitions.get(&wanted.key()) {
            Some(Definition::Coverage(coverage)) => Some(coverage),
            _ => None,
        }
    }

    pub fn add_excess_to(&self, excess: &mut Excess) {
        for (&name, &count) in &self.excess.0 {
            *excess.0.entry(name).or_default() += count;
        }
        excess.add(self.definitions.excess());
        excess.add(self.losses.by_site.excess());
    }
}

fn cut_labels(definition: &mut Definition) {
    let (name, kind) = match definition {
        Definition::Run(it) => (&mut it.host, None),
        Definition::Worker(it) => (&mut it.name, it.kind.as_mut()),
        Definition::Node(it) => (&mut it.name, it.kind.as_mut()),
        _ => return,
    };
    for label in kind.into_iter().chain([name]) {
        label.truncate(label.floor_char_boundary(limits::LABEL_BYTES));
        label.shrink_to_fit();
    }
}
