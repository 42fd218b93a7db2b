//! `tracer attach`: records running processes, and never holds them.

use anyhow::bail;

use super::dry_run;
use super::options::{Recording, Selection};
use crate::kernel;
use crate::record::{Request, Session, Signals};
use crate::target::Process;
use crate::terminal;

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
    pub wait: bool,
}

impl Attach {
    pub fn execute(self) -> anyhow::Result<()> {
        let survey = self.selection.survey()?;
        let processes = self.targets.open()?;
        if self.recording.dry_run {
            return dry_run::print(survey, processes);
        }
        kernel::check_privilege()?;
        let first = &processes[0];
        let destination =
            (self.recording).destination(first.pid, |it| first.environment_variable(it))?;
        let signals = Signals::take_over(self.recording.has_flight_recorder())?;
        let session = Session::new(survey, destination, &self.recording.settings(false))?;
        watch(session, processes, &signals, self.targets.wait, |session| {
            loop {
                if let Some(reason) = step(session, &signals)? {
                    return Ok(reason);
                }
            }
        })
    }
}

impl Targets {
    pub fn open(&self) -> anyhow::Result<Vec<Process>> {
        let mut processes: Vec<Process> = Vec::new();
        for &pid in &self.pid {
            if processes.iter().all(|it| it.pid != pid) {
                processes.push(open_running(pid)?);
            }
        }
        Ok(processes)
    }
}

/// Probes `processes` for as long as `until` runs, which returns why it stopped.
pub fn watch(
    mut session: Session,
    processes: Vec<Process>,
    signals: &Signals,
    waits: bool,
    until: impl FnOnce(&mut Session) -> anyhow::Result<&'static str>,
) -> anyhow::Result<()> {
    let reason = begin(&mut session, processes, waits).and_then(|()| until(&mut session));
    let (stopped, removal) = session.stop(reason.as_deref().unwrap_or("error"), |done, timeout| {
        Ok(matches!(
            signals.wait(&[done], timeout)?,
            Some(Request::Stop { .. })
        ))
    });
    removal.wait();
    reason.and(stopped)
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

/// Waits for the next thing to do and does it. Returns the reason, if recording should stop.
pub fn step(session: &mut Session, signals: &Signals) -> anyhow::Result<Option<&'static str>> {
    match signals.wait(&session.pidfds(), Some(session.pause()))? {
        Some(Request::Stop { .. }) => return Ok(Some("signal")),
        Some(Request::Window) => session.write_window(),
        None => {}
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
        return Ok(Some("exit"));
    }
    session.tick(|_| false)
}
