//! A running process.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use anyhow::{Context, bail};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::kernel::sys;

pub struct Process {
    pub pid: u32,
    pidfd: OwnedFd,
}

impl Process {
    pub fn open(pid: u32) -> anyhow::Result<Self> {
        if pid == std::process::id() {
            bail!("process {pid} is the tracer itself");
        }
        let error = match sys::pidfd_open(pid) {
            Ok(pidfd) => return Ok(Self { pid, pidfd }),
            Err(error) => error,
        };
        match status_field(pid, "Tgid") {
            None => bail!("there is no process {pid}: find the pid with `pgrep -a NAME`"),
            Some(leader) if leader != pid.to_string() => {
                bail!("{pid} is a thread: use its process, --pid {leader}")
            }
            Some(_) => Err(error).with_context(|| format!("cannot open process {pid}")),
        }
    }

    /// Readable once the process has exited.
    pub fn pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    /// While this is false, the pid cannot have passed to another process.
    pub fn has_exited(&self) -> bool {
        poll(
            &mut [PollFd::new(self.pidfd(), PollFlags::POLLIN)],
            PollTimeout::ZERO,
        ) == Ok(1)
    }

    /// The main thread, or the oldest other one if that has ended or is `leaving`. An ended main
    /// thread shows no memory and no files, though its process runs on.
    pub fn live_thread(&self, leaving: Option<u32>) -> Option<u32> {
        let is_live = |tid: &u32| Some(*tid) != leaving && self.code_size(*tid).is_some();
        let others = || {
            let entries = std::fs::read_dir(format!("/proc/{}/task", self.pid)).ok()?;
            entries
                .filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok())
                .find(is_live)
        };
        Some(self.pid).filter(is_live).or_else(others)
    }

    /// The size of the executable mappings, which is cheap to watch for loaded libraries. `None`
    /// if thread `tid` has ended.
    pub fn code_size(&self, tid: u32) -> Option<String> {
        let status = read_status(&format!("/proc/{}/task/{tid}/status", self.pid))?;
        Some(format!(
            "{} {}",
            field(&status, "VmExe")?,
            field(&status, "VmLib")?
        ))
    }

    /// The `/proc` directory through which the process's memory and files can be reached.
    pub fn directory(&self) -> PathBuf {
        format!("/proc/{}", self.live_thread(None).unwrap_or(self.pid)).into()
    }

    pub fn command(&self) -> Vec<String> {
        self.strings("cmdline")
    }

    pub fn environment_variable(&self, name: &str) -> Option<String> {
        self.strings("environ")
            .iter()
            .find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    fn strings(&self, file: &str) -> Vec<String> {
        let bytes = std::fs::read(self.directory().join(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }
}

/// A line of `/proc/TID/status`.
pub fn status_field(tid: u32, name: &str) -> Option<String> {
    field(&read_status(&format!("/proc/{tid}/status"))?, name).map(str::to_owned)
}

/// With room from the start, because a file in `/proc` has no size and this is read often.
fn read_status(path: &str) -> Option<String> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(path).ok()?.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
