//! Follows a launched command through its forks and execs, and holds each program at the one
//! moment when its libraries are all mapped and none has run.
//!
//! A breakpoint would find that moment too, but would kill the program if the tracer died before
//! taking it out. So the loader's system calls are watched instead: it maps all the code, and
//! then protects what it has relocated.

use std::ops::Range;
use std::path::Path;
use std::process::ExitStatus;

use foldhash::HashMap;

use super::images::code_mappings;
use super::process::status_field;
use crate::kernel::ptrace::{self, Resume, Status};
use crate::kernel::sys;

/// Past the loader, a program with nothing to probe is watched for this many more stops, two for
/// each system call. That catches a runtime which an interpreter imports as it starts, and costs a
/// program that has none a fraction of a second.
const PATIENCE: u32 = 40_000;

/// What happened. The thread is held until the handler returns.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    Forked {
        pid: u32,
    },
    Replaced {
        pid: u32,
    },
    /// New code is mapped. `is_fresh` unless some of it may have run.
    Loaded {
        pid: u32,
        is_fresh: bool,
    },
    ThreadLeaving {
        tid: u32,
    },
    Exiting {
        pid: u32,
    },
    Exited {
        pid: u32,
        status: ExitStatus,
    },
}

/// The handler's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    /// What the user asked for may still be loaded.
    ForLibraries,
    Enough,
}

#[derive(Default)]
pub struct Follower {
    /// Every thread seen. A main thread has a `Startup` while its system calls are watched.
    threads: HashMap<u32, Option<Startup>>,
    is_letting_go: bool,
}

struct Startup {
    /// The loader's code, until a system call comes from elsewhere.
    loader: Option<Range<u64>>,
    has_new_code: bool,
    stops_left: u32,
}

impl Follower {
    /// From now on, detaches from each thread when it next stops. Interrupting it to do so at once
    /// could make a system call fail.
    pub fn let_go(&mut self) {
        self.is_letting_go = true;
    }

    /// Whether `pid` is sure to be held when it loads a library.
    pub fn is_watching(&self, pid: u32) -> bool {
        matches!(self.threads.get(&pid), Some(Some(_)))
    }

    /// Handles one waiting stop, and says whether there was any.
    pub fn service(&mut self, handle: &mut impl FnMut(Change) -> Watch) -> bool {
        let Some((tid, status)) = ptrace::poll() else {
            return false;
        };
        let is_new = !self.threads.contains_key(&tid);
        let mut startup = self.threads.remove(&tid).flatten();
        match status {
            Status::Ended(status) => {
                handle(Change::Exited { pid: tid, status });
                return true;
            }
            _ if self.is_letting_go => {}
            Status::Started if is_new && has_own_memory(tid) => {
                handle(Change::Forked { pid: tid });
            }
            Status::Exec => {
                handle(Change::Replaced { pid: tid });
                startup = Startup::after_exec(tid, handle);
            }
            Status::Syscall => startup = startup.and_then(|it| it.at_syscall(tid, handle)),
            Status::Exiting
                if ptrace::syscall(tid).is_some_and(|it| it.number == libc::SYS_exit) =>
            {
                handle(Change::ThreadLeaving { tid });
            }
            Status::Exiting => {
                handle(Change::Exiting { pid: tid });
            }
            _ => {}
        }
        let how = match status {
            _ if self.is_letting_go => Resume::Detach,
            Status::JobStop => Resume::Listen,
            _ if startup.is_some() => Resume::ToNextSyscall,
            _ => Resume::Freely,
        };
        ptrace::resume(
            tid,
            how,
            if let Status::Signal(signal) = status {
                signal
            } else {
                0
            },
        );
        self.threads.insert(tid, startup);
        true
    }
}

impl Startup {
    fn after_exec(pid: u32, handle: &mut impl FnMut(Change) -> Watch) -> Option<Self> {
        let entry = ptrace::syscall(pid)?.instruction_pointer;
        let directory = Path::new("/proc").join(pid.to_string());
        let loader = code_mappings(&directory)
            .ok()?
            .into_iter()
            .map(|it| it.addresses)
            .find(|it| it.contains(&entry));
        let auxv = procfs::process::Process::new(pid.cast_signed())
            .and_then(|it| it.auxv())
            .ok()?;
        if auxv.get(&libc::AT_BASE).is_some_and(|base| *base != 0) {
            return Some(Self {
                loader,
                has_new_code: true,
                stops_left: PATIENCE,
            });
        }
        // A static program is complete already.
        let watch = handle(Change::Loaded {
            pid,
            is_fresh: true,
        });
        (watch == Watch::ForLibraries).then_some(Self {
            loader: None,
            has_new_code: false,
            stops_left: PATIENCE,
        })
    }

    /// Returns `None` when there is no more to watch for.
    fn at_syscall(mut self, pid: u32, handle: &mut impl FnMut(Change) -> Watch) -> Option<Self> {
        let call = ptrace::syscall(pid)?;
        let protection = call.third_argument as i32;
        let protects_relocations =
            call.number == libc::SYS_mprotect && protection == libc::PROT_READ;
        let has_left_loader = self
            .loader
            .take_if(|it| !it.contains(&call.instruction_pointer))
            .is_some();
        if self.has_new_code && (protects_relocations || has_left_loader) {
            self.has_new_code = false;
            if handle(Change::Loaded {
                pid,
                is_fresh: protects_relocations,
            }) == Watch::Enough
            {
                return None;
            }
        }
        self.has_new_code |= call.number == libc::SYS_mmap && protection & libc::PROT_EXEC != 0;
        self.stops_left = self.stops_left.checked_sub(self.loader.is_none().into())?;
        Some(self)
    }
}

/// Whether `tid` is a new process, rather than a thread or a `vfork` child about to exec.
fn has_own_memory(tid: u32) -> bool {
    let number = |field| status_field(tid, field)?.parse().ok();
    number("Tgid") == Some(tid)
        && !number("PPid").is_some_and(|parent| sys::share_memory(tid, parent))
}
