//! Begins the kernel's view of a process, and tells the drain what its threads are doing.

use super::tracees::{Tracee, Tracees};
use crate::drain::Message;
use crate::process::{AddressSpace, census};
use crate::sys;

impl Tracees {
    /// Begins the kernel's view of the process's image, unless that has been done.
    pub fn watch_threads(&mut self, pid: u32) {
        let Some(tracee) = self.all.get_mut(&pid) else {
            return;
        };
        if !self.scheduler.is_working() || std::mem::replace(&mut tracee.image.is_watched, true) {
            return;
        }
        tracee.is_recorded = true;
        (self.recorder).watch_threads(pid, self.planning.has_threads_profile);
        self.send_space(pid);
        if self
            .scheduler
            .set_traced(&self.all[&pid].process, true)
            .is_ok()
        {
            self.take_census(|other| other == pid);
        }
    }

    /// Tells the drain what each thread is doing, in the watched processes that `is_meant` picks.
    pub fn take_census(&self, is_meant: impl Fn(u32) -> bool) {
        let since_ns = sys::now_ns();
        self.scheduler.call_roll();
        for (&pid, tracee) in &self.all {
            if tracee.image.is_watched && is_meant(pid) {
                let threads = census(&tracee.process);
                self.recorder.send(Message::Census {
                    pid,
                    since_ns,
                    threads,
                });
            }
        }
    }

    /// Stacks need the mappings of a watched process, though it may have no probes to bring them.
    pub(super) fn send_space(&self, pid: u32) {
        if let Some(Tracee { process, image, .. }) = self.all.get(&pid)
            && image.is_watched
            && let Some(space) = AddressSpace::of_live(process, &image.plan.mappings)
        {
            self.recorder.send(Message::Space { pid, space });
        }
    }
}
