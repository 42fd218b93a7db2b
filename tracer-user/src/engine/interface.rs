//! What the drain needs of a source of hits.

use tracer_plan::arch::Cost;

use crate::process::Region;

/// No method waits, and no call holds up the traced program.
pub trait Engine {
    /// The clock that stamps the records.
    fn now_ns(&self) -> u64;

    /// A thread always writes to the same ring.
    fn ring_count(&self) -> usize;

    /// These are numbered after the probes' rings, and hold [`tracer_abi::kernel`] records.
    fn kernel_ring_count(&self) -> usize;

    /// Hands over each record of `ring` that was begun before this call: a header and its body, in
    /// whole words. Returns false if it had to stop at one that is still being written.
    fn read_ring(&mut self, ring: usize, take: impl FnMut(&[u64])) -> bool;

    /// Hands over the time and the pid of what has happened to any process of the host since the
    /// last call, in no order. An engine may miss some of that, or all.
    fn read_lifecycles(&mut self, take: impl FnMut(u64, u32, Lifecycle));

    /// When a ring first had no room for a hit, since the last call.
    fn take_loss_time(&mut self) -> Option<u64>;

    /// How many hits `site` has lost since the last call. A loss is counted before its time is
    /// set, so asking after each [`Self::take_loss_time`] leaves no count behind.
    fn take_loss_count(&mut self, site: u32) -> u64;

    /// When the kernel's view first lost a record since the last call, and how many it has lost.
    fn take_kernel_loss(&mut self) -> Option<(u64, u64)>;
}

/// Something begins or ends in a process.
#[derive(Clone, Debug)]
pub enum Lifecycle {
    ThreadBegin {
        tid: u32,
        creator: u32,
    },
    /// The thread has a new name.
    Named {
        tid: u32,
        name: String,
    },
    ThreadEnd {
        tid: u32,
    },
    Exec,
    /// Memory has become executable.
    Mapped(Box<Region>),
}

/// What one hit takes on this machine.
#[derive(Clone, Copy, Debug)]
pub struct HitCosts {
    pub emulated_ns: u64,
    pub stepped_ns: u64,
}

impl HitCosts {
    pub fn ns(self, cost: Cost) -> u64 {
        match cost {
            Cost::Emulated => self.emulated_ns,
            Cost::Stepped => self.stepped_ns,
        }
    }
}
