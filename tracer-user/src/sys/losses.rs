//! The counts of what did not fit in the rings, in memory that the BPF program writes atomically.

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use aya::maps::MapData;
use memmap2::{MmapOptions, MmapRaw};
use tracer_abi::Losses as Shared;

pub struct Losses {
    shared: MmapRaw,
}

impl Losses {
    /// The map counts for this many `sites`.
    pub fn new(map: &MapData, sites: usize) -> io::Result<Self> {
        let shared = MmapOptions::new()
            .len(size_of::<Shared<0>>() + sites * size_of::<u64>())
            .map_raw(map.fd().as_fd().as_raw_fd())?;
        Ok(Self { shared })
    }

    /// When the first loss since the last call happened.
    pub fn take_time(&self) -> Option<u64> {
        let since_ns = self
            .word(offset_of!(Shared, since_ns))
            .swap(0, Ordering::SeqCst);
        (since_ns != 0).then_some(since_ns)
    }

    /// How many hits `site` has lost since the last call.
    pub fn take_count(&self, site: u32) -> u64 {
        self.word(offset_of!(Shared, by_site) + site as usize * size_of::<u64>())
            .swap(0, Ordering::SeqCst)
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset < self.shared.len());
        // SAFETY: the mapping holds a `Shared`, which is all aligned words, as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.shared.as_mut_ptr().add(offset).cast()) }
    }
}
