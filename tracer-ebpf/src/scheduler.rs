//! The programs behind the kernel's view: the switches, wake-ups and samples of traced threads.
//!
//! They run for every thread of the host, so each first asks whether its thread is traced. Those that copy
//! a stack run with interrupts off, so one scratch record for each CPU is enough.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "core has no atomic add for this target")]

mod common;
mod task;

use core::mem::offset_of;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_RB_AVAIL_DATA};
use aya_ebpf::btf_maps::{Array, ArrayOfMaps, PerCpuArray};
use aya_ebpf::helpers::generated::{
    bpf_get_smp_processor_id, bpf_ktime_get_ns, bpf_probe_read_user, bpf_ringbuf_query,
};
use aya_ebpf::macros::{btf_map, btf_tracepoint, perf_event, raw_tracepoint};
use aya_ebpf::programs::{BtfTracePointContext, PerfEventContext, RawTracePointContext};
use tracer_abi::kernel::{Header, MAX_STACK, Registers, flag, kind, state};
use tracer_abi::{Losses, MAX_RINGS};

use crate::common::{NO_WAKEUP, Ring};
use crate::task::{Task, Thread, settings};

const PAGE: usize = 4096;

#[btf_map]
static RINGS: ArrayOfMaps<Ring, MAX_RINGS> = ArrayOfMaps::new();

#[btf_map]
static LOSSES: Array<Losses<1>, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

#[btf_map]
static SCRATCH: PerCpuArray<StackRecord, 1> = PerCpuArray::new();

/// The traced thread that was seen to get this CPU and still has it, or 0.
#[btf_map]
static RUNNING: PerCpuArray<u32, 1> = PerCpuArray::new();

#[repr(C)]
struct StackRecord {
    header: Header,
    registers: Registers,
    /// The verifier cannot tell that the last page's copy stays within [`MAX_STACK`].
    stack: [u8; MAX_STACK + PAGE],
}

#[btf_tracepoint(function = "sched_switch")]
pub fn sched_switch(context: BtfTracePointContext) -> u32 {
    let [old, new] = [1, 2].map(|index| Task::argument(&context, index));
    let mut time_ns = 0;
    if let Some(thread) = old.traced() {
        time_ns = now_ns();
        // A kernel may pass over this program at some switches, and count nothing.
        if replace_running(0) != thread.tid
            && let Some(turn_ns) = old.turn_ns()
        {
            write(&thread.header(time_ns.saturating_sub(turn_ns), kind::RUN, cpu()));
        }
        // A thread that was about to sleep can be preempted, and one that yields has no state.
        let (is_preempted, state) = (context.arg::<u64>(0) as u8 != 0, old.state());
        if is_preempted || state == 0 {
            write(&thread.header(time_ns, kind::PREEMPT, 0));
        } else {
            let is_held = state & state::TRACED != 0;
            let stacks_below = if is_held {
                0
            } else {
                settings().sleep_stacks_below
            };
            write_with_stack(thread.header(time_ns, kind::SLEEP, state), stacks_below);
        }
    }
    if let Some(thread) = new.traced() {
        run(&thread, if time_ns == 0 { now_ns() } else { time_ns });
    }
    0
}

/// Only here is the current thread the waker: the rest of a wake-up may happen on another CPU.
#[btf_tracepoint(function = "sched_waking")]
pub fn sched_waking(context: BtfTracePointContext) -> u32 {
    let current = Task::current();
    if let Some(thread) = Task::argument(&context, 0).traced()
        && let Some(waker) = current.traced()
        && current.is_calling(context.as_ptr())
    {
        write(&thread.header(now_ns(), kind::WAKING, waker.tid));
    }
    0
}

#[btf_tracepoint(function = "sched_wakeup")]
pub fn sched_wakeup(context: BtfTracePointContext) -> u32 {
    let task = Task::argument(&context, 0);
    if let Some(thread) = task.traced() {
        let mut header = thread.header(now_ns(), kind::WAKE, 0);
        if task.is_on_cpu() {
            header.flags |= flag::ON_CPU;
        }
        write(&header);
    }
    0
}

#[btf_tracepoint(function = "sched_process_exit")]
pub fn sched_process_exit(context: BtfTracePointContext) -> u32 {
    if let Some(thread) = Task::argument(&context, 0).traced() {
        write(&thread.header(now_ns(), kind::EXIT, 0));
    }
    0
}

/// Each CPU has a timer of its own, which knows nothing of when threads run, and so favours none.
#[perf_event]
pub fn sample(context: PerfEventContext) -> u32 {
    let task = Task::current();
    if let Some(thread) = task.traced() {
        // SAFETY: the context is the kernel's own.
        let (ip, period_ns) = unsafe { ((*context.ctx).regs.rip, (*context.ctx).sample_period) };
        let mut header = thread.header(now_ns(), kind::SAMPLE, period_ns as u32);
        if ip.cast_signed() < 0 {
            header.flags |= flag::IN_KERNEL;
        }
        write_with_stack(header, settings().sample_stacks_below);
    }
    0
}

/// The tracer runs this once on each CPU, to find the threads that are on one already.
#[raw_tracepoint]
pub fn roll_call(_: RawTracePointContext) -> u32 {
    if let Some(thread) = Task::current().traced() {
        run(&thread, now_ns());
    }
    0
}

#[inline(always)]
fn run(thread: &Thread, time_ns: u64) {
    replace_running(thread.tid);
    write(&thread.header(time_ns, kind::RUN, cpu()));
}

#[inline(always)]
fn replace_running(tid: u32) -> u32 {
    // SAFETY: the value is this CPU's own.
    (RUNNING.get_ptr_mut(0)).map_or(0, |running| unsafe { running.replace(tid) })
}

#[inline(always)]
fn write(header: &Header) {
    if ring().is_none_or(|ring| ring.output_untyped::<Header>(header, NO_WAKEUP).is_err()) {
        common::count_loss(LOSSES.get_ptr_mut(0), 0, header.time_ns);
    }
}

/// Adds the current thread's registers, and its stack if the ring holds less than `stacks_below`.
#[inline(always)]
fn write_with_stack(header: Header, stacks_below: u32) {
    let (Some(ring), Some(record)) = (ring(), SCRATCH.get_ptr_mut(0)) else {
        return;
    };
    // SAFETY: the record is this CPU's, where nothing else runs meanwhile.
    let record = unsafe { &mut *record };
    let task = Task::current();
    (record.header, record.registers) = (header, task.registers());
    let map = core::ptr::from_ref(ring).cast_mut().cast();
    // SAFETY: the map is a ring.
    let held = unsafe { bpf_ringbuf_query(map, BPF_RB_AVAIL_DATA.into()) };
    let mut len = offset_of!(StackRecord, stack);
    if held < stacks_below.into() && header.flags & flag::EXITING == 0 {
        let sp = record.registers.sp;
        len += copy_stack(&mut record.stack, sp, task.stack_depth(sp));
    }
    // SAFETY: the record is at least this long, and has no padding.
    let bytes = unsafe { core::slice::from_raw_parts(core::ptr::from_ref(record).cast(), len) };
    if ring.output_untyped::<[u8]>(bytes, NO_WAKEUP).is_err() {
        common::count_loss(LOSSES.get_ptr_mut(0), 0, header.time_ns);
    }
}

/// Copies whole words, a page at a time, and returns how many bytes came before the first page that
/// is not there.
#[inline(always)]
fn copy_stack(copy: &mut [u8; MAX_STACK + PAGE], sp: u64, depth: usize) -> usize {
    let (wanted, mut done) = (depth.min(MAX_STACK), 0);
    for _ in 0..=MAX_STACK / PAGE {
        if done >= wanted {
            break;
        }
        let address = sp + done as u64;
        let len = bounded(wanted - done, PAGE - address as usize % PAGE);
        let to = copy.as_mut_ptr().wrapping_add(bounded(done, MAX_STACK));
        // SAFETY: `copy` has room for a page after `MAX_STACK`, and the helper fails on a bad address.
        if unsafe { bpf_probe_read_user(to.cast(), bounded(len, PAGE) as u32, address as _) } != 0 {
            break;
        }
        done += len;
    }
    bounded(done, MAX_STACK) & !7
}

/// The compiler would drop a limit that it can prove, and that the verifier cannot.
#[inline(always)]
fn bounded(value: usize, limit: usize) -> usize {
    // SAFETY: it reads a local.
    unsafe { (&raw const value).read_volatile() }.min(limit)
}

/// A ring for each CPU has no lock to wait for. A thread's records still merge in order, since
/// each is finished before the scheduler does what leads to the next.
#[inline(always)]
fn ring() -> Option<&'static Ring> {
    RINGS.get(cpu() & settings().ring_mask)
}

#[inline(always)]
fn cpu() -> u32 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_smp_processor_id() }
}

#[inline(always)]
fn now_ns() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}
