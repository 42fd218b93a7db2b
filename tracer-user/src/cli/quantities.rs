//! Times, sizes and shares, as people write them on a command line.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::record::LatencyLimit;

const RING_SIZES: RangeInclusive<u64> = 4 << 10..=1 << 30;

/// Less would hold little but the list of probes.
const LEAST_MAX_SIZE: u64 = 64 << 10;

/// A bare number is seconds, as for `sleep`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|it| Duration::try_from_secs_f64(it).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|it| !it.is_zero())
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
    let number = number.filter(|it: &f64| *it > 0.0 && *it <= 100.0);
    (number.map(|it| it / 100.0))
        .ok_or_else(|| "write a percentage above 0 and up to 100, such as 5".to_owned())
}

pub fn ring_size(text: &str) -> Result<u32, String> {
    let size = size(text).filter(|it| it.is_power_of_two() && RING_SIZES.contains(it));
    size.map(|it| it as u32)
        .ok_or_else(|| "write a power of two from 4K to 1G, such as 8M".to_owned())
}

pub fn max_size(text: &str) -> Result<u64, String> {
    (size(text).filter(|it| *it >= LEAST_MAX_SIZE))
        .ok_or_else(|| "write a size of 64K or more, such as 500M or 1.5G".to_owned())
}

fn size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = text[digits.len()..].to_ascii_uppercase();
    let unit = unit.trim_end_matches('B').trim_end_matches('I');
    let power = ["", "K", "M", "G", "T"].iter().position(|it| *it == unit)?;
    let count: f64 = digits.trim().parse().ok()?;
    Some((count * 1024f64.powi(power as i32)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_read_as_people_write_them() {
        assert_eq!(
            ["4096", "64k", "8M", "8MiB", "1GB"].map(|it| ring_size(it).unwrap()),
            [4096, 64 << 10, 8 << 20, 8 << 20, 1 << 30]
        );
        assert!(
            ["3M", "2K", "2G", "M", "-8M", "99999999999999G"]
                .into_iter()
                .all(|it| ring_size(it).is_err())
        );
        assert_eq!(
            ["5", "0.5", "1.5s", "20ms", "2m"].map(|it| duration(it).unwrap().as_millis()),
            [5000, 500, 1500, 20, 120_000]
        );
        assert!(
            ["0", "-1", "nan", "soon"]
                .into_iter()
                .all(|it| duration(it).is_err())
        );
        assert_eq!(
            ["1.5G", "64 kB", "2T"].map(max_size),
            [3 << 29, 64 << 10, 2 << 40].map(Ok)
        );
        assert!(
            ["", "500", "-1G", "1X", "inf"]
                .iter()
                .all(|it| max_size(it).is_err())
        );
    }

    #[test]
    fn a_share_and_a_limit_are_read_or_refused() {
        assert_eq!(
            ["5", "5%", "0.5 %"].map(percent),
            [0.05, 0.05, 0.005].map(Ok)
        );
        assert!(
            ["0", "101", "nan", "%"]
                .iter()
                .all(|it| percent(it).is_err())
        );
        let limit = latency_limit("A::operator==5ms").unwrap();
        assert_eq!(
            (limit.name.as_deref(), limit.most.as_millis()),
            (Some("A::operator="), 5)
        );
        assert!(
            ["=5ms", "gemm", "gemm="]
                .iter()
                .all(|it| latency_limit(it).is_err())
        );
    }
}
