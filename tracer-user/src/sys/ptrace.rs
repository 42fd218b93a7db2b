//! The few ptrace requests that the tracer needs.
//!
//! A seized thread is let go by the kernel when the tracer ends, however it ends. Nothing here
//! writes to a tracee's memory. Signals stay raw numbers, because a tracee may get real-time ones.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// Why a thread has stopped, or that it has ended.
#[derive(Clone, Copy, Debug)]
pub enum Status {
    Ended(ExitStatus),
    /// A signal is about to be delivered.
    Signal(i32),
    /// Job control has stopped it.
    JobStop,
    /// It is new, or job control has continued it.
    Started,
    Syscall,
    Exec,
    Exiting,
    /// It has made a thread or a process, which reports for itself.
    Spawned,
}

#[derive(Clone, Copy, Debug)]
pub enum Resume {
    Freely,
    ToNextSyscall,
    /// Stay stopped until job control continues it.
    Listen,
    Detach,
}

/// The system call that a stopped thread is in.
pub struct Syscall {
    pub number: i64,
    pub third_argument: u64,
    pub instruction_pointer: u64,
}

/// Follows `pid` and every thread and process that descends from it.
pub fn seize(pid: u32) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACEEXIT
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE;
    request(libc::PTRACE_SEIZE, pid, options)
}

/// Follows one running thread and those that it starts, for their signals alone. It is not stopped.
pub fn seize_thread(tid: u32) -> io::Result<()> {
    request(libc::PTRACE_SEIZE, tid, libc::PTRACE_O_TRACECLONE)
}

#[cfg(not(target_arch = "x86_64"))]
pub fn undo_breakpoint(_: u32, _: impl FnOnce(u64) -> bool) -> bool {
    false
}

/// If a breakpoint raised the thread's SIGTRAP, and `remove` takes it from that address, has the
/// thread run the instruction again. Returns whether it did.
#[cfg(target_arch = "x86_64")]
pub fn undo_breakpoint(tid: u32, remove: impl FnOnce(u64) -> bool) -> bool {
    use nix::sys::ptrace::{getregs, getsiginfo, setregs};

    let tid = nix::unistd::Pid::from_raw(tid.cast_signed());
    let (Ok(signal), Ok(mut registers)) = (getsiginfo(tid), getregs(tid)) else {
        return false;
    };
    registers.rip = registers.rip.wrapping_sub(1);
    signal.si_code == libc::SI_KERNEL && remove(registers.rip) && setregs(tid, registers).is_ok()
}

/// Fails only if the thread was killed meanwhile, which [`poll`] will report.
pub fn resume(tid: u32, how: Resume, signal: i32) {
    let kind = match how {
        Resume::Freely => libc::PTRACE_CONT,
        Resume::ToNextSyscall => libc::PTRACE_SYSCALL,
        Resume::Listen => libc::PTRACE_LISTEN,
        Resume::Detach => libc::PTRACE_DETACH,
    };
    drop(request(kind, tid, signal));
}

#[cfg(not(target_arch = "x86_64"))]
pub fn syscall(_: u32) -> Option<Syscall> {
    None
}

#[cfg(target_arch = "x86_64")]
pub fn syscall(tid: u32) -> Option<Syscall> {
    let registers =
        nix::sys::ptrace::getregs(nix::unistd::Pid::from_raw(tid.cast_signed())).ok()?;
    Some(Syscall {
        number: registers.orig_rax.cast_signed(),
        third_argument: registers.rdx,
        instruction_pointer: registers.rip,
    })
}

/// The next thread with something to report, without waiting.
pub fn poll() -> Option<(u32, Status)> {
    let mut raw = 0;
    // SAFETY: `raw` is a valid place for the status.
    let tid = unsafe { libc::waitpid(-1, &raw mut raw, libc::__WALL | libc::WNOHANG) };
    let tid = u32::try_from(tid).ok().filter(|tid| *tid > 0)?;
    if !libc::WIFSTOPPED(raw) {
        return Some((tid, Status::Ended(ExitStatus::from_raw(raw))));
    }
    let status = match (raw >> 16, libc::WSTOPSIG(raw)) {
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Status::Syscall,
        (0, signal) => Status::Signal(signal),
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Status::Started,
        (libc::PTRACE_EVENT_STOP, _) => Status::JobStop,
        (libc::PTRACE_EVENT_EXEC, _) => Status::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Status::Exiting,
        _ => Status::Spawned,
    };
    Some((tid, status))
}

fn request(kind: libc::c_uint, tid: u32, data: i32) -> io::Result<()> {
    let data = libc::c_long::from(data);
    // SAFETY: none of the requests made here takes an address.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, kind, tid, 0usize, data) };
    Ok(nix::Error::result(result).map(drop)?)
}
