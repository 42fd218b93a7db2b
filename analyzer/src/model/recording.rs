//! All that one file holds beside its events.

use std::fmt::Display;
use std::path::Path;

use trace_format::definition::{Coverage, End, Key, Run};
use trace_format::{Definition, Event, Kind};

use super::limits::{self, Bounded, Excess};
use super::{Gap, Losses, Owner};

#[derive(Debug)]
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
    definitions: Bounded<Key, Definition>,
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
            definitions: Bounded::new(limits::DEFINITIONS),
            latest_ns: None,
        }
    }

    pub fn define(&mut self, definition: Definition) {
        match definition {
            Definition::Run(run) => self.run = Some(run),
            // These grow with the length of the run, and sums need no common clock.
            Definition::Clock(_) => {}
            _ => {
                if let Some(entry) = self.definitions.entry(definition.key()) {
                    entry.insert_entry(definition);
                }
            }
        }
    }

    #[inline]
    pub fn count(&mut self, event: &Event<'_>) {
        let from_ns = event.time_ns;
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

    /// The definitions that hold, in the order of their keys.
    pub fn definitions(&self) -> Vec<&Definition> {
        let mut all: Vec<_> = self.definitions.iter().collect();
        all.sort_unstable_by_key(|&(key, _)| key);
        all.into_iter().map(|(_, definition)| definition).collect()
    }

    pub fn owner(&self, pid: u32, runtime: &str) -> Owner {
        Owner {
            host: self.run.as_ref().map(|run| run.host.clone()),
            pid,
            runtime: runtime.into(),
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
        excess.add(self.definitions.excess());
        excess.add(self.losses.by_site.excess());
    }
}
