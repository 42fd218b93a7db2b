//! `tracer attach`: records running processes, and never holds them.

use std::collections::BTreeSet;
use std::future::pending;

use anyhow::bail;

use super::dry_run;
use super::options::{Recording, Selection};
use crate::process::Process;
use crate::session::{Mode, Session, Supervisor, block_on};
use crate::sys::privilege;

#[derive(clap::Args)]
pub struct Attach {
    #[command(flatten)]
    targets: Targets,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    recording: Recording,
}

#[derive(clap::Args)]
pub struct Targets {
    /// The process; repeat it for several
    #[arg(short, long, value_name = "N", required = true, value_delimiter = ',')]
    pid: Vec<u32>,

    /// If what is asked for is not loaded yet, wait for it
    #[arg(long)]
    wait: bool,
}

impl Attach {
    pub fn execute(self) -> anyhow::Result<()> {
        let (mut planning, recording) = (
            self.selection.planning(&self.recording.probing)?,
            self.recording,
        );
        let processes = self.targets.open()?;
        if recording.dry_run {
            return dry_run::print(&mut planning, &processes);
        }
        privilege::check()?;
        let first = &processes[0];
        let destination =
            recording.destination(first.pid, |name| first.environment_variable(name))?;
        let settings = recording.settings(self.targets.mode());
        block_on(async {
            let mut supervisor = Supervisor::new(None)?;
            let mut session = Session::new(planning, processes, destination, settings)?;
            session.record(&mut supervisor, pending()).await
        })
    }
}

impl Targets {
    pub fn open(&self) -> anyhow::Result<Vec<Process>> {
        let mut seen = BTreeSet::new();
        let pids = self.pid.iter().copied().filter(|pid| seen.insert(*pid));
        pids.map(open_running).collect()
    }

    pub fn mode(&self) -> Mode {
        Mode::Attach { waits: self.wait }
    }
}

pub fn open_running(pid: u32) -> anyhow::Result<Process> {
    let process = Process::open(pid)?;
    if process.live_thread(None).is_none() {
        bail!("process {pid} runs no program: it has exited, or it is a kernel thread");
    }
    Ok(process)
}
