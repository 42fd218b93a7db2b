//! The thread that empties the rings, lowers their hits, and encodes the trace.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use trace_format::definition::{Clock, End, Overhead};
use trace_format::{Definition, Event, Kind, Source};

use super::recorder::{Message, Window};
use super::trace::Trace;
use crate::kernel::{HitCosts, Losses, Ring, sys};
use crate::lower::{Hit, Lowering, Merger, Sink};
use crate::plan::{Planner, Site};

/// The rings are drained before this rate could fill one. A thread firing flat out makes a fifth of it.
const WORST_BYTES_A_SECOND: f64 = 400e6;
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// A killed tracer loses at most this much.
const FLUSH_EVERY_NS: u64 = 500_000_000;
const TABLES_EVERY_NS: u64 = 1_000_000_000;
const CLOCK_EVERY_NS: u64 = 10_000_000_000;

pub struct Drain {
    inbox: Receiver<Message>,
    merger: Merger,
    losses: Losses,
    pause: Duration,
    state: State,
}

struct State {
    planner: Arc<Planner>,
    costs: HitCosts,
    /// By id. The first is the self-test's, and those of a process that is gone are dropped.
    sites: Vec<Option<LiveSite>>,
    site_pids: Vec<u32>,
    processes: BTreeMap<u32, (Lowering, Overhead)>,
    /// Losses and exits that wait for the hits before them, in time order.
    due: VecDeque<(u64, Due)>,
    released_ns: u64,
    end: Option<End>,
}

struct LiveSite {
    site: Arc<Site>,
    window: Arc<Window>,
}

enum Due {
    Loss { pid: u32, loss: Kind<'static> },
    Gone { pid: u32 },
}

impl Drain {
    pub fn new(
        (rings, ring_size): (Vec<Ring>, u32),
        losses: Losses,
        costs: HitCosts,
        planner: Arc<Planner>,
        inbox: Receiver<Message>,
    ) -> Self {
        let released_ns = sys::now_ns();
        Self {
            inbox,
            merger: Merger::new(rings, released_ns),
            losses,
            pause: Duration::from_secs_f64(f64::from(ring_size) / WORST_BYTES_A_SECOND)
                .clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            state: State {
                planner,
                costs,
                sites: vec![None],
                site_pids: vec![0],
                processes: BTreeMap::new(),
                due: VecDeque::new(),
                released_ns,
                end: None,
            },
        }
    }

    pub fn run(mut self, mut trace: Trace) -> io::Result<()> {
        let (mut next_flush_ns, mut next_clock_ns, mut next_tables_ns) = (0, 0, 0);
        let end = loop {
            let watermark_ns = self.round(&mut trace)?;
            if let Some(end) = self.state.end.take_if(|it| it.time_ns <= watermark_ns) {
                break end;
            }
            if watermark_ns >= next_clock_ns {
                self.state.take_stock(&mut trace);
                next_clock_ns = watermark_ns + CLOCK_EVERY_NS;
            }
            if watermark_ns >= next_tables_ns {
                self.state.reread_tables(&mut trace)?;
                next_tables_ns = watermark_ns + TABLES_EVERY_NS;
            }
            if watermark_ns >= next_flush_ns {
                trace.flush(watermark_ns)?;
                next_flush_ns = watermark_ns + FLUSH_EVERY_NS;
            }
            trace.publish(watermark_ns);
            match self.inbox.recv_timeout(if self.state.end.is_some() {
                SHORTEST_PAUSE
            } else {
                self.pause
            }) {
                Ok(message) => self.state.receive(message, &mut trace)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        };

        self.state.take_stock(&mut trace);
        self.state.reread_tables(&mut trace)?;
        // A gap that began after the end may have been counted together with one before it.
        self.state
            .due
            .iter_mut()
            .for_each(|(time_ns, _)| *time_ns = end.time_ns);
        self.state.settle(end.time_ns, &mut trace)?;
        for (lowering, _) in std::mem::take(&mut self.state.processes).into_values() {
            lowering.finish(end.time_ns, &mut trace)?;
        }
        trace.finish(&end)
    }

    /// Lowers what the rings hold, and returns the time up to which the trace is complete.
    fn round(&mut self, trace: &mut Trace) -> io::Result<u64> {
        let state = &mut self.state;
        let watermark_ns = self.merger.drain();
        let first_loss_ns = self.losses.take_time();
        // After the draining, so that the site of every hit and every loss is known.
        self.inbox
            .try_iter()
            .try_for_each(|message| state.receive(message, trace))?;
        if let Some(since_ns) = first_loss_ns {
            let counts = self.losses.take_counts(state.sites.len());
            // Later than the counting, so that the gap holds every loss that was counted.
            let until_ns = sys::now_ns();
            for (site, count) in counts {
                let loss = Kind::Loss {
                    until_ns,
                    site: Some(site),
                    count: Some(count),
                };
                state.schedule(
                    since_ns,
                    Due::Loss {
                        pid: state.site_pids[site as usize],
                        loss,
                    },
                );
            }
        }

        let until_ns = state
            .end
            .as_ref()
            .map_or(watermark_ns, |end| end.time_ns.min(watermark_ns));
        self.merger
            .release(until_ns, |hit| state.lower(hit, trace))?;
        state.settle(until_ns, trace)?;
        state.released_ns = until_ns;
        Ok(until_ns)
    }
}

impl State {
    fn receive(&mut self, message: Message, trace: &mut Trace) -> io::Result<()> {
        match message {
            Message::Define(definition) => trace.define(definition),
            Message::AddressSpace { pid, space } => self.process(pid).set_address_space(space),
            Message::Sites { pid, sites, window } => {
                self.sites.extend(sites.into_iter().map(|site| {
                    Some(LiveSite {
                        site,
                        window: window.clone(),
                    })
                }));
                self.site_pids.resize(self.sites.len(), pid);
            }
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
                self.schedule(
                    since_ns,
                    Due::Loss {
                        pid,
                        loss: Kind::Loss {
                            until_ns,
                            site: None,
                            count: None,
                        },
                    },
                );
            }
            Message::Gone { pid, time_ns } => self.schedule(time_ns, Due::Gone { pid }),
            Message::Stop(end) => {
                self.end = Some(End {
                    time_ns: end.time_ns.max(self.released_ns),
                    ..end
                });
            }
        }
        Ok(())
    }

    fn process(&mut self, pid: u32) -> &mut Lowering {
        let new = || {
            (
                Lowering::new(pid, self.planner.clone()),
                Overhead {
                    pid,
                    ..Overhead::default()
                },
            )
        };
        &mut self.processes.entry(pid).or_insert_with(new).0
    }

    fn lower(&mut self, hit: Hit<'_>, trace: &mut Trace) -> io::Result<()> {
        self.settle(hit.time_ns, trace)?;
        let id = hit.site as usize;
        if let Some(Some(live)) = self.sites.get(id)
            && live.window.contains(hit.time_ns)
            && let Some((lowering, overhead)) = self.processes.get_mut(&self.site_pids[id])
        {
            overhead.hits += 1;
            overhead.estimated_ns += self.costs.ns(live.site.cost);
            lowering.hit(&live.site, hit, trace)?;
        }
        Ok(())
    }

    fn schedule(&mut self, time_ns: u64, due: Due) {
        // An exit goes after the hits that share its time, and a loss before them.
        let time_ns = time_ns.max(self.released_ns) + u64::from(matches!(due, Due::Gone { .. }));
        self.due.insert(
            self.due.partition_point(|(it, _)| *it <= time_ns),
            (time_ns, due),
        );
    }

    fn settle(&mut self, until_ns: u64, trace: &mut Trace) -> io::Result<()> {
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
                    let its_sites = self
                        .sites
                        .iter_mut()
                        .zip(&self.site_pids)
                        .filter(|(_, owner)| **owner == pid);
                    its_sites.for_each(|(site, _)| *site = None);
                    if let Some((lowering, overhead)) = self.processes.remove(&pid) {
                        trace.define(Definition::Overhead(overhead));
                        lowering.finish(time_ns, trace)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn reread_tables(&mut self, trace: &mut Trace) -> io::Result<()> {
        self.processes
            .values_mut()
            .try_for_each(|(lowering, _)| lowering.reread_tables(self.released_ns, trace))
    }

    /// Writes the definitions that change with time.
    fn take_stock(&self, trace: &mut Trace) {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        trace.define(Definition::Clock(Clock {
            monotonic_ns: sys::now_ns(),
            realtime_ns: since_epoch.as_nanos() as u64,
        }));
        for (_, overhead) in self.processes.values() {
            trace.define(Definition::Overhead(*overhead));
        }
    }
}
