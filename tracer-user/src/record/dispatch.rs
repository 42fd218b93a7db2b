//! Hands each hit to its process's lowering, and weaves losses and exits in by their times.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use trace_format::definition::{End, Overhead};
use trace_format::{Definition, Event, Kind, Source};
use tracer_plan::plan::{Planner, Switch};

use super::governor::Governor;
use super::recorder::Message;
use super::sites::Sites;
use super::trace::Trace;
use crate::kernel::sys;
use crate::lower::{Hit, Lowering, Sink};

pub struct Dispatch {
    pub governor: Governor,
    pub sites: Sites,
    /// All hits up to this time have been lowered.
    pub released_ns: u64,
    pub end: Option<End>,
    planner: Arc<Planner>,
    processes: BTreeMap<u32, (Lowering, Overhead)>,
    /// What waits for the hits before it, in time order.
    due: VecDeque<(u64, Due)>,
}

enum Due {
    Loss { pid: u32, loss: Kind<'static> },
    Gone { pid: u32 },
}

impl Dispatch {
    pub fn new(planner: Arc<Planner>, governor: Governor) -> Self {
        Self {
            governor,
            sites: Sites::default(),
            released_ns: sys::now_ns(),
            end: None,
            planner,
            processes: BTreeMap::new(),
            due: VecDeque::new(),
        }
    }

    pub fn receive(&mut self, message: Message, trace: &mut Trace) -> io::Result<()> {
        match message {
            Message::Define(definition) => trace.define(definition),
            Message::AddressSpace { pid, space } => self.process(pid).set_address_space(space),
            Message::Sites { pid, sites, term } => self.sites.add(pid, sites, &term),
            Message::Coverage { pid, coverage } => {
                for (profile, coverage) in coverage {
                    self.process(pid).cover(profile, coverage, trace);
                }
            }
            Message::Tables { pid, tables } => {
                let time_ns = self.released_ns;
                tables
                    .into_iter()
                    .try_for_each(|table| self.process(pid).add_table(table, time_ns, trace))?;
            }
            Message::LastLook { pid, done } => {
                if let Some((lowering, _)) = self.processes.get_mut(&pid) {
                    lowering.reread_tables(self.released_ns, trace)?;
                }
                drop(done);
            }
            Message::Blind {
                pid,
                since_ns,
                until_ns,
            } => {
                let loss = Kind::Loss {
                    until_ns,
                    site: None,
                    count: None,
                };
                self.schedule(since_ns, Due::Loss { pid, loss });
            }
            Message::Gone { pid, time_ns } => self.schedule(time_ns, Due::Gone { pid }),
            Message::Trigger(trigger) => trace.trigger(trigger),
            Message::Stop(end) => {
                self.end = Some(End {
                    time_ns: end.time_ns.max(self.released_ns),
                    ..end
                });
            }
        }
        Ok(())
    }

    pub fn lose(&mut self, site: u32, count: u64, gap_ns: Range<u64>) {
        self.governor.meter.count_lost(site, count);
        let loss = Kind::Loss {
            until_ns: gap_ns.end,
            site: Some(site),
            count: Some(count),
        };
        let pid = self.sites.pid(site);
        self.schedule(gap_ns.start, Due::Loss { pid, loss });
    }

    #[inline]
    pub fn lower(&mut self, hit: &Hit<'_>, trace: &mut Trace) -> io::Result<()> {
        if !self.due.is_empty() {
            self.settle(hit.time_ns, trace)?;
        }
        if let Some(live) = self.sites.get(hit.site)
            && live.term.contains(hit.time_ns)
            && !trace.is_full()
            && let Some((lowering, overhead)) = self.processes.get_mut(&live.pid)
        {
            overhead.hits += 1;
            overhead.estimated_ns += self.governor.costs.ns(live.site.cost);
            self.governor.meter.count(hit.tid, hit.site, 1);
            lowering.hit(&live.site, hit, trace)?;
        }
        Ok(())
    }

    pub fn settle(&mut self, until_ns: u64, trace: &mut Trace) -> io::Result<()> {
        while let Some((time_ns, due)) = self.due.pop_front_if(|(it, _)| *it <= until_ns) {
            match due {
                Due::Loss { pid, loss } => trace.event(&Event {
                    time_ns,
                    source: Source {
                        pid,
                        ..Source::default()
                    },
                    kind: loss,
                })?,
                Due::Gone { pid } => {
                    self.governor.part_with(pid, time_ns, &self.sites);
                    self.sites.forget(pid);
                    if let Some((lowering, overhead)) = self.processes.remove(&pid) {
                        trace.define(Definition::Overhead(overhead));
                        lowering.finish(time_ns, trace)?;
                    }
                    trace.part_with(pid);
                }
            }
        }
        Ok(())
    }

    pub fn keep_to_budget(&mut self, trace: &mut Trace) -> io::Result<()> {
        if !self.governor.is_due(self.released_ns) {
            return Ok(());
        }
        let time_ns = self.released_ns;
        for (pid, switches) in self.review() {
            self.process(pid).switch_off(&switches, time_ns, trace)?;
            self.governor.remove(pid, switches);
        }
        Ok(())
    }

    pub fn reread_tables(&mut self, trace: &mut Trace) -> io::Result<()> {
        self.processes
            .values_mut()
            .try_for_each(|(lowering, _)| lowering.reread_tables(self.released_ns, trace))
    }

    pub fn define_overheads(&self, trace: &mut Trace) {
        for (_, overhead) in self.processes.values() {
            trace.define(Definition::Overhead(*overhead));
        }
    }

    pub fn finish(mut self, end_ns: u64, trace: &mut Trace) -> io::Result<()> {
        // Too late to switch anything off, but a short run has had no warning yet.
        self.review();
        self.define_overheads(trace);
        self.reread_tables(trace)?;
        // A gap that began after the end may have been counted together with one before it.
        self.due
            .iter_mut()
            .for_each(|(time_ns, _)| *time_ns = end_ns);
        self.settle(end_ns, trace)?;
        (self.processes.into_values()).try_for_each(|(lowering, _)| lowering.finish(end_ns, trace))
    }

    fn review(&mut self) -> Vec<(u32, Vec<Switch>)> {
        let off = |pid| Some(self.processes.get(&pid)?.0.switched_off());
        self.governor.review(self.released_ns, &self.sites, off)
    }

    fn process(&mut self, pid: u32) -> &mut Lowering {
        let new = || {
            let overhead = Overhead {
                pid,
                ..Overhead::default()
            };
            (Lowering::new(pid, self.planner.clone()), overhead)
        };
        &mut self.processes.entry(pid).or_insert_with(new).0
    }

    fn schedule(&mut self, time_ns: u64, due: Due) {
        // An exit goes after the hits that share its time, and a loss before them.
        let time_ns = time_ns.max(self.released_ns) + u64::from(matches!(due, Due::Gone { .. }));
        self.due.insert(
            self.due.partition_point(|(it, _)| *it <= time_ns),
            (time_ns, due),
        );
    }
}
