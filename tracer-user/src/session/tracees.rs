//! Keeps each process probed, as it loads libraries, loses threads and execs.
//!
//! A launched command is held at each of those moments. Any other process is checked at intervals:
//! the drain's notices or the size of its code show a new library, and its memory file shows an exec.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use trace_format::Definition;
use trace_format::definition::{self, Affinity, Exit};
use tracer_plan::plan::{RuntimeTable, Switch, Switches};

use super::attacher::Attacher;
use super::hook::Hook;
use super::image::ProbedImage;
use super::planning::Planning;
use super::recorder::Recorder;
use crate::drain::{LiveProbes, Message};
use crate::engine::bpf::{Removal, Scheduler};
use crate::lower::{TableRows, may_be_reread};
use crate::process::{AddressSpace, Breakpoint, Process, cpu_quota};
use crate::sink::{Reason, Trigger};
use crate::{sys, terminal};

/// How long an exiting process may be held for the drain.
const LAST_LOOK: Duration = Duration::from_millis(200);

const MISSED: &str = "some code ran without its probes, so events are missing that nobody counted. The report says from when";

pub struct Tracees {
    pub all: BTreeMap<u32, Tracee>,
    pub planning: Planning,
    pub attacher: Attacher,
    pub scheduler: Scheduler,
    pub recorder: Recorder,
    pub removal: Removal,
    /// The follower has yet to learn of these, each with its process.
    pub new_breakpoints: Vec<(u32, Breakpoint)>,
    is_launched: bool,
    /// Each is said once, however many processes it is true of.
    warnings: BTreeSet<String>,
    /// It is open until the drain has taken the latest last look.
    last_look: Option<Receiver<()>>,
}

/// How far a process has got with the code that it has newly mapped.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// It is held, and none of that has run.
    Fresh,
    /// It is held at its first system call since.
    Early,
    Running,
}

pub struct Tracee {
    pub process: Process,
    pub image: ProbedImage,
    /// What is off stays off for as long as the process lives.
    off: Switches,
    /// Whether any of its images has had probes, or been watched.
    pub(super) is_recorded: bool,
}

impl Tracees {
    pub fn new(
        planning: Planning,
        attacher: Attacher,
        scheduler: Scheduler,
        recorder: Recorder,
        is_launched: bool,
    ) -> Self {
        Self {
            all: BTreeMap::new(),
            planning,
            attacher,
            scheduler,
            recorder,
            removal: Removal::default(),
            new_breakpoints: Vec::new(),
            is_launched,
            warnings: BTreeSet::new(),
            last_look: None,
        }
    }

    pub fn add(&mut self, process: Process) {
        let tracee = Tracee {
            image: ProbedImage::of(&process),
            process,
            off: Switches::new(),
            is_recorded: false,
        };
        self.all.insert(tracee.process.pid, tracee);
    }

    pub fn is_probed(&self, pid: u32) -> bool {
        self.all
            .get(&pid)
            .is_some_and(|tracee| !tracee.image.sites.is_empty())
    }

    /// Whether the process has anything that the user asked for.
    pub fn is_wanted(&self, pid: u32) -> bool {
        let is_planned = |tracee: &Tracee| !tracee.image.plan.mappings.is_empty();
        self.is_probed(pid)
            || self.planning.has_threads_profile && self.all.get(&pid).is_some_and(is_planned)
    }

    /// Whether the process's probes wait for its loader to protect what it has relocated.
    pub fn is_postponed(&self, pid: u32) -> bool {
        (self.all.get(&pid)).is_some_and(|tracee| !tracee.image.postponed.sites.is_empty())
    }

    /// Puts the process's command in the trace. Others that were followed stay out of it.
    pub fn name(&self, pid: u32) {
        let command = self.all.get(&pid).map(|tracee| tracee.process.command());
        if let Some(command) = command.filter(|words| !words.is_empty()) {
            let launched = self.is_launched;
            let process = definition::Process {
                pid,
                command,
                launched,
            };
            (self.recorder).send(Message::Define(Definition::Process(process)));
        }
    }

    /// Probes what `pid` has mapped since the last time.
    pub fn probe(&mut self, pid: u32, moment: Moment) -> anyhow::Result<()> {
        let Some(Tracee {
            process,
            image,
            off,
            is_recorded,
        }) = self.all.get_mut(&pid)
        else {
            return Ok(());
        };
        let anchor = image.anchor.map(|(tid, _)| tid);
        let Some(tid) = anchor.or_else(|| process.live_thread(None)) else {
            return Ok(());
        };
        image.code_size = process.code_size(tid);
        let read_ns = std::mem::replace(&mut image.read_ns, sys::now_ns());
        let stale_ns = image.stale_ns.take();
        let mut plan = std::mem::take(&mut image.postponed);
        image.plan.is_followed = moment == Moment::Fresh && image.hook.is_placed();
        let fresh = self.planning.plan(process, &mut image.plan)?;
        plan.sites.extend(fresh.sites);
        plan.tables.extend(fresh.tables);
        if moment == Moment::Fresh && image.awaits_loader(&plan) {
            image.postponed = plan;
            return Ok(());
        }
        if plan.sites.is_empty()
            && image.sites.is_empty()
            && !image.plan.diagnostics.has_blind_spots()
            && !self.planning.has_threads_profile
        {
            self.send_space(pid);
            return Ok(());
        }
        let space = AddressSpace::of_live(process, &image.plan.mappings);
        let needed = plan
            .sites
            .into_iter()
            .filter(|site| !site.need.is_over(off));
        let mut sites = Vec::from_iter(needed.map(Arc::new));
        // A library that has come and gone is probed for its next time, and copied code goes through
        // the motions again to be refused. Either has had events that nobody counted, and so may one
        // that a launched program was not held for.
        let (is_first, copied) = (image.sites.is_empty(), image.take_copied());
        let is_late =
            moment == Moment::Running && self.is_launched && (!is_first || image.hook.is_placed());
        let overwritten = image.overwritten().map(|binary| {
            format!("{binary} was overwritten in place while it had probes, which may now miss, repeat or disturb its code\n  trace the program anew, and remove a library before copying another to its name")
        });
        let has_missed = !copied.is_empty()
            || overwritten.is_some()
            || (sites.iter()).any(|site| is_late || image.mapping(site).is_none());
        sites.extend(copied);
        let Some(attachment) =
            self.attacher
                .attach(process, &image.plan.mappings, tid, &sites, &self.recorder)?
        else {
            return Ok(());
        };
        *is_recorded = true;
        let mut addresses = Vec::new();
        for (site, breakpoint) in sites
            .iter()
            .filter_map(|site| Some((site, image.breakpoint(site)?)))
        {
            if image.is_copied(site) {
                breakpoint.remove(tid);
            }
            addresses.push(breakpoint.address);
            self.new_breakpoints.push((pid, breakpoint));
        }
        let live = image.adopt(pid, &sites, attachment, moment == Moment::Fresh);

        let mut warnings = Vec::new();
        for (site, described) in sites
            .iter()
            .zip(live.probes.iter().flat_map(|probes| &probes.sites))
        {
            (self.planning).settle(&mut image.plan, site, described.refused.as_deref());
            warnings.extend(described.refused.clone());
        }
        if has_missed {
            warnings.push(overwritten.unwrap_or_else(|| MISSED.to_owned()));
        }
        let (diagnostics, profiles) = (&image.plan.diagnostics, &self.planning.planner.profiles);
        for warning in warnings.into_iter().chain(diagnostics.warnings(profiles)) {
            if self.warnings.insert(warning.clone()) {
                terminal::warn(warning);
            }
        }
        let coverage = diagnostics.coverage(pid, profiles);
        let tables = Vec::from_iter(plan.tables.into_iter().map(Arc::new));
        (image.tables).extend(tables.iter().filter(|table| may_be_reread(table)).cloned());
        let tables = read_tables(&tables, space.as_ref());
        let live = LiveProbes {
            space,
            addresses,
            coverage,
            tables,
            ..live
        };
        let cpus = is_first.then(|| process.cpus());
        // So each thread's state is known by the first hit. One that is held is watched from its release.
        if moment != Moment::Fresh && self.is_wanted(pid) {
            self.watch_threads(pid);
        }
        self.recorder.send(Message::Live(Box::new(live)));
        if let Some(cpus) = cpus {
            (self.recorder).send(Message::Define(Definition::Affinity(Affinity {
                pid,
                cpus,
                quota: cpu_quota(pid),
            })));
        }
        if has_missed {
            self.recorder.lose(pid, stale_ns.unwrap_or(read_ns));
        }
        self.name(pid);
        Ok(())
    }

    /// The process is new or has run another program, and needs a plan of its own. Unless it
    /// `is_held`, its old probes serve until the new ones are live.
    pub fn restart(&mut self, pid: u32, is_held: bool) -> anyhow::Result<()> {
        let Some(tracee) = self.all.get_mut(&pid) else {
            // If it cannot be opened, it has been killed.
            Process::open(pid)
                .into_iter()
                .for_each(|process| self.add(process));
            return Ok(());
        };
        let mut old = std::mem::replace(&mut tracee.image, ProbedImage::of(&tracee.process));
        if tracee.is_recorded {
            self.recorder.send(Message::Replaced { pid });
        }
        if old.is_watched {
            drop(self.scheduler.set_traced(&tracee.process, false));
        }
        // The kernel carries probes over to the new image. There a late removal could lower the
        // wrong copy of a semaphore, and a probe on a call could meet a shadow stack.
        let has_semaphore = old.sites.iter().any(|site| site.semaphore.is_some());
        if has_semaphore && is_held
            || !old.sites.is_empty() && self.planning.fears_calls(&tracee.process)
        {
            Removal::default().add(old.take_links());
        }
        let probed = if is_held {
            Ok(())
        } else {
            self.probe(pid, Moment::Running)
        };
        if !old.sites.is_empty() && !self.is_probed(pid) {
            self.recorder.send(Message::Retire { pid });
        }
        self.removal.add(old.take_links());
        probed
    }

    /// Looks for an exec, for new code, and for the end of the thread that perf events hang on.
    pub fn check(&mut self, pid: u32, is_followed: bool, is_last: bool) -> anyhow::Result<()> {
        let has_slipped = self.has_slipped(pid, false);
        let Some(Tracee { process, image, .. }) = self.all.get_mut(&pid) else {
            return Ok(());
        };
        if (image.memory.as_ref()).is_some_and(|memory| process.has_replaced(memory)) {
            // A followed process is about to report this itself.
            return if is_followed {
                Ok(())
            } else {
                self.restart(pid, false)
            };
        }
        let now_ns = sys::now_ns();
        let own_size = process.code_size(image.anchor.map_or(pid, |(tid, _)| tid));
        let size = (own_size.clone()).or_else(|| process.code_size(process.live_thread(None)?));
        let is_stale = image.stale_ns.is_some();
        let has_grown = size.is_some() && size != image.code_size;
        let leaves_to_hook = image.is_on_way_to_hook(size) && !is_last && !has_slipped;
        match &mut image.anchor {
            Some((_, seen_ns)) if own_size.is_some() => *seen_ns = now_ns,
            &mut Some((tid, seen_ns)) => self.move_anchor(tid, Some(seen_ns))?,
            None => {}
        }
        if (has_grown || is_stale) && !leaves_to_hook {
            self.probe(pid, Moment::Running)
        } else {
            Ok(())
        }
    }

    /// Perf events stop with their thread, so those of thread `from` move to another. If it has
    /// ended already, the process may have had no probes since `seen_ns`.
    pub fn move_anchor(&mut self, from: u32, seen_ns: Option<u64>) -> anyhow::Result<()> {
        let hangs_on =
            |tracee: &&mut Tracee| tracee.image.anchor.is_some_and(|(tid, _)| tid == from);
        if let Some(Tracee {
            process,
            image,
            off,
            ..
        }) = self.all.values_mut().find(hangs_on)
            && let Some(tid) = process.live_thread(Some(from))
            && let needed = image.sites.iter().filter(|site| !site.need.is_over(off))
            && let sites = Vec::from_iter(needed.cloned())
            && let Some(attachment) =
                self.attacher
                    .attach(process, &image.plan.mappings, tid, &sites, &self.recorder)?
        {
            let was_hooked = image.hook.is_placed();
            let (pid, old_links) = (process.pid, image.take_links());
            if was_hooked {
                image.hook = Hook::place(process, tid, &image.plan.mappings, &mut self.attacher);
            }
            (image.sites, image.anchor) = (Vec::new(), None);
            let live = image.adopt(pid, &sites, attachment, true);
            self.recorder.send(Message::Live(Box::new(live)));
            if let Some(since_ns) = seen_ns {
                self.recorder.lose(pid, since_ns);
            }
            self.removal.add(old_links);
        }
        Ok(())
    }

    /// Removes the probes that only `switches` needed.
    pub fn switch_off(&mut self, pid: u32, switches: Vec<Switch>) {
        if let Some(Tracee { image, off, .. }) = self.all.get_mut(&pid) {
            off.extend(switches);
            let spare = image.links.extract_if(.., |(need, _)| need.is_over(off));
            self.removal.add(spare.map(|(_, link)| link).collect());
        }
    }

    /// Reads the process's tables once more, and lets the drain catch up, while its memory is still
    /// there. The drain may be too busy for that, so the tables are not left to it.
    pub fn take_last_look(&mut self, pid: u32) {
        let Some(Tracee { process, image, .. }) =
            self.all.get(&pid).filter(|_| self.is_probed(pid))
        else {
            return;
        };
        let space = AddressSpace::of_live(process, &image.plan.mappings);
        let tables = read_tables(&image.tables, space.as_ref());
        let (done, finished) = mpsc::channel();
        self.recorder.send(Message::LastLook { pid, tables, done });
        // A stalled disk must not hold this process for long, nor the next one at all.
        let is_stalled = (self.last_look.as_ref())
            .is_some_and(|look| look.try_recv() == Err(TryRecvError::Empty));
        if !is_stalled {
            let _ = self.last_look.insert(finished).recv_timeout(LAST_LOOK);
        }
    }

    /// A process `is_named` if the user gave its pid or its command.
    pub fn exited(&mut self, pid: u32, status: Option<ExitStatus>, is_named: bool) {
        let is_wanted = self.is_wanted(pid);
        let Some(mut tracee) = self.all.remove(&pid) else {
            return;
        };
        let (time_ns, signal) = (sys::now_ns(), status.and_then(|status| status.signal()));
        if tracee.is_recorded || is_named {
            let status = status.and_then(|status| status.code());
            (self.recorder).send_at(
                time_ns,
                Message::Exited(Exit {
                    pid,
                    time_ns,
                    status,
                    signal,
                }),
            );
        }
        // A command's children come and go, so of those only a crash is news.
        if (is_named || signal.is_some()) && is_wanted && !self.all.is_empty() {
            self.trigger(Reason::Exit, format!("process {pid} ended"));
        }
        self.removal.add(tracee.image.take_links());
        self.attacher.ids.release(pid);
    }

    /// Has a flight recorder write what it holds.
    pub fn trigger(&self, reason: Reason, cause: String) {
        let due_ns = sys::now_ns();
        (self.recorder).send(Message::Trigger(Trigger {
            due_ns,
            reason,
            cause,
        }));
    }
}

fn read_tables(tables: &[Arc<RuntimeTable>], space: Option<&AddressSpace>) -> Vec<TableRows> {
    let gone = AddressSpace::default();
    let read = |table| TableRows::read(table, space.unwrap_or(&gone));
    tables.iter().map(read).collect()
}
