//! A first reading of a file, for what must be known before its events can be selected or drawn.

use std::collections::BTreeSet;

use trace_format::definition::Code;
use trace_format::{Definition, Event, Kind};

use super::filter::{Filter, NameVerdicts, Selection};
use super::interval::{Cargo, IntervalId};
use crate::model::locations::{aliases, codes};
use crate::model::{Name, Names, Recording, TimeBase};

pub struct Survey {
    selection: Selection,
    names: Names,
    verdicts: NameVerdicts,
    /// Whether the file has a worker that the filter selects.
    pub has_worker: bool,
    /// The kinds of transfer whose arrivals it records.
    pub timed: Vec<Cargo>,
    /// Whether some segment or transfer may turn out to be unsound.
    pub has_doubts: bool,
}

impl Survey {
    pub fn new(filter: &Filter) -> Self {
        Self {
            selection: Selection {
                filter: filter.clone(),
                ..Selection::default()
            },
            names: Names::default(),
            verdicts: NameVerdicts::default(),
            has_worker: filter.workers.is_empty(),
            timed: Vec::new(),
            has_doubts: false,
        }
    }

    /// Locations may come last in a file. So if the filter selects some kind only by its label,
    /// the file must be read again, into the survey that this returns.
    pub fn with_labels(&self, recording: &Recording) -> Option<Self> {
        let filter = &self.selection.filter;
        let passes_by_label = |code: &&Code| {
            // A text that is some kind's name means that kind.
            let passes = |alias: &String| !self.names.contains(alias) && filter.has_name(alias);
            !filter.has_name(&code.name) && aliases(&code.name, &code.location).iter().any(passes)
        };
        let labelled = codes(recording).filter(passes_by_label);
        let labelled = BTreeSet::from_iter(labelled.map(|code| code.name.clone()));
        (!labelled.is_empty()).then(|| {
            let mut survey = Self::new(filter);
            survey.verdicts = NameVerdicts::passing(labelled);
            survey.selection.verdicts = survey.verdicts.clone();
            survey
        })
    }

    #[inline]
    pub fn event(&mut self, event: &Event<'_>) {
        let Selection {
            filter, directory, ..
        } = &mut self.selection;
        match event.kind {
            Kind::Loss { .. } => return self.has_doubts = true,
            kind if kind.is_kernel() => return,
            Kind::ImageEnd { image } => {
                return directory.end_image(event.source.pid, image, event.time_ns);
            }
            Kind::TaskStart { worker, .. } if !self.has_worker => {
                self.has_worker = filter.has_worker(worker);
            }
            _ => {}
        }
        let is_wanted = filter.has_process(event.source.pid) && !event.kind.is_lifetime();
        let Some(source) = is_wanted.then(|| directory.intern(event.source)).flatten() else {
            return;
        };
        match event.kind {
            Kind::TaskSubmit { task, name, .. } => self.name(IntervalId::task(source, task), name),
            Kind::TaskStart { task, name, worker } => {
                directory.assign(source, event.source.tid, worker);
                self.name(IntervalId::task(source, task), name);
            }
            Kind::SpanBegin { span, name, .. } => {
                self.name(IntervalId::span(source, span), Some(name));
            }
            Kind::Instant { name, .. } | Kind::Counter { name, .. } if !filter.names.is_empty() => {
                self.names.intern(name);
            }
            Kind::SpanUnwound { .. } | Kind::SpanAbandoned { .. } => self.has_doubts = true,
            Kind::CopyEnd { .. } => self.time(Cargo::Copy),
            Kind::MessageReceive { .. } => self.time(Cargo::Message),
            _ => {}
        }
    }

    #[inline]
    fn name(&mut self, id: IntervalId, name: Option<&str>) {
        let Selection {
            filter, exceptions, ..
        } = &mut self.selection;
        if let (Some(name), false) = (name, filter.names.is_empty()) {
            let [own, unnamed] = [self.names.intern(name), Name::UNNAMED]
                .map(|name| self.verdicts.of(name, &self.names, filter));
            exceptions.set((id.source, id.kind), id.number, own != unnamed);
        }
    }

    fn time(&mut self, cargo: Cargo) {
        if !self.timed.contains(&cargo) {
            self.timed.push(cargo);
        }
    }

    /// Takes in the rest of the file, after its last event.
    pub fn complete(&mut self, recording: &Recording) {
        let Selection {
            filter, directory, ..
        } = &mut self.selection;
        directory.complete(recording);
        directory.rewind();
        self.has_doubts |= !recording.losses.is_empty();
        self.has_worker |= (directory.workers.keys()).any(|&(_, id)| filter.has_worker(Some(id)));
    }

    /// The processes that have selected events or a definition.
    pub fn pids<'a>(&'a self, recording: &'a Recording) -> impl Iterator<Item = u32> {
        let defined = (recording.definitions())
            .filter(|(_, definition)| matches!(definition, Definition::Process(_)))
            .map(|(image, _)| image.pid);
        (self
            .selection
            .directory
            .owners()
            .iter()
            .map(|owner| owner.pid))
        .chain(defined)
    }

    /// `file` is the position of this file in `base`.
    pub fn into_selection(self, base: &TimeBase, file: usize) -> Selection {
        let Filter {
            from_ns, until_ns, ..
        } = self.selection.filter;
        let local = |at_ns| base.local(file, at_ns);
        Selection {
            window_ns: from_ns.map_or(0, local)..=until_ns.map_or(u64::MAX, local),
            ..self.selection
        }
    }
}
