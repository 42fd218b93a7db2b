//! What both objects need: rings, the count of losses, and reading the kernel's own memory.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::btf_maps::RingBuf;
use aya_ebpf::helpers::bpf_probe_read_kernel;
use tracer_abi::{Losses, PidNamespace};

/// The loader makes the rings; this size is only their template's.
pub type Ring = RingBuf<u8, 4096>;

/// A wake-up would nearly double the cost of a hit, so the tracer drains on a timer.
pub const NO_WAKEUP: u64 = BPF_RB_NO_WAKEUP as u64;

/// The kernel's `MAX_PID_NS_LEVEL`.
const MAX_NAMESPACE_DEPTH: u64 = 32;

/// The kernel's `struct upid`: a thread's id in one of the namespaces that enclose it.
#[repr(C)]
struct NamespacedId {
    id: u32,
    namespace: u64,
}

/// The id of the thread whose `task_struct` is at `task`, in the tracer's pid namespace.
#[inline(always)]
pub fn namespaced_id(task: u64, tracer: &PidNamespace) -> Option<u32> {
    let pid: u64 = kernel(task + u64::from(tracer.task_to_pid))?;
    let numbers = pid + u64::from(tracer.pid_to_numbers);
    for level in 1..MAX_NAMESPACE_DEPTH + 1 {
        let entry: NamespacedId = kernel(numbers + level * size_of::<NamespacedId>() as u64)?;
        if kernel::<u32>(entry.namespace + u64::from(tracer.namespace_to_inode))? == tracer.inode {
            return Some(entry.id);
        }
    }
    None
}

#[inline(always)]
pub fn kernel<T>(address: u64) -> Option<T> {
    // SAFETY: the helper fails on a bad address, and `T` is only ever made of integers.
    unsafe { bpf_probe_read_kernel(address as *const T) }.ok()
}

#[inline(always)]
pub fn count_loss<const SITES: usize>(losses: Option<*mut Losses<SITES>>, site: u32, time_ns: u64) {
    let Some(losses) = losses else {
        return;
    };
    let site = site as usize % SITES;
    // SAFETY: `losses` is a map's value, and `site` is in range. Two threads may race to set
    // `since_ns`; both times precede the end of either record, which is all that a gap needs.
    unsafe {
        atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(&raw mut (*losses).by_site[site], 1);
        let since = &raw mut (*losses).since_ns;
        if since.read_volatile() == 0 {
            since.write_volatile(time_ns);
        }
    }
}

/// The kernel lends its memory-reading helpers only to programs that may be used under the GPL.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}
