//! The part of a run that a command looks at.
//!
//! Each event is judged alone, by its own time, process and worker, and by the name of its task or
//! span. An interval or a transfer is then selected exactly when the event that begins it is.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::Serialize;
use trace_format::printable;
use wildmatch::WildMatch;

use super::interned::{Action, Edge, Interned};
use super::interval::{Cargo, IntervalId, IntervalKind};
use crate::model::{Bits, Directory, Name, Names, Place, RawId, SourceId, Use, grown_to};

/// An empty list selects everything.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Filter {
    /// Both are on the common time base.
    pub from_ns: Option<u64>,
    pub until_ns: Option<u64>,
    /// These are the runtimes' own numbers.
    pub workers: Vec<RangeInclusive<u32>>,
    pub pids: Vec<u32>,
    /// These are patterns with `*` and `?`, for names and labels. The `…` of a shortened one is a `*`.
    pub names: Vec<String>,
}

impl Filter {
    pub fn is_active(&self) -> bool {
        self.has_window() || self.picks_tasks() || !self.pids.is_empty()
    }

    pub fn has_window(&self) -> bool {
        self.from_ns.or(self.until_ns).is_some()
    }

    /// Whether it leaves out some of the tasks that ran side by side in a process.
    #[inline]
    pub fn picks_tasks(&self) -> bool {
        !(self.workers.is_empty() && self.names.is_empty())
    }

    #[inline]
    pub fn has_process(&self, pid: u32) -> bool {
        self.pids.is_empty() || self.pids.contains(&pid)
    }

    pub fn has_worker(&self, id: RawId) -> bool {
        let is_listed = |id| self.workers.iter().any(|range| range.contains(&id));
        self.workers.is_empty() || id.is_some_and(is_listed)
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        let matches = |pattern: &str| name_matches(pattern, name);
        let patterns = self.names.iter().map(String::as_str);
        let stateless = patterns.clone().filter_map(without_state);
        self.names.is_empty() || patterns.chain(stateless).any(matches)
    }
}

/// A name such as `operator*` also matches itself.
pub fn name_matches(pattern: &str, name: &str) -> bool {
    let pattern = WildMatch::new(&pattern.replace('…', "*"));
    pattern.matches(name) || pattern.matches(&printable(name))
}

/// Text shows a span's state after its label, as in `solve [region]`.
fn without_state(pattern: &str) -> Option<&str> {
    let (label, state) = pattern.strip_suffix(']')?.rsplit_once(" [")?;
    (Use::of_state(state).is_some() || state == "user").then_some(label)
}

/// Remembers which names pass the filter, since a pattern is slow to match.
#[derive(Clone, Debug, Default)]
pub(super) struct NameVerdicts {
    known: Vec<Option<bool>>,
    /// The names that pass only by their labels.
    labelled: BTreeSet<String>,
}

impl NameVerdicts {
    pub fn passing(labelled: BTreeSet<String>) -> Self {
        let known = Vec::new();
        Self { known, labelled }
    }

    pub fn of(&mut self, name: Name, names: &Names, filter: &Filter) -> bool {
        let passes = || self.labelled.contains(&names[name]) || filter.has_name(&names[name]);
        *grown_to(&mut self.known, name.index()).get_or_insert_with(passes)
    }
}

/// A filter in the terms of one file, which a [`Survey`](super::Survey) makes. The default selects
/// everything.
#[derive(Clone, Debug)]
pub struct Selection {
    pub filter: Filter,
    /// This is on the file's own clock.
    pub window_ns: RangeInclusive<u64>,
    pub directory: Directory,
    /// The tasks and spans whose name the filter judges otherwise than it does `(unnamed)`.
    pub(super) exceptions: Bits<(SourceId, IntervalKind)>,
    pub(super) verdicts: NameVerdicts,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            window_ns: 0..=u64::MAX,
            directory: Directory::default(),
            exceptions: Bits::default(),
            verdicts: NameVerdicts::default(),
        }
    }
}

impl Selection {
    /// Judges an event of `source`, whose process passes the filter.
    #[inline(never)]
    pub(super) fn judge(&mut self, event: &mut Interned, source: SourceId, names: &Names) {
        let (action, tid) = (&event.action, event.thread.tid);
        event.is_match = (self.filter.workers.is_empty() || self.has_worker(action, source, tid))
            && (self.filter.names.is_empty() || self.has_name(action, names));
        event.is_selected = event.is_match && self.window_ns.contains(&event.time_ns);
    }

    fn has_worker(&self, action: &Action, source: SourceId, tid: u32) -> bool {
        let named = match *action {
            Action::Depart(transfer) if transfer.cargo != Cargo::Copy => {
                return transfer.ends.iter().any(|&end| self.filter.has_worker(end));
            }
            // The graph has no worker, and its edges hold wherever their tasks ran.
            Action::Edge(_, Edge::Tags { .. }) => return true,
            Action::Start { worker, .. } | Action::Resume { worker, .. } => worker,
            _ => None,
        };
        let worker = self.directory.worker(source, Place::new(named, tid));
        self.filter.has_worker(worker.map(|(_, id)| id))
    }

    fn has_name(&mut self, action: &Action, names: &Names) -> bool {
        let mut passes = |name| self.verdicts.of(name, names, &self.filter);
        let id = match *action {
            Action::Start {
                name: Some(name), ..
            }
            | Action::Begin { name, .. }
            | Action::Instant(_, name)
            | Action::Counter(_, name, _) => return passes(name),
            Action::Submit { task: id, .. }
            | Action::Ready { task: id, .. }
            | Action::Start { task: id, .. }
            | Action::Resume { task: id, .. }
            | Action::Suspend(id)
            | Action::Done(id)
            | Action::End(id)
            | Action::Unwind(id)
            | Action::Abandon(id) => Some(id),
            Action::Edge(source, Edge::Tasks { after: task, .. } | Edge::Tag { task, .. }) => {
                Some(IntervalId::task(source, task))
            }
            Action::Depart(moved) if matches!(moved.cargo, Cargo::Steal | Cargo::Migration) => {
                moved.id.map(|task| IntervalId::task(moved.source, task))
            }
            // Copies, messages, tags and the kernel's events have no name.
            _ => return true,
        };
        let is_exception =
            |id: IntervalId| self.exceptions.contains((id.source, id.kind), id.number);
        passes(Name::UNNAMED) != id.is_some_and(is_exception)
    }
}
