//! System calls that no crate in use wraps as the tracer needs.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::LazyLock;

use aya_obj::generated::{bpf_attr, bpf_cmd, perf_event_attr};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::ForkResult;

/// The clock of BPF timestamps: the host's monotonic one, whatever our time namespace says.
pub fn now_ns() -> u64 {
    static NAMESPACE_OFFSET_NS: LazyLock<i64> = LazyLock::new(|| {
        let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
        match offsets.split_whitespace().collect::<Vec<_>>()[..] {
            ["monotonic", seconds, nanos, ..] => {
                seconds.parse().unwrap_or(0) * 1_000_000_000 + nanos.parse().unwrap_or(0)
            }
            _ => 0,
        }
    });
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("every kernel has this clock");
    (now.tv_sec() * 1_000_000_000 + now.tv_nsec() - *NAMESPACE_OFFSET_NS).cast_unsigned()
}

/// A handle that names this process even after its pid is reused, and is readable once it exits.
pub fn pidfd_open(pid: u32) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointers.
    new_fd(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })
}

/// Whether two processes have one address space, as after `vfork`.
pub fn share_memory(a: u32, b: u32) -> bool {
    const KCMP_VM: libc::c_int = 1;
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_kcmp, a, b, KCMP_VM, 0, 0) == 0 }
}

/// Returns the child's pid, and `None` in the child.
pub fn fork() -> anyhow::Result<Option<u32>> {
    let threads = procfs::process::Process::myself()?.stat()?.num_threads;
    anyhow::ensure!(
        threads == 1,
        "a command must be launched before any thread is"
    );
    // SAFETY: with no other thread, no lock is held, and the child may run any code.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child.as_raw().cast_unsigned()),
        ForkResult::Child => None,
    })
}

/// Empties this thread's capability sets. The ambient one cannot exceed them, so it empties too.
pub fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    let sets = [[0u32; 3]; 2];
    // SAFETY: these are the layouts of a header and of the two halves of the three sets.
    let result = unsafe { libc::syscall(libc::SYS_capset, &raw mut header, &raw const sets) };
    Ok(nix::Error::result(result).map(drop)?)
}

pub(super) fn zeroed_bpf_attr() -> bpf_attr {
    // SAFETY: the union holds only integers, and the kernel wants its unused bytes to be zero.
    unsafe { std::mem::zeroed() }
}

/// Runs a `bpf` command that returns a descriptor.
///
/// # Safety
///
/// Each address in `attr` must be valid for the length that `attr` gives it.
pub(super) unsafe fn bpf(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: `attr` has the stated size, and the caller answers for what it points to.
    new_fd(unsafe {
        libc::syscall(
            libc::SYS_bpf,
            command as libc::c_int,
            &raw mut *attr,
            size_of::<bpf_attr>(),
        )
    })
}

/// Opens a uprobe event at `offset` in the file at `path`, for the address space of thread `tid`.
pub(super) fn open_uprobe(
    path: &std::ffi::CStr,
    offset: u64,
    semaphore_offset: u64,
    tid: u32,
) -> io::Result<OwnedFd> {
    const PERF_FLAG_FD_CLOEXEC: libc::c_ulong = 8;
    const SEMAPHORE_SHIFT: u32 = 32;

    let event_type =
        std::fs::read_to_string("/sys/bus/event_source/devices/uprobe/type").map_err(|_| {
            io::Error::other("the kernel lacks CONFIG_UPROBE_EVENTS, or /sys is not mounted")
        })?;
    // SAFETY: the struct holds only integers.
    let mut attr: perf_event_attr = unsafe { std::mem::zeroed() };
    attr.size = size_of::<perf_event_attr>() as u32;
    attr.type_ = event_type.trim().parse().map_err(io::Error::other)?;
    attr.config = semaphore_offset << SEMAPHORE_SHIFT;
    attr.__bindgen_anon_3.config1 = path.as_ptr() as u64;
    attr.__bindgen_anon_4.config2 = offset;
    // SAFETY: `attr` and `path` outlive the call.
    new_fd(unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &raw const attr,
            tid,
            -1,
            -1,
            PERF_FLAG_FD_CLOEXEC,
        )
    })
}

fn new_fd(result: libc::c_long) -> io::Result<OwnedFd> {
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result as libc::c_int) })
}
