//! Hands each hit to its process's lowering, and weaves all else in by its time.
//!
//! Probes outlive an exec, and fire again if the new program maps the same file. Those hits go to
//! the new image, until the session has planned for it and replaces the sites.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use trace_analysis::model::grown_to;
use trace_format::definition::{End, Probes};
use trace_format::{Definition, Event, Kind, Source};
use tracer_abi::FILTERED_SAMPLING;
use tracer_abi::kernel::{Header, kind};
use tracer_plan::plan::Planner;

use super::governor::Governor;
use super::kernel_gap::KernelGap;
use super::locations::Locations;
use super::merge::Receiver;
use super::message::{LiveProbes, Message, Notice, slot_of};
use super::processes::{ProbedSite, RecordedProcess};
use crate::engine::{Engine, Lifecycle};
use crate::lower::{Hit, KernelRecord, Sources, Threads};
use crate::sink::Sink;

pub struct Dispatch<S> {
    pub sink: S,
    pub governor: Governor,
    /// Everything up to this time has been passed on.
    pub released_ns: u64,
    /// The end that the session has asked for.
    pub end: Option<End>,
    /// These last looks end once the session has been told all that came before them.
    pub looks: Vec<Sender<()>>,
    /// What waits for the hits before it, in time order.
    due: VecDeque<(u64, Due)>,
    /// These go by their slots.
    sites: Vec<ProbedSite>,
    processes: BTreeMap<u32, RecordedProcess>,
    /// For each pid that has had sites or been watched, the first image number of its next or current process.
    first_images: BTreeMap<u32, u32>,
    sources: Sources,
    locations: Locations,
    kernel_gap: KernelGap,
    planner: Arc<Planner>,
}

enum Due {
    Message(Message),
    Lifecycle(u32, Lifecycle),
    KernelGap { until_ns: u64, count: u64 },
    KernelGapEnd,
}

impl<S: Sink> Dispatch<S> {
    pub fn new(sink: S, planner: Arc<Planner>, governor: Governor, since_ns: u64) -> Self {
        Self {
            sink,
            governor,
            released_ns: since_ns,
            end: None,
            looks: Vec::new(),
            due: VecDeque::new(),
            sites: Vec::new(),
            processes: BTreeMap::new(),
            first_images: BTreeMap::new(),
            sources: Sources::new(planner.clone()),
            locations: Locations::default(),
            kernel_gap: KernelGap::default(),
            planner,
        }
    }

    /// Whether the session may be waiting for something.
    pub fn is_awaited(&self) -> bool {
        let is_last_look = |due: &Due| matches!(due, Due::Message(Message::LastLook { .. }));
        self.end.is_some() || self.due.iter().any(|(_, due)| is_last_look(due))
    }

    pub fn receive(&mut self, time_ns: u64, message: Message) {
        match message {
            Message::Sites {
                pid,
                first_id,
                sites,
            } => {
                self.first_images.entry(pid).or_default();
                for (site, id) in sites.into_iter().map(Some).zip(first_id..) {
                    let (added_ns, is_live) = (time_ns, false);
                    *grown_to(&mut self.sites, slot_of(id) as usize) = ProbedSite {
                        id,
                        pid,
                        added_ns,
                        site,
                        is_live,
                    };
                }
            }
            Message::WatchThreads { pid, .. } => {
                self.first_images.entry(pid).or_default();
                self.schedule(time_ns, Due::Message(message));
            }
            Message::Stop { reason } => {
                let time_ns = time_ns.max(self.released_ns);
                self.end = Some(End { time_ns, reason });
            }
            // On a coarse clock, the last hits may share their time with an end.
            Message::Exited(_) | Message::Replaced { .. } => {
                self.schedule(time_ns + 1, Due::Message(message));
            }
            _ => self.schedule(time_ns, Due::Message(message)),
        }
    }

    /// Must follow the messages, so that each site and each process is known.
    pub fn collect(&mut self, engine: &mut impl Engine, first_loss_ns: Option<u64>) {
        // The engine tells of the whole host, and no other process may show in the trace.
        let mut lifecycles = Vec::new();
        engine.read_lifecycles(|time_ns, pid, lifecycle| {
            if self.first_images.contains_key(&pid) {
                let is_end = matches!(lifecycle, Lifecycle::ThreadEnd { .. });
                lifecycles.push((time_ns + u64::from(is_end), Due::Lifecycle(pid, lifecycle)));
            }
        });
        // In order, each goes in at the back of the queue.
        lifecycles.sort_by_key(|(time_ns, _)| *time_ns);
        (lifecycles.into_iter()).for_each(|(time_ns, due)| self.schedule(time_ns, due));
        if let Some((since_ns, count)) = engine.take_kernel_loss() {
            let until_ns = engine.now_ns();
            self.schedule(since_ns, Due::KernelGap { until_ns, count });
            self.schedule(until_ns, Due::KernelGapEnd);
        }
        let Some(since_ns) = first_loss_ns else {
            return;
        };
        let counts = (1..self.sites.len() as u32).map(|id| (id, engine.take_loss_count(id)));
        let counts = Vec::from_iter(counts.filter(|(_, count)| *count > 0));
        // This is later than the counting, so that the gap holds every loss that was counted.
        let until_ns = engine.now_ns();
        for (id, count) in counts {
            let ProbedSite { pid, added_ns, .. } = self.sites[id as usize];
            let loss = Message::Loss {
                pid,
                until_ns,
                site: Some(id),
                count: Some(count),
            };
            self.receive(since_ns.max(added_ns), loss);
        }
    }

    /// Lets all that is due by `until_ns` take effect.
    pub fn settle(&mut self, until_ns: u64) {
        while let Some((time_ns, due)) = self.due.pop_front_if(|(time_ns, _)| *time_ns <= until_ns)
        {
            self.carry_out(time_ns, due);
        }
    }

    pub fn guard(&mut self) {
        for process in self.processes.values_mut() {
            (self.governor).guard(process, &self.sites, self.released_ns, &mut self.sink);
        }
    }

    /// Ends the governor's period. Once the recording `is_over`, nothing is switched off.
    pub fn review(&mut self, is_over: bool) {
        let (now_ns, sink) = (self.released_ns, &mut self.sink);
        for process in self.processes.values_mut() {
            (self.governor).review(process, &self.sites, now_ns, is_over, sink);
        }
        self.governor.since_ns = now_ns;
    }

    pub fn reread_tables(&mut self) {
        for process in self.processes.values_mut() {
            (process.lowering).reread_tables(self.released_ns, &mut self.sink);
        }
    }

    pub fn define_locations(&mut self) {
        self.locations.define_known(&self.processes, &mut self.sink);
    }

    pub fn define_overheads(&mut self) {
        for process in self.processes.values() {
            self.sink.define(Definition::Overhead(process.meter.total));
        }
    }

    /// The images that are still running get no end, since they have not had one.
    pub fn finish(&mut self, end_ns: u64) {
        // A gap that began after the end may have been counted together with one before it.
        for (_, due) in std::mem::take(&mut self.due) {
            if !matches!(due, Due::Lifecycle(..)) {
                self.carry_out(end_ns, due);
            }
        }
        // A short run has had no warning yet.
        self.review(true);
        self.define_overheads();
        self.reread_tables();
        self.locations.define_all(&self.processes, &mut self.sink);
        for process in std::mem::take(&mut self.processes).into_values() {
            process.lowering.finish(end_ns, &mut self.sink);
        }
    }

    fn schedule(&mut self, time_ns: u64, due: Due) {
        let time_ns = time_ns.max(self.released_ns + 1);
        let at = self
            .due
            .partition_point(|(other_ns, _)| *other_ns <= time_ns);
        self.due.insert(at, (time_ns, due));
    }

    fn carry_out(&mut self, time_ns: u64, due: Due) {
        match due {
            Due::Message(message) => self.obey(time_ns, message),
            Due::Lifecycle(pid, lifecycle) => self.follow(time_ns, pid, lifecycle),
            Due::KernelGap { until_ns, count } => {
                (self.kernel_gap).open(time_ns, until_ns, count, &mut self.sink);
                let processes = self.processes.values_mut();
                let watched = processes.filter_map(|process| process.lowering.threads.as_mut());
                watched.for_each(Threads::forget);
            }
            Due::KernelGapEnd => {
                self.kernel_gap.close(time_ns, &mut self.sink);
                self.governor.notices.push(Notice::NeedsCensus);
            }
        }
    }

    fn obey(&mut self, time_ns: u64, message: Message) {
        match message {
            Message::Define(definition) => self.sink.define(definition),
            Message::Live(probes) => self.go_live(time_ns, *probes),
            Message::WatchThreads { pid, are_workers } => {
                let (process, sink) = self.recorded(pid);
                let new = || Threads::new(pid, are_workers, sink);
                process.lowering.threads.get_or_insert_with(new);
            }
            Message::Census {
                pid,
                since_ns,
                threads: census,
            } => {
                // One that overlaps a gap may be stale, and another will follow.
                if !self.kernel_gap.reaches(since_ns)
                    && let Some(process) = self.processes.get_mut(&pid)
                    && let Some((threads, mut around)) = process
                        .lowering
                        .kernel_view(&mut self.sources, &mut self.sink)
                {
                    threads.settle(time_ns, &census, &mut around);
                }
            }
            Message::Space { pid, space } => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.lowering.names.set_space(space);
                }
            }
            Message::Retire { pid } => self.sites_of(pid).for_each(|site| site.is_live = false),
            Message::LastLook { pid, tables, done } => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    (tables.iter())
                        .for_each(|rows| process.lowering.take_rows(rows, time_ns, &mut self.sink));
                }
                self.looks.push(done);
            }
            Message::Loss {
                pid,
                until_ns,
                site,
                count,
            } => {
                if let Some((id, count)) = site.zip(count)
                    && let Some(site) = &self.sites[id as usize].site
                {
                    let cost_ns = self.governor.costs.ns(site.cost);
                    self.recorded(pid).0.meter.count(None, id, count, cost_ns);
                }
                // An earlier end would say that there is no gap.
                let kind = Kind::Loss {
                    until_ns: until_ns.max(time_ns),
                    site: site.map(|slot| self.sites[slot as usize].id),
                    count,
                };
                let source = Source {
                    pid,
                    ..Source::default()
                };
                self.sink.event(&Event {
                    time_ns,
                    source,
                    kind,
                });
            }
            Message::Replaced { pid } => {
                if let Some(process) = self.processes.get_mut(&pid)
                    && !std::mem::take(&mut process.has_unseen_exec)
                {
                    process.end_image(time_ns, &mut self.sink);
                }
            }
            Message::Exited(exit) => {
                if let Some(mut process) = self.processes.remove(&exit.pid) {
                    (self.governor).review(
                        &mut process,
                        &self.sites,
                        time_ns,
                        true,
                        &mut self.sink,
                    );
                    self.sink.define(Definition::Overhead(process.meter.total));
                    process.end_image(time_ns, &mut self.sink);
                    self.first_images.insert(exit.pid, process.image.number);
                }
                // Later sites are those of another process with this pid.
                (self
                    .sites_of(exit.pid)
                    .filter(|site| site.added_ns <= exit.time_ns))
                .for_each(|site| site.site = None);
                self.sink.define(Definition::Exit(exit));
            }
            Message::Trigger(trigger) => self.sink.trigger(trigger),
            Message::Sites { .. } | Message::Stop { .. } => unreachable!("these do not wait"),
        }
    }

    fn follow(&mut self, time_ns: u64, pid: u32, lifecycle: Lifecycle) {
        let Some(process) = self.processes.get_mut(&pid) else {
            return;
        };
        let sink = &mut self.sink;
        match lifecycle {
            Lifecycle::Exec => {
                process.has_unseen_exec = true;
                process.end_image(time_ns, sink);
            }
            Lifecycle::Mapped(region) => {
                if region.inode != 0 {
                    process.lowering.names.unmap(region.place.addresses.start);
                }
                let region = *region;
                (self.governor.notices).push(Notice::Mapped {
                    pid,
                    time_ns,
                    region,
                });
            }
            _ if !process.is_recorded => {}
            Lifecycle::ThreadBegin { tid, creator } => {
                process.emit(time_ns, tid, Kind::ThreadBegin {}, sink);
                if let Some(threads) = &mut process.lowering.threads
                    && !self.kernel_gap.reaches(time_ns)
                {
                    threads.begin(time_ns, tid, creator, sink);
                }
            }
            Lifecycle::Named { tid, name } => {
                if let Some(threads) = &mut process.lowering.threads {
                    threads.name(tid, &name, sink);
                }
            }
            Lifecycle::ThreadEnd { tid } => {
                let threads = process.lowering.threads.as_mut();
                if !threads.is_some_and(|threads| threads.take_exit(tid)) {
                    process.end_thread(time_ns, tid, sink);
                }
            }
        }
    }

    fn go_live(&mut self, live_ns: u64, live: LiveProbes) {
        if live.replaces {
            self.obey(live_ns, Message::Retire { pid: live.pid });
        }
        for site in live.probes.iter().flat_map(|probes| &probes.sites) {
            self.sites[slot_of(site.id) as usize].is_live = true;
        }
        let (process, sink) = self.recorded(live.pid);
        let probes = (live.probes.into_iter()).map(|probes| Probes { live_ns, ..probes });
        process.describe(probes.collect(), live.coverage, live.replaces, sink);
        let lowering = &mut process.lowering;
        lowering.places.probed.extend(live.addresses);
        if let Some(space) = live.space {
            lowering.names.set_space(space);
        }
        for rows in live.tables {
            lowering.take_rows(&rows, live_ns, sink);
            lowering.add_table(rows.table, live_ns, sink);
        }
    }

    /// The process, of whose current image something is about to be recorded.
    fn recorded(&mut self, pid: u32) -> (&mut RecordedProcess, &mut S) {
        let number = self.first_images.get(&pid).copied().unwrap_or(0);
        let new = || RecordedProcess::new(pid, number, self.planner.clone());
        let process = self.processes.entry(pid).or_insert_with(new);
        process.begin_image(&mut self.sink);
        (process, &mut self.sink)
    }

    fn sites_of(&mut self, pid: u32) -> impl Iterator<Item = &mut ProbedSite> {
        self.sites.iter_mut().filter(move |site| site.pid == pid)
    }
}

impl<S: Sink> Receiver for Dispatch<S> {
    #[inline]
    fn hit(&mut self, hit: &Hit<'_>, is_filtered: bool) {
        if !self.due.is_empty() {
            self.settle(hit.time_ns);
        }
        if let Some(ProbedSite {
            id,
            pid,
            site: Some(site),
            is_live: true,
            ..
        }) = self.sites.get(hit.site as usize)
            && self.sink.full_ns().is_none()
            && let Some(process) = self.processes.get_mut(pid)
        {
            let hits = if is_filtered { FILTERED_SAMPLING } else { 1 };
            let cost_ns = self.governor.costs.ns(site.cost);
            process
                .meter
                .count(Some(hit.tid), hit.site, hits.into(), cost_ns);
            if !process.is_recorded {
                process.inherit_probes(&mut self.sink);
            }
            if !is_filtered {
                process
                    .lowering
                    .hit(site, &Hit { site: *id, ..*hit }, &mut self.sink);
                if !process.lowering.names.sightings.fresh.is_empty() {
                    self.locations.ask(process, &mut self.sources);
                }
            }
        }
    }

    fn kernel_record(&mut self, record: &KernelRecord<'_>) {
        let Header {
            time_ns,
            pid,
            tid,
            kind,
            ..
        } = record.header;
        self.settle(time_ns);
        if self.sink.full_ns().is_none()
            && let Some(process) = self.processes.get_mut(&pid)
            && let Some((threads, mut around)) = process
                .lowering
                .kernel_view(&mut self.sources, &mut self.sink)
        {
            match kind {
                // The lifecycles tell of this too, but any process of the host can crowd those out.
                kind::EXIT => {
                    threads.note_exit(tid);
                    process.end_thread(time_ns, tid, &mut self.sink);
                }
                // A sample stands for itself, whatever else is lost.
                kind::SAMPLE => threads.record(record, &mut around),
                _ if self.kernel_gap.reaches(time_ns) => self.kernel_gap.drop_record(),
                _ => threads.record(record, &mut around),
            }
        }
    }
}
