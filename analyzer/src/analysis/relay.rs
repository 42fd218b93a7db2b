//! Runs a tracker on a thread of its own, while this one reads and tallies.

use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::{mem, panic, thread};

use anyhow::{Context, Result};

use super::step::Step;
use super::tracker::Tracker;

/// Enough to hide the cost of waking a thread.
const BATCH_STEPS: usize = 8192;

/// Lets either thread go on for a few milliseconds while the other pauses.
const BATCHES_AHEAD: usize = 8;

/// Takes steps to the tracker, in batches.
pub struct Relay {
    batch: Vec<Step>,
    full: SyncSender<Vec<Step>>,
    /// Batches come back, because new memory would cost page faults.
    emptied: Receiver<Vec<Step>>,
}

impl Relay {
    /// Where the next few steps go.
    #[inline(always)]
    pub fn batch(&mut self) -> &mut Vec<Step> {
        if self.batch.len() >= BATCH_STEPS {
            self.send();
        }
        &mut self.batch
    }

    #[cold]
    fn send(&mut self) {
        let next = (self.emptied.try_recv()).unwrap_or_default();
        // This fails only after a panic of the tracker, which `track` passes on.
        _ = self.full.send(mem::replace(&mut self.batch, next));
    }
}

/// Returns what `read` returns, and the tracker once it has taken every step.
pub fn track<T>(
    mut tracker: Tracker,
    read: impl FnOnce(&mut Relay) -> Result<T>,
) -> Result<(T, Tracker)> {
    let (full, batches) = sync_channel::<Vec<Step>>(BATCHES_AHEAD);
    let (give_back, emptied) = channel();
    let take_all = move || {
        for mut batch in batches {
            tracker.take_all(&mut batch);
            _ = give_back.send(batch);
        }
        tracker
    };
    let tracking = (thread::Builder::new().name("tracker".into()))
        .spawn(take_all)
        .context("cannot start a thread")?;
    let mut relay = Relay {
        batch: Vec::new(),
        full,
        emptied,
    };
    let outcome = read(&mut relay);
    relay.send();
    drop(relay);
    let tracker = (tracking.join()).unwrap_or_else(|cause| panic::resume_unwind(cause));
    Ok((outcome?, tracker))
}
