//! Makes a thread stop for the tracer, by a signal that only ptrace can notice.
//!
//! The thread is on its way back from the probe, so no system call is interrupted. If the tracer
//! dies before it has discarded the signal, the kernel does, since the program has no handler.

use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::helpers::generated::bpf_send_signal_thread;
use aya_ebpf::macros::btf_map;
use tracer_abi::{HOLD_SIGNAL, HOLD_SLOTS, HoldOffsets};

use crate::common::kernel;
use crate::thread::task_field;

/// Any higher value of a handler is a function.
const SIG_IGN: u64 = 1;

#[btf_map]
static HOLD_OFFSETS: Array<HoldOffsets, 1> = Array::new();

/// For each slot, when a main thread last had to be let through, and when any other did.
#[btf_map]
static UNHELD: Array<[u64; 2], HOLD_SLOTS> = Array::new();

#[inline(always)]
pub fn this_thread(slot: u32, time_ns: u64) {
    // SAFETY: the helper takes no pointers.
    let is_held =
        is_unnoticed() == Some(true) && unsafe { bpf_send_signal_thread(HOLD_SIGNAL) } == 0;
    if !is_held && let Some(unheld_ns) = UNHELD.get_ptr_mut(slot) {
        let ids = bpf_get_current_pid_tgid();
        let is_other = ids >> 32 != ids & 0xffff_ffff;
        // SAFETY: it is a map's value. Of two threads that race, either time will do.
        unsafe { (&raw mut (*unheld_ns)[usize::from(is_other)]).write_volatile(time_ns) };
    }
}

/// Whether the signal would reach ptrace at once, and could never reach the program.
#[inline(always)]
fn is_unnoticed() -> Option<bool> {
    let offsets = HOLD_OFFSETS.get(0)?;
    let is_followed = task_field::<u32>(offsets.task_to_ptrace)? != 0;
    let is_blocked = task_field::<u64>(offsets.task_to_blocked)? >> (HOLD_SIGNAL - 1) & 1 == 1;
    let handlers = task_field::<u64>(offsets.task_to_handlers)?;
    let handler = kernel::<u64>(handlers + u64::from(offsets.handlers_to_handler))?;
    Some(is_followed && !is_blocked && handler <= SIG_IGN)
}
