//! How many tasks were submitted, ready and executing, over time, in a fixed amount of memory.

use serde::Serialize;

use super::utilisation::Utilisation;
use crate::model::TimeBase;

/// When the buckets are full, neighbours are joined.
const BUCKETS: usize = 4096;
const PERIODS: u64 = 100;

/// The mean numbers of tasks in a part of the run.
#[derive(Debug, Serialize)]
pub struct Period {
    pub from_ns: u64,
    pub until_ns: u64,
    /// These are not yet ready.
    pub submitted: Option<f64>,
    pub ready: Option<f64>,
    pub executing: Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Gauge {
    Submitted,
    Ready,
    Executing,
    InRegion,
}

const GAUGES: usize = Gauge::InRegion as usize + 1;

#[derive(Clone, Debug, Default)]
pub struct Gauges {
    file: usize,
    levels: [i64; GAUGES],
    was_used: [bool; GAUGES],
    origin_ns: Option<u64>,
    /// This counts from the origin.
    elapsed_ns: u64,
    /// A bucket is two to this power long.
    shift: u32,
    /// Each level's integral.
    buckets: Vec<[f64; GAUGES]>,
}

impl Gauges {
    pub fn change(&mut self, now_ns: u64, gauge: Gauge, change: i64) {
        self.advance(now_ns);
        self.levels[gauge as usize] += change;
        self.was_used[gauge as usize] = true;
    }

    fn advance(&mut self, now_ns: u64) {
        let until_ns = now_ns - *self.origin_ns.get_or_insert(now_ns);
        while until_ns >> self.shift >= BUCKETS as u64 {
            let join = |pair: &[[f64; GAUGES]]| {
                std::array::from_fn(|gauge| pair.iter().map(|sums| sums[gauge]).sum())
            };
            self.buckets = self.buckets.chunks(2).map(join).collect();
            self.shift += 1;
        }
        self.buckets
            .resize((until_ns >> self.shift) as usize + 1, [0.0; GAUGES]);
        while self.elapsed_ns < until_ns {
            let bucket = self.elapsed_ns >> self.shift;
            let room_ns = (1 << self.shift) - (self.elapsed_ns - (bucket << self.shift));
            let step_ns = room_ns.min(until_ns - self.elapsed_ns);
            for (sum, level) in self.buckets[bucket as usize].iter_mut().zip(self.levels) {
                *sum += level as f64 * step_ns as f64;
            }
            self.elapsed_ns += step_ns;
        }
    }

    pub fn finish(mut self, file: usize, end_ns: u64) -> Self {
        if self.levels != [0; GAUGES] {
            self.advance(end_ns);
        }
        Self { file, ..self }
    }

    /// A gauge's integral between two moments of the common time base.
    fn integral(&self, gauge: Gauge, base: &TimeBase, window_ns: [u64; 2]) -> Option<f64> {
        let origin_ns = base.common(self.file, self.origin_ns?);
        let [from, until] = window_ns.map(|ns| ns.saturating_sub(origin_ns).min(self.elapsed_ns));
        let parts = (from >> self.shift..=until >> self.shift).map(|bucket| {
            let start = bucket << self.shift;
            let end = start.saturating_add(1 << self.shift).min(self.elapsed_ns);
            let share = (end.min(until) - start.max(from)) as f64 / (end - start).max(1) as f64;
            self.buckets[bucket as usize][gauge as usize] * share
        });
        self.was_used[gauge as usize].then(|| parts.sum())
    }
}

/// Equal parts of the time from the first task to the last.
pub fn periods(files: &[Gauges], base: &TimeBase, time: Option<&Utilisation>) -> Vec<Period> {
    let Some(time) = time.filter(|_| !files.is_empty()) else {
        return Vec::new();
    };
    let length_ns = time.until_ns - time.from_ns;
    let count = PERIODS.min(length_ns);
    let edge =
        |n: u64| time.from_ns + (u128::from(length_ns) * u128::from(n) / u128::from(count)) as u64;
    let knows_ready = time.total.idle_with_ready_ns.is_some();
    let period = |n| {
        let (from_ns, until_ns) = (edge(n), edge(n + 1));
        let mean = |gauge| {
            let integrals = files
                .iter()
                .filter_map(|file| file.integral(gauge, base, [from_ns, until_ns]));
            Some(integrals.reduce(|a, b| a + b)? / (until_ns - from_ns) as f64)
        };
        Period {
            from_ns,
            until_ns,
            submitted: mean(Gauge::Submitted).filter(|_| knows_ready),
            ready: mean(Gauge::Ready).filter(|_| knows_ready),
            executing: mean(Gauge::Executing).or_else(|| mean(Gauge::InRegion)),
        }
    };
    (0..count).map(period).collect()
}
