//! Loads the programs behind the kernel's view, and tells them which processes to record.
//!
//! They have an object and rings of their own, so a kernel that refuses them still takes probes, and
//! a flood of switches leaves the probes' rings alone.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::Context;
use perf_event::Builder;
use perf_event::events::Software;
use trace_format::definition::KernelView;
use tracer_abi::MAX_RINGS;
use tracer_abi::kernel::{Settings, TaskOffsets};
use zerocopy::IntoBytes;

use super::links::Link;
use super::object::Object;
use super::{btf, requirements};
use crate::process::Process;
use crate::sys::bpf::{self, Hook};
use crate::sys::{Losses, Ring};

/// Rebuilt from `tracer-ebpf/` by `scripts/build-bpf`.
static OBJECT: &[u8] = aya::include_bytes_aligned!("scheduler.bpf.o");

const TRACEPOINTS: [&str; 4] = [
    "sched_switch",
    "sched_waking",
    "sched_wakeup",
    "sched_process_exit",
];

/// On a larger machine, CPUs share rings.
const MOST_RINGS: usize = MAX_RINGS / 8;

/// This holds a few whole stacks.
const SMALLEST_RING: u32 = 64 << 10;

const NO_STACKS: &str = "this kernel can hang when BPF copies a stack, so samples and sleeps have only their innermost function. Linux 6.1.38 and 6.4 have the fix";

/// What the user wants of the kernel's view.
#[derive(Clone, Copy, PartialEq)]
pub enum KernelRequest {
    Nothing,
    /// The rate is in hertz, and 0 for no samples.
    Scheduling {
        sample_rate: u32,
    },
}

/// The session's half. Without programs it records nothing, and its `view` says why.
#[derive(Default)]
pub struct Scheduler {
    pub view: KernelView,
    /// What the user asked for, and will not get.
    pub shortfall: Option<String>,
    pub links: Vec<Link>,
    programs: Option<Programs>,
}

struct Programs {
    traced: OwnedFd,
    roll_call: OwnedFd,
    cpus: Vec<u32>,
}

/// The drain's half.
#[derive(Default)]
pub struct KernelRings {
    pub rings: Vec<Ring>,
    pub losses: Option<Losses>,
}

impl Scheduler {
    /// `ring_size` is that of the probes' rings.
    pub fn load(request: KernelRequest, ring_size: u32) -> (Self, KernelRings) {
        let (reason, shortfall) = match request {
            KernelRequest::Nothing => ("--no-kernel was given".to_owned(), None),
            KernelRequest::Scheduling { sample_rate } => {
                match Self::try_load(sample_rate, (ring_size / 2).max(SMALLEST_RING)) {
                    Ok(halves) => return halves,
                    Err(error) => {
                        let reason = first_line(&error);
                        let shortfall = format!("there will be no switches or samples: {error:#}");
                        (reason, Some(shortfall))
                    }
                }
            }
        };
        let view = KernelView {
            no_scheduling: Some(reason.clone()),
            no_samples: Some(reason),
        };
        let scheduler = Self {
            view,
            shortfall,
            ..Self::default()
        };
        (scheduler, KernelRings::default())
    }

    pub fn is_working(&self) -> bool {
        self.programs.is_some()
    }

    /// Has the threads of `process` recorded, or no longer. It fails if the process has gone.
    pub fn set_traced(&self, process: &Process, is_traced: bool) -> io::Result<()> {
        let programs = self.programs.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let mark = is_traced.then_some(process.pid);
        bpf::store(programs.traced.as_fd(), process.pidfd(), mark)
    }

    /// Gives a record to each traced thread that is on a CPU, which `/proc` does not tell from one
    /// that waits for a CPU.
    pub fn call_roll(&self) {
        if let Some(Programs {
            roll_call, cpus, ..
        }) = &self.programs
        {
            // It fails for a CPU that has gone offline, where nothing runs.
            (cpus.iter()).for_each(|cpu| drop(bpf::run_on(roll_call.as_fd(), *cpu)));
        }
    }

    fn try_load(sample_rate: u32, ring_size: u32) -> anyhow::Result<(Self, KernelRings)> {
        let cpus = aya::util::online_cpus().map_err(|(_, error)| error)?;
        let ring_count = cpus.len().next_power_of_two().min(MOST_RINGS) as u32;
        let copies_stacks = requirements::can_copy_stacks();
        let stack_room = if copies_stacks { ring_size } else { 0 };
        let settings = Settings {
            ring_mask: ring_count - 1,
            sleep_stacks_below: stack_room / 16,
            sample_stacks_below: stack_room / 2,
            task: task_offsets()?,
            pid_namespace: btf::pid_namespace()?,
            memory_to_stack_start: btf::offset("mm_struct", &["start_stack"])?,
        };
        let mut object = Object::new(OBJECT, settings.as_bytes())?;
        let rings = KernelRings {
            rings: object.make_rings(ring_count, ring_size)?,
            losses: Some(object.losses(1)?),
        };
        let mut scheduler = Self {
            shortfall: (!copies_stacks).then(|| NO_STACKS.to_owned()),
            ..Self::default()
        };
        for name in TRACEPOINTS {
            let btf_id = btf::tracepoint(name)?;
            let program = object.load(name, Hook::Tracepoint { btf_id })?;
            let link = bpf::link_tracepoint(program.as_fd());
            (scheduler.links).push(link.with_context(|| format!("cannot attach to {name}"))?);
        }
        match (sample_rate > 0).then(|| start_timers(&object, &cpus, sample_rate)) {
            Some(Ok(links)) => scheduler.links.extend(links),
            Some(Err(error)) => {
                scheduler.view.no_samples = Some(first_line(&error));
                scheduler.shortfall = Some(format!("there will be no samples: {error:#}"));
            }
            None => scheduler.view.no_samples = Some("--sample-rate was 0".to_owned()),
        }
        scheduler.programs = Some(Programs {
            traced: object.map("TRACED")?.fd().as_fd().try_clone_to_owned()?,
            roll_call: object.load("roll_call", Hook::OnDemand)?,
            cpus,
        });
        Ok((scheduler, rings))
    }
}

/// A timer that followed each thread would be set anew at each of its switches, which is dear.
fn start_timers(object: &Object, cpus: &[u32], rate: u32) -> anyhow::Result<Vec<Link>> {
    let program = object.load("sample", Hook::Timer)?;
    let mut builder = Builder::new(Software::CPU_CLOCK);
    builder.any_pid().include_kernel().include_hv();
    builder.sample_period(1_000_000_000 / u64::from(rate));
    builder.enabled(true).attrs_mut().set_exclude_idle(1);
    let start = |cpu: &u32| {
        let timer = builder.one_cpu(*cpu as usize).build()?;
        bpf::link_event(program.as_fd(), &timer, 0)
    };
    let links: io::Result<_> = cpus.iter().map(start).collect();
    links.context("the kernel refused a timer (perf_event_open)")
}

fn task_offsets() -> anyhow::Result<TaskOffsets> {
    let offset = |field| btf::offset("task_struct", &[field]);
    Ok(TaskOffsets {
        id: offset("pid")?,
        leader: offset("group_leader")?,
        state: offset("__state")?,
        exit_state: offset("exit_state")?,
        flags: offset("flags")?,
        on_cpu: offset("on_cpu")?,
        memory: offset("mm")?,
        policy: offset("policy")?,
        runtime: btf::offset("task_struct", &["se", "sum_exec_runtime"])?,
        earlier_runtime: btf::offset("task_struct", &["se", "prev_sum_exec_runtime"])?,
        thread_pointer: btf::thread_pointer_offset()?,
    })
}

/// The verifier's log is for the terminal, and not for each report.
fn first_line(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    text.lines().next().unwrap_or_default().to_owned()
}
