//! `tracer attach`: records running processes, and never holds them.

use anyhow::bail;

use super::dry_run;
use super::options::{Recording, Selection};
use crate::kernel;
use crate::record::{OutputPath, Session, Signals};
use crate::target::Process;
use crate::terminal;

#[derive(clap::Args)]
pub struct Attach {
    /// The process to record; repeat it for several in one trace
    #[arg(short, long, value_name = "N", required = true, value_delimiter = ',')]
    pid: Vec<u32>,

    /// If what is asked for is not loaded yet, wait for it
    #[arg(long)]
    wait: bool,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    recording: Recording,
}

impl Attach {
    pub fn execute(self) -> anyhow::Result<()> {
        let survey = self.selection.survey()?;
        let mut processes: Vec<Process> = Vec::new();
        for pid in self.pid {
            if processes.iter().all(|it| it.pid != pid) {
                processes.push(open_running(pid)?);
            }
        }
        if self.recording.dry_run {
            return dry_run::print(survey, processes);
        }
        kernel::check_privilege()?;
        let first = &processes[0];
        let output = OutputPath::new(&self.recording.output, first.pid, |name| {
            first.environment_variable(name)
        })?;
        let signals = Signals::take_over()?;
        let mut session = Session::new(survey, output, &self.recording.settings(false))?;

        let reason =
            begin(&mut session, processes, self.wait).and_then(|()| record(&mut session, &signals));
        let (stopped, removal) = session.stop(reason.as_deref().unwrap_or("error"));
        drop(removal.join());
        reason.and(stopped)
    }
}

pub fn open_running(pid: u32) -> anyhow::Result<Process> {
    let process = Process::open(pid)?;
    if process.live_thread(None).is_none() {
        bail!("process {pid} runs no program: it has exited, or it is a kernel thread");
    }
    Ok(process)
}

fn begin(session: &mut Session, processes: Vec<Process>, waits: bool) -> anyhow::Result<()> {
    for process in processes {
        let pid = process.pid;
        session.adopt(process);
        session.name_process(pid);
        session.probe(pid, false)?;
    }
    match session.survey.unmet() {
        Some(unmet) if waits || unmet.may_come_later => {
            terminal::warn(format_args!(
                "{}\n  waiting for it to be loaded",
                unmet.message
            ));
        }
        Some(unmet) => bail!("{}\n  if it is loaded later, add --wait", unmet.message),
        None => {
            for process in session
                .processes()
                .filter(|it| session.probe_count(it.pid) == 0)
            {
                terminal::warn(format_args!(
                    "process {} has nothing to probe so far",
                    process.pid
                ));
            }
        }
    }
    session.start()
}

/// Returns why recording should stop.
fn record(session: &mut Session, signals: &Signals) -> anyhow::Result<&'static str> {
    loop {
        if signals
            .wait(&session.pidfds(), Some(session.pause()))?
            .is_some()
        {
            return Ok("signal");
        }
        let exited: Vec<_> = session
            .processes()
            .filter(|it| it.has_exited())
            .map(|it| it.pid)
            .collect();
        exited
            .into_iter()
            .for_each(|pid| session.exited(pid, None, true));
        if session.processes().next().is_none() {
            return Ok("exit");
        }
        if let Some(reason) = session.tick(|_| false)? {
            return Ok(reason);
        }
    }
}
