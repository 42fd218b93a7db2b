//! Turns raw hits, in time order, into the events of the vocabulary.
//!
//! All that needs memory is here: which task an address means today, which call a return belongs
//! to, and which worker a thread is. The trace holds the results, so the analyzer needs none of it.

mod accesses;
mod calls;
mod context;
mod definitions;
mod events;
mod hit;
mod merge;
mod names;
mod recent;
mod spans;
mod tables;
mod tasks;
#[cfg(test)]
mod tests;
mod values;
mod workers;

use std::io;
use std::sync::Arc;

use trace_format::definition::{Coverage, SwitchedOff};
use trace_format::{Definition, Event, Kind, Source};
use tracer_plan::plan::{Action, Operand, Planner, Role, RuntimeTable, Site, Switch, Switches};
use tracer_plan::profile::{EventKind, Field};

use self::calls::Calls;
use self::context::Context;
use self::events::Runtime;
pub use self::hit::Hit;
pub use self::merge::Merger;
use self::names::Names;
pub use self::recent::Recent;
use self::spans::OpenSpan;
use self::values::Values;
use crate::target::AddressSpace;

/// Where the results go.
pub trait Sink {
    fn define(&mut self, definition: Definition);
    fn event(&mut self, event: &Event<'_>) -> io::Result<()>;
}

/// Lowers the hits of one process.
pub struct Lowering {
    pid: u32,
    planner: Arc<Planner>,
    names: Names,
    /// By the index of the profile.
    runtimes: Vec<Runtime>,
    calls: Calls,
    /// The tables of workers and nodes.
    tables: Vec<RuntimeTable>,
    off: Switches,
}

impl Lowering {
    pub fn new(pid: u32, planner: Arc<Planner>) -> Self {
        Self {
            pid,
            names: Names::default(),
            runtimes: planner
                .profiles
                .iter()
                .map(|_| Runtime::default())
                .collect(),
            planner,
            calls: Calls::default(),
            tables: Vec::new(),
            off: Switches::new(),
        }
    }

    pub fn set_address_space(&mut self, space: AddressSpace) {
        self.names.set_space(space);
    }

    pub fn cover(&mut self, profile: usize, mut coverage: Coverage, sink: &mut impl Sink) {
        if (self.off.iter()).any(|it| it.hides == Some((profile, &coverage.subject))) {
            coverage.not_observable = Some("--max-overhead switched their probes off".to_owned());
        }
        let runtime = &mut self.runtimes[profile];
        // What the user named is always of interest.
        runtime.is_in_use |= self.planner.profiles[profile].name.is_empty();
        runtime.cover(&self.planner.profiles[profile], coverage, sink);
    }

    pub fn switched_off(&self) -> &Switches {
        &self.off
    }

    /// Makes no more events of `switches`, though their probes may fire for a while yet.
    pub fn switch_off(
        &mut self,
        switches: &[Switch],
        time_ns: u64,
        sink: &mut impl Sink,
    ) -> io::Result<()> {
        let pid = self.pid;
        self.off.extend(switches.iter().cloned());
        for switch in switches {
            sink.define(Definition::SwitchedOff(SwitchedOff {
                pid,
                purpose: switch.to_string(),
                time_ns,
            }));
            if let Some((profile, subject)) = switch.hides {
                let coverage = Coverage {
                    pid,
                    runtime: self.planner.profiles[profile].name.clone(),
                    subject: subject.to_owned(),
                    not_observable: None,
                };
                self.cover(profile, coverage, sink);
            }
        }
        let mut open = self.calls.abandon(&self.off);
        for runtime in &mut self.runtimes {
            open.extend(runtime.spans.abandon(&self.off));
        }
        open.sort_unstable_by_key(|it| it.span);
        open.iter().rev().try_for_each(|it| {
            self.end_span(
                it,
                it.tid,
                time_ns,
                |span| Kind::SpanAbandoned { span },
                sink,
            )
        })
    }

    pub fn add_table(
        &mut self,
        table: RuntimeTable,
        time_ns: u64,
        sink: &mut impl Sink,
    ) -> io::Result<()> {
        self.read_table(&table, time_ns, sink)?;
        // A scheduler lives on the heap, where a later look could find it half made or freed.
        let is_scheduler = |it: &Action<_>| {
            matches!(
                it.role,
                Role::Event {
                    kind: EventKind::Scheduler,
                    ..
                }
            )
        };
        if !table.row.actions.iter().any(is_scheduler) {
            self.tables.push(table);
        }
        Ok(())
    }

    /// Finds the workers and nodes that the runtime has set up where no probe sees it.
    pub fn reread_tables(&mut self, time_ns: u64, sink: &mut impl Sink) -> io::Result<()> {
        let tables = std::mem::take(&mut self.tables);
        let read = tables
            .iter()
            .try_for_each(|it| self.read_table(it, time_ns, sink));
        self.tables = tables;
        read
    }

    fn read_table(
        &mut self,
        table: &RuntimeTable,
        time_ns: u64,
        sink: &mut impl Sink,
    ) -> io::Result<()> {
        for row in tables::rows(table, self.names.space(), time_ns) {
            for action in &table.row.actions {
                self.event(&Values::new(action, &row.hit()), sink)?;
            }
        }
        Ok(())
    }

    pub fn hit(&mut self, site: &Arc<Site>, hit: &Hit<'_>, sink: &mut impl Sink) -> io::Result<()> {
        let mut actions = &site.reading.actions[..];
        while let Some(action) = actions.split_off_first() {
            let values = &Values::new(action, hit);
            match action.role {
                Role::Event { .. } => {
                    self.event(values, sink)?;
                }
                Role::Enter {
                    events,
                    awaits_return,
                } => {
                    let events = actions.split_off(..events).unwrap_or_default();
                    self.enter(site, values, events, awaits_return, sink)?;
                }
                _ if values.holds() != Some(true) || action.need.is_over(&self.off) => {}
                Role::Return => self.leave(values, sink)?,
                Role::LoopBack | Role::TailCall => self.calls.note_jump(values),
            }
        }
        Ok(())
    }

    /// Settles what was still undecided when the process, or the recording, ended.
    pub fn finish(mut self, time_ns: u64, sink: &mut impl Sink) -> io::Result<()> {
        let is_any_in_use = self
            .runtimes
            .iter()
            .zip(&self.planner.profiles)
            .any(|(it, profile)| it.is_in_use && !profile.name.is_empty());
        for (profile, runtime) in self.planner.profiles.iter().zip(&mut self.runtimes) {
            if !is_any_in_use {
                runtime.mark_in_use(profile, sink);
            }
            for (tid, kind) in runtime.take_unresolved_steals() {
                let source = Source {
                    pid: self.pid,
                    tid,
                    runtime: &profile.name,
                };
                sink.event(&Event {
                    time_ns,
                    source,
                    kind,
                })?;
            }
        }
        Ok(())
    }

    fn enter(
        &mut self,
        site: &Arc<Site>,
        frame: &Values<'_>,
        events: &[Action<Operand>],
        awaits_return: bool,
        sink: &mut impl Sink,
    ) -> io::Result<()> {
        if frame.action.need.is_over(&self.off) {
            return Ok(());
        }
        let Some(unwound) = self.calls.arrive(frame) else {
            return Ok(());
        };
        for call in unwound {
            self.end_spans(
                &call,
                frame.hit.time_ns,
                |span| Kind::SpanUnwound { span },
                sink,
            )?;
        }
        let mut call = calls::Call::new(frame);
        for action in events {
            match action.role {
                Role::Event { at_exit: true, .. } => call.defer(site, frame.hit),
                _ => call
                    .spans
                    .extend(self.event(&Values::new(action, frame.hit), sink)?),
            }
        }
        if awaits_return {
            self.calls.push(frame, call);
        }
        Ok(())
    }

    fn leave(&mut self, frame: &Values<'_>, sink: &mut impl Sink) -> io::Result<()> {
        let time_ns = frame.hit.time_ns;
        for call in self.calls.take_deeper(frame) {
            self.end_spans(&call, time_ns, |span| Kind::SpanUnwound { span }, sink)?;
        }
        while let Some((mut call, has_returned)) = self.calls.pop(frame) {
            if !has_returned {
                self.end_spans(&call, time_ns, |span| Kind::SpanUnwound { span }, sink)?;
                continue;
            }
            if let Some((site, entry)) = call.deferred.take() {
                let hit = Hit {
                    time_ns,
                    tid: frame.hit.tid,
                    ..entry.hit()
                };
                for action in site
                    .reading
                    .actions
                    .iter()
                    .filter(|it| matches!(it.role, Role::Event { at_exit: true, .. }))
                {
                    self.event(
                        &Values {
                            result: frame.number(Field::Result),
                            ..Values::new(action, &hit)
                        },
                        sink,
                    )?;
                }
            }
            call.tid = frame.hit.tid;
            self.end_spans(&call, time_ns, |span| Kind::SpanEnd { span }, sink)?;
        }
        Ok(())
    }

    fn end_spans(
        &self,
        call: &calls::Call,
        time_ns: u64,
        end: fn(u64) -> Kind<'static>,
        sink: &mut impl Sink,
    ) -> io::Result<()> {
        (call.spans.iter().rev()).try_for_each(|it| self.end_span(it, call.tid, time_ns, end, sink))
    }

    fn end_span(
        &self,
        open: &OpenSpan,
        tid: u32,
        time_ns: u64,
        end: fn(u64) -> Kind<'static>,
        sink: &mut impl Sink,
    ) -> io::Result<()> {
        let source = Source {
            pid: self.pid,
            tid,
            runtime: &self.planner.profiles[open.profile].name,
        };
        sink.event(&Event {
            time_ns,
            source,
            kind: end(open.span),
        })
    }

    /// Returns the span that the event began, if the function's return is to end it.
    fn event(&mut self, values: &Values<'_>, sink: &mut impl Sink) -> io::Result<Option<OpenSpan>> {
        let Role::Event { origin, kind, .. } = values.action.role else {
            return Ok(None);
        };
        if values.action.need.is_over(&self.off) {
            return Ok(None);
        }
        let is_alone = || self.runtimes.iter().filter(|it| it.is_present()).count() <= 1;
        let comes_into_use =
            !self.runtimes[origin.profile].is_in_use && (kind.shows_use() || is_alone());
        let runtime = &mut self.runtimes[origin.profile];
        if comes_into_use {
            runtime.mark_in_use(&self.planner.profiles[origin.profile], sink);
        }
        let context = Context {
            pid: self.pid,
            profile: &self.planner.profiles[origin.profile],
            profile_index: origin.profile,
            values,
            names: &mut self.names,
            sink,
        };
        runtime.lower(kind, context)
    }
}
