//! Starts a command, held until the tracer is ready for it.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;
use rustix::thread::{CapabilitySets, set_capabilities};

use super::invoker::Invoker;
use crate::sys::privilege::Capability;
use crate::sys::{self, ptrace};
use crate::terminal;

/// These exit statuses are a shell's.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

/// A child that waits on a pipe. If the tracer ends first, the child exits without running anything.
pub struct Gate {
    pub pid: u32,
    opener: PipeWriter,
}

impl Gate {
    /// Must come before the tracer starts threads, blocks signals or raises limits, so that the
    /// command inherits what the tracer did.
    pub fn fork(program: &OsString, args: &[OsString]) -> anyhow::Result<Self> {
        let (gate, opener) = io::pipe()?;
        let (mut readiness, unready) = io::pipe()?;
        match sys::fork()? {
            Some(pid) => {
                drop(unready);
                readiness.read_to_end(&mut Vec::new())?;
                Ok(Self { pid, opener })
            }
            None => {
                if let Err(error) = shed_capabilities() {
                    terminal::error(format_args!(
                        "cannot drop the tracer's capabilities: {error}"
                    ));
                    std::process::exit(CANNOT_RUN);
                }
                drop((opener, unready));
                std::process::exit(exec_when_open(gate, Command::new(program).args(args)))
            }
        }
    }

    pub fn open(mut self) -> anyhow::Result<()> {
        ptrace::seize(self.pid).context(
            "cannot hold the command while its probes are placed (ptrace); `tracer doctor` may say why, or start it yourself and use `tracer attach`",
        )?;
        Ok(self.opener.write_all(&[1])?)
    }
}

/// Capabilities that a user gave the tracer are not for the command.
fn shed_capabilities() -> io::Result<()> {
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    // The ambient set cannot exceed these, so it empties too.
    let none = CapabilitySets {
        effective: Capability::empty(),
        permitted: Capability::empty(),
        inheritable: Capability::empty(),
    };
    set_capabilities(None, none)?;
    // File capabilities closed this process to ptrace. It has nothing to protect any more.
    Ok(nix::sys::prctl::set_dumpable(true)?)
}

/// Returns only on failure, with the exit status.
fn exec_when_open(mut gate: PipeReader, command: &mut Command) -> i32 {
    if gate.read_exact(&mut [0]).is_err() {
        return CANNOT_RUN;
    }
    let error = match Invoker::from_sudo().map_or(Ok(()), |user| user.assume(command)) {
        Ok(()) => command.exec(),
        Err(error) => error,
    };
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let program = command.get_program().display();
    let hint = is_missing.then_some("; give its full path, since sudo changes PATH");
    let hint = hint.unwrap_or_default();
    terminal::error(format_args!("cannot run {program}: {error}{hint}"));
    if is_missing { NOT_FOUND } else { CANNOT_RUN }
}
