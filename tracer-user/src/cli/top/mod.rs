//! `tracer top`: the analyzer's report, live.

mod screen;

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::ensure;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use self::screen::Screen;
use super::attach::{self, Targets};
use super::options::{Probing, Selection};
use super::quantities;
use crate::kernel;
use crate::record::{Destination, LiveAnalysis, Session, Signals};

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
        let survey = self.selection.survey()?;
        let processes = self.targets.open()?;
        ensure!(
            std::io::stdout().is_terminal(),
            "top needs a terminal: to keep a recording, use `tracer attach`"
        );
        kernel::check_privilege()?;
        let signals = Signals::take_over(false)?;
        let analysis = LiveAnalysis::default();
        let session = Session::new(
            survey,
            Destination::Screen(analysis.clone()),
            &self.probing.settings(),
        )?;
        attach::watch(session, processes, &signals, self.targets.wait, |session| {
            let shown = show(
                &mut ratatui::try_init()?,
                session,
                &signals,
                &analysis,
                self.interval,
            );
            ratatui::restore();
            shown
        })?;
        // The screen is gone, so what it came to stays behind.
        Ok(trace_analysis::text::report(
            &analysis.report().0,
            &mut std::io::stdout().lock(),
        )?)
    }
}

/// Returns why it stopped.
fn show(
    terminal: &mut DefaultTerminal,
    session: &mut Session,
    signals: &Signals,
    analysis: &LiveAnalysis,
    interval: Duration,
) -> anyhow::Result<&'static str> {
    let mut screen = Screen::new(analysis.report());
    let (mut updated, mut is_stale) = (Instant::now(), true);
    loop {
        if updated.elapsed() >= interval {
            screen.update(analysis.report());
            (updated, is_stale) = (Instant::now(), true);
        }
        if std::mem::take(&mut is_stale) {
            terminal.draw(|frame| screen.draw(frame))?;
        }
        if let Some(reason) = attach::step(session, signals)? {
            return Ok(reason);
        }
        while event::poll(Duration::ZERO)? {
            match event::read()? {
                Event::Key(key) if matches!(key.code, KeyCode::Char('q') | KeyCode::Esc) => {
                    return Ok("key");
                }
                // The terminal is raw, so this is a key and no signal.
                Event::Key(key)
                    if (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL) =>
                {
                    return Ok("key");
                }
                _ => is_stale = true,
            }
        }
    }
}
