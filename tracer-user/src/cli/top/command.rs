//! Runs the session with the screen as its view, and the analysis on a thread of its own.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, ensure};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use tokio::sync::mpsc::{self, Receiver};

use super::screen::Screen;
use crate::cli::attach::Targets;
use crate::cli::options::{Probing, Selection};
use crate::cli::quantities;
use crate::session::{Destination, Session, Supervisor, block_on};
use crate::sink::live::{self, Snapshot};
use crate::sys::{self, privilege};

/// This many events may wait for the analysis, in some tens of megabytes.
const MAX_BACKLOG: u64 = 1 << 21;

/// A change of the terminal's size makes no descriptor readable, so it is looked for this often.
const RESIZE_CHECK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Top {
    #[command(flatten)]
    targets: Targets,

    /// The time between updates, over which rates are taken
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = quantities::duration)]
    interval: Duration,

    #[command(flatten)]
    probing: Probing,

    #[command(flatten)]
    selection: Selection,
}

impl Top {
    pub fn execute(self) -> anyhow::Result<()> {
        let planning = self.selection.planning(&self.probing)?;
        let processes = self.targets.open()?;
        ensure!(
            io::stdout().is_terminal(),
            "top needs a terminal: to keep a recording, use `tracer attach`"
        );
        privilege::check()?;
        let analysis = block_on(async {
            let mut supervisor = Supervisor::new(None)?;
            let (feed, analysis) = live::channel(MAX_BACKLOG);
            let (sender, snapshots) = mpsc::channel(1);
            // A screen that is slow skips a snapshot.
            let analyze =
                move || analysis.run(self.interval, |snapshot| drop(sender.try_send(snapshot)));
            let analysis = std::thread::Builder::new()
                .name("analysis".into())
                .spawn(analyze)?;
            let settings = self.probing.settings(self.targets.mode());
            let mut session =
                Session::new(planning, processes, Destination::Screen(feed), settings)?;
            session.record(&mut supervisor, show(snapshots)).await?;
            Ok(analysis)
        })?;
        // The screen is gone, so what it came to stays behind.
        let report = analysis.join().ok().context("the analysis failed")??;
        Ok(trace_analysis::text::report(
            &report,
            &mut io::stdout().lock(),
        )?)
    }
}

/// Gives the terminal back when it is dropped, as it is when the session ends for its own reasons.
struct RawMode;

impl Drop for RawMode {
    fn drop(&mut self) {
        ratatui::restore();
    }
}

/// Returns why it stopped.
async fn show(mut snapshots: Receiver<Snapshot>) -> anyhow::Result<&'static str> {
    // This is where crossterm reads keys.
    let keyboard = match io::stdin().is_terminal() {
        true => sys::watch(io::stdin())?,
        false => sys::watch(File::open("/dev/tty")?)?,
    };
    let Some(first) = snapshots.recv().await else {
        return Ok("error");
    };
    let (mut terminal, _raw) = (ratatui::try_init()?, RawMode);
    let (mut screen, mut is_stale) = (Screen::new(first), true);
    loop {
        while event::poll(Duration::ZERO)? {
            // The terminal is raw, so Ctrl-C is a key and no signal.
            if let Event::Key(key) = event::read()?
                && let (KeyCode::Char('q') | KeyCode::Esc, _)
                | (KeyCode::Char('c'), KeyModifiers::CONTROL) = (key.code, key.modifiers)
            {
                return Ok("key");
            }
            is_stale = true;
        }
        if std::mem::take(&mut is_stale) {
            terminal.draw(|frame| screen.draw(frame))?;
        }
        tokio::select! {
            snapshot = snapshots.recv() => match snapshot {
                Some(snapshot) => (screen, is_stale) = (screen.next(snapshot), true),
                // The analysis has failed, and will say why.
                None => return Ok("error"),
            },
            keys = keyboard.readable() => match keys? {
                keys if keys.ready().is_read_closed() => return Ok("signal"),
                mut keys => keys.clear_ready(),
            },
            () = tokio::time::sleep(RESIZE_CHECK) => {}
        }
    }
}
