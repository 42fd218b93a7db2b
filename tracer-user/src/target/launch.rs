//! Starts a command, held until the tracer is ready for it.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;

use super::Invoker;
use crate::kernel::{ptrace, sys};
use crate::terminal;

/// As a shell has them.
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
                    terminal::say(format_args!(
                        "error: cannot drop the tracer's capabilities: {error}"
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
    sys::drop_capabilities()?;
    // File capabilities closed this process to ptrace. It has nothing to protect any more.
    Ok(nix::sys::prctl::set_dumpable(true)?)
}

/// Returns only on failure, with the exit status.
fn exec_when_open(mut gate: PipeReader, command: &mut Command) -> i32 {
    if gate.read_exact(&mut [0]).is_err() {
        return CANNOT_RUN;
    }
    let error = match Invoker::from_sudo().map_or(Ok(()), |it| it.assume(command)) {
        Ok(()) => command.exec(),
        Err(error) => error,
    };
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let hint = if is_missing {
        "; give its full path, since sudo changes PATH"
    } else {
        ""
    };
    terminal::say(format_args!(
        "error: cannot run {}: {error}{hint}",
        command.get_program().display()
    ));
    if is_missing { NOT_FOUND } else { CANNOT_RUN }
}
