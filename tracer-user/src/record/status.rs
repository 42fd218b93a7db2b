//! Tells the user how the recording is going.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::trace::{Counts, Destination, Progress};
use crate::kernel::sys;
use crate::terminal::{self, scaled};

const REDRAW_EVERY_NS: u64 = 250_000_000;

pub struct Status {
    is_shown: bool,
    began_ns: Option<u64>,
    /// The time and the event count at the last redraw.
    last: (u64, u64),
    warnings: BTreeSet<String>,
}

impl Status {
    pub fn new(is_quiet: bool) -> Self {
        let is_capable = std::io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
        Self {
            is_shown: is_capable && !is_quiet,
            began_ns: None,
            last: (0, 0),
            warnings: BTreeSet::new(),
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

    /// Says each thing once, however many processes it is true of.
    pub fn warn(&mut self, warning: String) {
        if self.warnings.insert(warning.clone()) {
            terminal::warn(warning);
        }
    }
}

pub fn say_recording(destination: &Destination, what: &str) {
    match destination {
        Destination::Flight(_, plan) => terminal::say(format_args!(
            "recording the last {} in memory ({what}); `kill -USR1 {}` writes them to {destination}",
            humantime::format_duration(plan.keep),
            std::process::id()
        )),
        _ => terminal::say(format_args!("recording to {destination} ({what})")),
    }
}

pub fn sum_up(progress: &Progress, path: &Path) {
    if progress.is_full.load(Relaxed) {
        terminal::warn("the trace has reached --max-size, so the recording ends here");
    }
    let counts = Counts {
        events: progress.events.load(Relaxed),
        lost: progress.lost.load(Relaxed),
    };
    announce(counts, progress.bytes.load(Relaxed), path);
}

/// A finished file. `bytes` stands in for the size of a pipe.
pub fn announce(Counts { events, lost }: Counts, bytes: u64, path: &Path) {
    let size = path.metadata().map_or(0, |it| it.len()).max(bytes);
    let name = path.to_string_lossy();
    let quoted = shlex::try_quote(&name).unwrap_or_default();
    terminal::say(format_args!(
        "wrote {events} events, {lost} lost, {}. Next: analyzer report {quoted}",
        scaled(size as f64, "B")
    ));
    if lost > 0 {
        terminal::warn(
            "events were lost; a larger --ring-size or a faster disk helps if the rings were full",
        );
    }
}
