//! The analyses, for a run that is still being recorded.

use std::path::Path;

use trace_format::definition::End;
use trace_format::{Definition, Event};

use super::Options;
use super::report::Report;
use super::step::Step;
use super::tally::Tally;
use super::totals::Totals;
use super::tracker::Tracker;
use crate::model::{Filter, Names, Recording, Scope};

/// Takes definitions and events as they arrive, and reports on them at any time.
#[derive(Debug)]
pub struct Live {
    recording: Recording,
    tally: Tally,
    /// Empty between events.
    steps: Vec<Step>,
    tracker: Tracker,
    names: Names,
}

impl Default for Live {
    fn default() -> Self {
        let names = Names::new(&Filter::default());
        Self {
            recording: Recording::new(Path::new("(live)")),
            tally: Tally::new(Scope::default()),
            steps: Vec::new(),
            tracker: Tracker::new(&Options::default(), Scope::default(), &names, 1),
            names,
        }
    }
}

impl Live {
    pub fn define(&mut self, definition: Definition) {
        self.recording.define(definition);
    }

    /// Events must come in time order.
    pub fn event(&mut self, event: &Event<'_>) {
        self.recording.count(event);
        let losses = &self.recording.losses;
        (self.tally).add(event, losses, &mut self.names, &mut self.steps);
        self.tracker.take_all(&mut self.steps);
    }

    /// Everything up to `now_ns`, but for the critical path. Counts and times only grow, so rates
    /// are the differences of two reports. The cost is that of copying the tasks under way.
    pub fn report(&self, now_ns: u64) -> Report {
        let mut recording = self.recording.clone();
        recording.end = Some(End {
            time_ns: now_ns,
            reason: "live".into(),
        });
        let mut totals = Totals::new(Options::default(), self.names.clone());
        totals.add(recording, self.tally.clone(), self.tracker.clone());
        totals.into_report()
    }
}
