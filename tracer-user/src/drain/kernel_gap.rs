//! A time in which the kernel's view lost records.
//!
//! Other rings may have had room meanwhile, but any switch in a gap could be followed by one that
//! was lost, and so leave a thread in a false state. They are dropped too, and counted at its end.

use trace_format::{Event, Kind, Source};

use crate::lower::Output;

/// The latest one.
#[derive(Default)]
pub struct KernelGap {
    until_ns: u64,
    dropped: u64,
}

impl KernelGap {
    pub fn open(&mut self, time_ns: u64, until_ns: u64, count: u64, output: &mut dyn Output) {
        self.until_ns = self.until_ns.max(until_ns).max(time_ns);
        self.report(time_ns, count, output);
    }

    /// Whether it had yet to end at `time_ns`.
    pub fn reaches(&self, time_ns: u64) -> bool {
        time_ns <= self.until_ns
    }

    pub fn drop_record(&mut self) {
        self.dropped += 1;
    }

    pub fn close(&mut self, time_ns: u64, output: &mut dyn Output) {
        if let count @ 1.. = std::mem::take(&mut self.dropped) {
            self.report(time_ns, count, output);
        }
    }

    fn report(&self, time_ns: u64, count: u64, output: &mut dyn Output) {
        let (until_ns, count) = (self.until_ns.max(time_ns), Some(count));
        output.event(&Event {
            time_ns,
            source: Source::default(),
            kind: Kind::KernelLoss { until_ns, count },
        });
    }
}
