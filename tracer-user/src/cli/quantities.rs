//! Times, sizes and shares, as people write them on a command line.

use std::ops::RangeInclusive;
use std::time::Duration;

use trace_analysis::analyses::stopwatch::LatencyLimit;

const RING_SIZES: RangeInclusive<u64> = 4 << 10..=1 << 30;

/// Less would hold little but the list of probes.
const LEAST_MAX_SIZE: u64 = 64 << 10;

/// Each sample takes some microseconds from its thread.
const MAX_SAMPLE_RATE: u32 = 10_000;

/// A bare number is seconds, as for `sleep`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok();
    let seconds = seconds.and_then(|number| Duration::try_from_secs_f64(number).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "write a time above zero, such as 500ms, 5s or 2m".to_owned())
}

/// A name may hold `=`, as `operator=` does.
pub fn latency_limit(text: &str) -> Result<LatencyLimit, String> {
    let (name, time) = match text.rsplit_once('=') {
        Some(("", _)) => return Err("write a name before `=`, or only the time".to_owned()),
        Some((name, time)) => (Some(name.to_owned()), time),
        None => (None, text),
    };
    duration(time).map(|most| LatencyLimit { name, most })
}

/// Gives a share of 1.
pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').trim().parse().ok();
    let number = number.filter(|percent: &f64| *percent > 0.0 && *percent <= 100.0);
    (number.map(|percent| percent / 100.0))
        .ok_or_else(|| "write a percentage above 0 and up to 100, such as 5".to_owned())
}

pub fn sample_rate(text: &str) -> Result<u32, String> {
    (text.parse().ok().filter(|rate| *rate <= MAX_SAMPLE_RATE))
        .ok_or_else(|| format!("write a whole number up to {MAX_SAMPLE_RATE}, or 0 for no samples"))
}

pub fn ring_size(text: &str) -> Result<u32, String> {
    let size = size(text).filter(|size| size.is_power_of_two() && RING_SIZES.contains(size));
    size.map(|size| size as u32)
        .ok_or_else(|| "write a power of two from 4K to 1G, such as 8M".to_owned())
}

pub fn max_size(text: &str) -> Result<u64, String> {
    (size(text).filter(|size| *size >= LEAST_MAX_SIZE))
        .ok_or_else(|| "write a size of 64K or more, such as 500M or 1.5G".to_owned())
}

fn size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = text[digits.len()..].to_ascii_uppercase();
    let unit = unit.trim_end_matches('B').trim_end_matches('I');
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|prefix| *prefix == unit)?;
    let count: f64 = digits.trim().parse().ok()?;
    Some((count * 1024f64.powi(power as i32)) as u64)
}
