//! Ends a recording: the file first, and then the probes, whose removal can take a while.

use std::os::fd::BorrowedFd;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::bail;

use super::recorder::Recorder;
use crate::kernel::{self, Link};
use crate::terminal;

/// How long the probes stay for the sake of a slow disk.
const PATIENCE: Duration = Duration::from_secs(2);

/// Links that are being closed on threads of their own.
#[derive(Default)]
pub struct Removal(Vec<JoinHandle<()>>);

impl Removal {
    pub fn add(&mut self, links: Vec<Link>) {
        self.0.retain(|it| !it.is_finished());
        if !links.is_empty() {
            // If no thread can be had, the closure is dropped here, which closes them all the same.
            let closer = std::thread::Builder::new().spawn(|| kernel::close_all(links));
            self.0.extend(closer);
        }
    }

    pub fn wait(self) {
        self.0.into_iter().for_each(|it| drop(it.join()));
    }
}

/// Sleeps until the descriptor is readable or the time has passed, or for less, and does what
/// cannot wait. Returns whether the user has interrupted.
pub trait Wait: FnMut(BorrowedFd<'_>, Option<Duration>) -> anyhow::Result<bool> {}

impl<F: FnMut(BorrowedFd<'_>, Option<Duration>) -> anyhow::Result<bool>> Wait for F {}

/// Waits for `recorder`, which has been told to stop. If that takes long, `links` go meanwhile.
pub fn await_file(
    recorder: &mut Recorder,
    links: &mut Vec<Link>,
    removal: &mut Removal,
    mut wait: impl Wait,
) -> anyhow::Result<()> {
    let mut deadline = Some(Instant::now() + PATIENCE);
    while let Some(done) = recorder.running() {
        if deadline.take_if(|it| *it <= Instant::now()).is_some() {
            removal.add(std::mem::take(links));
            terminal::say(format_args!(
                "still writing {}; the probes are being removed, and Ctrl-C gives up the rest",
                recorder.destination
            ));
        }
        let timeout = deadline.map(|it| it.saturating_duration_since(Instant::now()));
        if wait(done, timeout)? && deadline.is_none() {
            bail!(
                "gave up writing {}, so the trace ends early; what was written can be analyzed",
                recorder.destination
            );
        }
    }
    recorder.outcome()
}
