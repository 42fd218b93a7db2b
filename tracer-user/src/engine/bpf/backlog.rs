//! Keeps the kernel's view of a command until its recording begins.
//!
//! The file is made, and the drain started, only once there is something to probe. An interpreter
//! may run for long before it loads its runtime, and that time belongs to the trace too.

use tracer_abi::kernel::{Header, Registers};

use crate::engine::interface::Lifecycle;
use crate::sys::Ring;

/// After this the rings are left to fill, and the loss is counted. Stacks may take the first half.
const MAX_BYTES: usize = 64 << 20;

const WORDS_WITHOUT_STACK: usize = (size_of::<Header>() + size_of::<Registers>()) / 8;

#[derive(Default)]
pub struct Backlog {
    pub records: Vec<Box<[u64]>>,
    pub lifecycles: Vec<(u64, u32, Lifecycle)>,
    bytes: usize,
}

impl Backlog {
    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    pub fn take_records(&mut self, ring: &mut Ring) {
        ring.drain(|mut words| {
            if self.bytes >= MAX_BYTES / 2 {
                words = words.get(..WORDS_WITHOUT_STACK).unwrap_or(words);
            }
            self.bytes += size_of_val(words) + size_of::<Box<[u64]>>();
            self.records.push(words.into());
        });
    }

    pub fn add_lifecycle(&mut self, time_ns: u64, pid: u32, lifecycle: Lifecycle) {
        self.bytes += size_of::<(u64, u32, Lifecycle)>();
        self.lifecycles.push((time_ns, pid, lifecycle));
    }
}
