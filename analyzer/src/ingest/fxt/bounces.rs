//! Counts how often one piece of data travels a link again after it has come back.
//!
//! Copies in both directions look the same whether one tile bounces or many stream through a device.
//! FxT tells them apart, as it names the data of each copy.

use trace_analysis::model::Recent;

#[derive(Default)]
pub struct Bounces {
    /// When each address was last given to new data.
    births_ns: Recent<u64, u64>,
    /// By data, source and destination: whether it has since gone the other way.
    has_returned: Recent<((u64, u64), u32, u32), bool>,
    /// `None` until a copy names its data.
    repeats: Option<u64>,
}

impl Bounces {
    pub fn register(&mut self, address: u64, time_ns: u64) {
        self.births_ns.insert(address, time_ns);
    }

    pub fn copy(&mut self, address: u64, src: u32, dst: u32) {
        let data = (address, self.births_ns.get(&address).unwrap_or(0));
        let is_repeat = self.has_returned.get(&(data, src, dst)) == Some(true);
        *self.repeats.get_or_insert(0) += u64::from(is_repeat);
        self.has_returned.insert((data, src, dst), false);
        if src != dst && self.has_returned.get(&(data, dst, src)).is_some() {
            self.has_returned.insert((data, dst, src), true);
        }
    }

    /// A round trip repeats both directions.
    pub fn round_trips(&self) -> Option<u64> {
        self.repeats.map(|repeats| repeats.div_ceil(2))
    }
}
