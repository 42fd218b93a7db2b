//! The few ptrace requests that the tracer needs.
//!
//! A seized thread is let go by the kernel when the tracer ends, however it ends. Nothing here
//! writes to a tracee's memory. Signals stay raw numbers, because a tracee may get real-time ones.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use tracer_abi::HOLD_SIGNAL;

/// Why a thread has stopped, or that it has ended.
#[derive(Clone, Copy, Debug)]
pub enum Status {
    Ended(ExitStatus),
    /// A signal is about to be delivered.
    Signal(i32),
    /// A probe has stopped it, by a signal that is not the program's.
    Held,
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

/// Follows one running thread and all that it starts, for their signals alone. It is not stopped.
pub fn seize_thread(tid: u32) -> io::Result<()> {
    let options = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK;
    request(libc::PTRACE_SEIZE, tid, options)
}

#[cfg(not(target_arch = "x86_64"))]
pub fn undo_breakpoint(_: u32, _: impl FnOnce(u64) -> bool) -> bool {
    false
}

/// If a breakpoint raised the thread's SIGTRAP, and `remove` takes it from that address, has the
/// thread run the instruction again. Returns whether it did.
#[cfg(target_arch = "x86_64")]
pub fn undo_breakpoint(tid: u32, remove: impl FnOnce(u64) -> bool) -> bool {
    use nix::sys::ptrace::{getregs, setregs};

    let thread = nix::unistd::Pid::from_raw(tid.cast_signed());
    let Ok(mut registers) = getregs(thread) else {
        return false;
    };
    registers.rip = registers.rip.wrapping_sub(1);
    is_from_kernel(tid) && remove(registers.rip) && setregs(thread, registers).is_ok()
}

/// Whether the signal for which the thread has stopped has neither a sender nor a stated cause.
fn is_from_kernel(tid: u32) -> bool {
    nix::sys::ptrace::getsiginfo(nix::unistd::Pid::from_raw(tid.cast_signed()))
        .is_ok_and(|signal| signal.si_code == libc::SI_KERNEL)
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
///
/// Collecting a stop takes its signal from the thread, and only [`resume`] gives that back. So a stop
/// for one of the program's signals is left uncollected: if the tracer dies, it is still delivered.
pub fn poll() -> Option<(u32, Status)> {
    loop {
        let (tid, signal) = peek()?;
        match signal {
            Some(own) if own != HOLD_SIGNAL.cast_signed() || !is_from_kernel(tid) => {
                return Some((tid, Status::Signal(own)));
            }
            // There is nothing to collect if the thread was killed this instant.
            _ => {
                if let Some(status) = collect(tid) {
                    return Some((tid, status));
                }
            }
        }
    }
}

/// A thread with something to report, and the signal that it is about to get, if that is it.
fn peek() -> Option<(u32, Option<i32>)> {
    let options = libc::WEXITED | libc::__WALL | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeros are a valid `siginfo_t`, and `waitid` leaves those or fills in these fields.
    let (tid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &raw mut info, options);
        (info.si_pid(), info.si_code, info.si_status())
    };
    let is_signal = code == libc::CLD_TRAPPED && status <= libc::SIGRTMAX();
    (tid > 0).then_some((tid.cast_unsigned(), is_signal.then_some(status)))
}

fn collect(tid: u32) -> Option<Status> {
    let (mut raw, options) = (0, libc::__WALL | libc::WNOHANG);
    // SAFETY: `raw` is a valid place for the status.
    if unsafe { libc::waitpid(tid.cast_signed(), &raw mut raw, options) } <= 0 {
        return None;
    }
    if !libc::WIFSTOPPED(raw) {
        return Some(Status::Ended(ExitStatus::from_raw(raw)));
    }
    Some(match (raw >> 16, libc::WSTOPSIG(raw)) {
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Status::Syscall,
        (0, signal) if signal == HOLD_SIGNAL.cast_signed() && is_from_kernel(tid) => Status::Held,
        (0, signal) => Status::Signal(signal),
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Status::Started,
        (libc::PTRACE_EVENT_STOP, _) => Status::JobStop,
        (libc::PTRACE_EVENT_EXEC, _) => Status::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Status::Exiting,
        _ => Status::Spawned,
    })
}

fn request(kind: libc::c_uint, tid: u32, data: i32) -> io::Result<()> {
    let data = libc::c_long::from(data);
    // SAFETY: none of the requests made here takes an address.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, kind, tid, 0usize, data) };
    Ok(nix::Error::result(result).map(drop)?)
}
