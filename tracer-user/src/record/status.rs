//! Tells the user how the recording is going.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::trace::Progress;
use crate::kernel::sys;
use crate::terminal::{self, scaled};

const REDRAW_EVERY_NS: u64 = 250_000_000;

pub struct Status {
    is_shown: bool,
    began_ns: Option<u64>,
    /// The time and the event count at the last redraw.
    last: (u64, u64),
}

impl Status {
    pub fn new(is_quiet: bool) -> Self {
        let is_capable = std::io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
        Self {
            is_shown: is_capable && !is_quiet,
            began_ns: None,
            last: (0, 0),
        }
    }

    /// Returns false if the recording had begun already.
    pub fn begin(&mut self) -> bool {
        let is_first = self.began_ns.is_none();
        if is_first {
            self.last.0 = *self.began_ns.insert(sys::now_ns());
        }
        is_first
    }

    pub fn began_ns(&self) -> Option<u64> {
        self.began_ns
    }

    pub fn update(&mut self, progress: &Progress, now_ns: u64) {
        let elapsed_ns = now_ns.saturating_sub(self.last.0);
        if !self.is_shown || self.began_ns.is_none() || elapsed_ns < REDRAW_EVERY_NS {
            return;
        }
        let events = progress.events.load(Relaxed);
        let rate = (events - self.last.1) as f64 * 1e9 / elapsed_ns as f64;
        self.last = (now_ns, events);
        terminal::show_status(&format!(
            "{}, {}, {} lost, {}",
            scaled(events as f64, " events"),
            scaled(rate, " events/s"),
            progress.lost.load(Relaxed),
            scaled(progress.bytes.load(Relaxed) as f64, "B"),
        ));
    }

    pub fn sum_up(&self, progress: &Progress, path: &Path) {
        let (events, lost) = (progress.events.load(Relaxed), progress.lost.load(Relaxed));
        let size = path
            .metadata()
            .map_or(0, |it| it.len())
            .max(progress.bytes.load(Relaxed));
        let name = path.to_string_lossy();
        let quoted = shlex::try_quote(&name).unwrap_or_default();
        terminal::say(format_args!(
            "wrote {events} events, {lost} lost, {}. Next: analyzer report {quoted}",
            scaled(size as f64, "B")
        ));
        if lost > 0 {
            terminal::warn("events were lost; a larger --ring-size helps if the rings were full");
        }
    }
}
