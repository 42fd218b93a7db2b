//! The main thread's part of a recording: its processes, its timers, its start and its end.

mod probing;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use trace_format::Definition;
use trace_format::definition::{self, Exit};

use super::closing::{self, Removal, Wait};
use super::dispatch::Dispatch;
use super::drain::Drain;
use super::flight::{Reason, Trigger};
use super::governor::Governor;
use super::recorder::{Message, Notice, Recorder};
use super::status::{self, Status};
use super::tracee::{Attacher, Tracee};
use super::{Destination, Survey};
use crate::kernel::{Kernel, Link, Method, sys};
use crate::target::Process;
use crate::terminal;

/// How often each process is checked for new libraries, and the most time that a check may take
/// out of each such interval.
const TICK: Duration = Duration::from_millis(50);
const TICK_FOR_EACH_PROCESS: Duration = Duration::from_millis(5);

const LAST_LOOK: Duration = Duration::from_millis(200);
/// This many perf events take seconds to close.
const SLOW_REMOVAL: u32 = 50;

pub struct Session {
    pub survey: Survey,
    tracees: BTreeMap<u32, Tracee>,
    attacher: Attacher,
    recorder: Recorder,
    status: Status,
    is_launched: bool,
    duration: Option<Duration>,
    next_tick_ns: u64,
    notices: Receiver<Notice>,
    /// Those that would write over the live view.
    held_warnings: Vec<String>,
    /// Open until the drain thread has taken the latest last look.
    last_look: Option<Receiver<()>>,
    own_links: Vec<Link>,
    removal: Removal,
}

pub struct Settings {
    pub ring_size: u32,
    pub method: Option<Method>,
    pub duration: Option<Duration>,
    /// As a share of a thread's time.
    pub max_overhead: Option<f64>,
    pub is_quiet: bool,
    pub is_launched: bool,
}

impl Session {
    pub fn new(
        survey: Survey,
        destination: Destination,
        settings: &Settings,
    ) -> anyhow::Result<Self> {
        // With perf events, every probe takes a descriptor.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let Kernel {
            program,
            rings,
            losses,
            method,
            costs,
            links,
        } = Kernel::load(settings.ring_size, settings.method)?;
        let (to_session, notices) = mpsc::channel();
        let governor = Governor::new(costs, settings.max_overhead, to_session);
        let dispatch = Dispatch::new(survey.planner.clone(), governor);
        let drain = |inbox| Drain::new((rings, settings.ring_size), losses, dispatch, inbox);
        Ok(Self {
            recorder: Recorder::new(destination, drain),
            survey,
            tracees: BTreeMap::new(),
            attacher: Attacher {
                program,
                method,
                last_site: 0,
                may_switch_off: settings.max_overhead.is_some(),
            },
            status: Status::new(settings.is_quiet),
            is_launched: settings.is_launched,
            duration: settings.duration,
            next_tick_ns: 0,
            notices,
            held_warnings: Vec::new(),
            last_look: None,
            own_links: links,
            removal: Removal::default(),
        })
    }

    pub fn adopt(&mut self, process: Process) {
        self.tracees.insert(process.pid, Tracee::new(process));
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.tracees.values().map(|it| &it.subject.process)
    }

    pub fn pidfds(&self) -> Vec<BorrowedFd<'_>> {
        self.processes().map(Process::pidfd).collect()
    }

    pub fn probe_count(&self, pid: u32) -> usize {
        self.tracees.get(&pid).map_or(0, |it| it.sites.len())
    }

    pub fn has_started(&self) -> bool {
        self.recorder.started_ns.is_some()
    }

    /// Makes the file, and tells the user, even if nothing is probed yet.
    pub fn start(&mut self) -> anyhow::Result<()> {
        self.recorder.start()?;
        if self.status.begin() {
            let profiles: BTreeSet<_> = self
                .tracees
                .values()
                .flat_map(|it| it.subject.findings.profiles())
                .collect();
            let names = profiles
                .into_iter()
                .map(|it| &*self.survey.planner.profiles[it].name)
                .filter(|it| !it.is_empty());
            let runtimes: String = names.map(|it| format!("{it}, ")).collect();
            let probes: usize = self.tracees.values().map(|it| it.sites.len()).sum();
            status::say_recording(
                &self.recorder.destination,
                &format!("{runtimes}{probes} probes"),
            );
        }
        Ok(())
    }

    /// Puts the process's command in the trace. Others that were followed stay out of it.
    pub fn name_process(&self, pid: u32) {
        let command = self
            .tracees
            .get(&pid)
            .map(|it| it.subject.process.command());
        if let Some(command) = command.filter(|it| !it.is_empty()) {
            self.recorder
                .define(Definition::Process(definition::Process {
                    pid,
                    command,
                    launched: self.is_launched,
                }));
        }
    }

    /// The process is new or has run another program, and needs a plan of its own.
    pub fn restart(&mut self, pid: u32) {
        // What is off stays off for as long as the process lives.
        let off = self.tracees.get(&pid).map(|it| it.off.clone());
        self.release(pid);
        // If it cannot be opened, it has been killed.
        if let Ok(process) = Process::open(pid) {
            let mut tracee = Tracee::new(process);
            tracee.off = off.unwrap_or_default();
            self.tracees.insert(pid, tracee);
        }
    }

    /// Reads the process's tables once more, while its memory is still there.
    pub fn is_exiting(&mut self, pid: u32) {
        let is_stalled =
            (self.last_look.as_ref()).is_some_and(|it| it.try_recv() == Err(TryRecvError::Empty));
        if self.probe_count(pid) > 0 && !is_stalled {
            let (done, finished) = mpsc::channel();
            self.recorder.send(Message::LastLook { pid, done });
            // A stalled disk must not hold this process for long, nor the next one at all.
            let _ = self.last_look.insert(finished).recv_timeout(LAST_LOOK);
        }
    }

    pub fn exited(&mut self, pid: u32, status: Option<ExitStatus>, is_named: bool) {
        let time_ns = sys::now_ns();
        // A command's children come and go, so of those only a crash is news.
        let is_news = is_named || status.is_some_and(|it| it.signal().is_some());
        if is_news && self.probe_count(pid) > 0 && self.tracees.len() > 1 {
            self.trigger(Reason::Exit, format!("process {pid} ended"));
        }
        if self.probe_count(pid) > 0 || is_named {
            let (status, signal) = (
                status.and_then(|it| it.code()),
                status.and_then(|it| it.signal()),
            );
            self.recorder.define(Definition::Exit(Exit {
                pid,
                time_ns,
                status,
                signal,
            }));
            self.recorder.send(Message::Gone { pid, time_ns });
        }
        self.release(pid);
    }

    /// Has a flight recorder write what it holds.
    pub fn write_window(&self) {
        self.trigger(Reason::Signal, "a signal asked for them".to_owned());
    }

    /// How long the caller may sleep before the next [`Self::tick`].
    pub fn pause(&self) -> Duration {
        let wake_ns = self
            .deadline_ns()
            .map_or(self.next_tick_ns, |it| it.min(self.next_tick_ns));
        Duration::from_nanos(wake_ns.saturating_sub(sys::now_ns()))
    }

    /// Does what is due, and returns the reason if recording should stop. Processes for which
    /// `is_held` are sure to report their own libraries.
    pub fn tick(&mut self, is_held: impl Fn(u32) -> bool) -> anyhow::Result<Option<&'static str>> {
        let now_ns = sys::now_ns();
        if self.deadline_ns().is_some_and(|it| it <= now_ns) {
            return Ok(Some("duration"));
        }
        if now_ns >= self.next_tick_ns {
            self.next_tick_ns = now_ns
                + TICK
                    .max(TICK_FOR_EACH_PROCESS * self.tracees.len() as u32)
                    .as_nanos() as u64;
            let pids: Vec<_> = self
                .tracees
                .keys()
                .copied()
                .filter(|it| !is_held(*it))
                .collect();
            pids.into_iter()
                .try_for_each(|pid| self.check(pid, now_ns))?;
            self.heed_notices();
            self.attacher.program.print_log();
            self.status.update(&self.recorder.progress, now_ns);
        }
        // The file has its own reason, or none.
        Ok(self.recorder.has_ended().then_some("error"))
    }

    /// Finishes the file. Returns the probes' removal, which goes on by itself, so that the caller
    /// can keep serving a launched command.
    pub fn stop(mut self, reason: &str, wait: impl Wait) -> (anyhow::Result<()>, Removal) {
        self.recorder.stop(reason);
        terminal::clear_status();
        let mut links = std::mem::take(&mut self.own_links);
        let tracees = self.tracees.values_mut();
        links.extend(tracees.flat_map(|it| it.retire_probes(u64::MAX)));
        let written = closing::await_file(&mut self.recorder, &mut links, &mut self.removal, wait);
        self.heed_notices();
        self.held_warnings.iter().for_each(terminal::warn);
        if let Destination::File(output) = &self.recorder.destination
            && written.is_ok()
            && self.has_started()
        {
            status::sum_up(&self.recorder.progress, output.path());
        }
        if self.attacher.method == Method::Perf && self.attacher.last_site >= SLOW_REMOVAL {
            terminal::say("removing this many probes takes the kernel a while");
        }
        self.removal.add(links);
        let unmet = self.survey.unmet().map(|it| anyhow::Error::msg(it.message));
        (written.and(unmet.map_or(Ok(()), Err)), self.removal)
    }

    fn trigger(&self, reason: Reason, cause: String) {
        self.recorder.send(Message::Trigger(Trigger {
            due_ns: sys::now_ns(),
            reason,
            cause,
        }));
    }

    fn heed_notices(&mut self) {
        let is_on_screen = matches!(self.recorder.destination, Destination::Screen(_));
        for notice in self.notices.try_iter() {
            match notice {
                Notice::Warning(warning) if is_on_screen => self.held_warnings.push(warning),
                Notice::Warning(warning) => terminal::warn(warning),
                Notice::SwitchedOff { pid, switches } => {
                    if let Some(tracee) = self.tracees.get_mut(&pid) {
                        self.removal.add(tracee.switch_off(switches));
                    }
                }
            }
        }
    }

    fn deadline_ns(&self) -> Option<u64> {
        let duration_ns = u64::try_from(self.duration?.as_nanos()).ok()?;
        self.status.began_ns()?.checked_add(duration_ns)
    }

    fn release(&mut self, pid: u32) {
        if let Some(mut tracee) = self.tracees.remove(&pid) {
            self.removal.add(tracee.retire_probes(sys::now_ns()));
        }
    }
}
