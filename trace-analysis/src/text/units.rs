//! Numbers as people read them.

use std::cell::Cell;

use crate::model::{Sum, TimeUnit};

thread_local! {
    /// Like a locale, it holds for all that a command prints.
    pub static TIME_UNIT: Cell<TimeUnit> = const { Cell::new(TimeUnit::Ns) };
}

/// Exact, as in `2,073,600`.
pub fn number(value: impl Into<u128>) -> String {
    let digits = value.into().to_string();
    let mut grouped = String::new();
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// As in `1 gap` and `2 gaps`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", number(count))
}

pub fn sum(sum: Sum) -> String {
    match sum.exact() {
        Some(exact) => number(exact),
        None if sum.at_least == 0 => "an unknown number".into(),
        None => format!("at least {}", number(sum.at_least)),
    }
}

/// To three significant digits, as in `12.3 ms`.
pub fn duration(ns: impl Into<u128>) -> String {
    let ns = ns.into();
    let units = match TIME_UNIT.get() {
        TimeUnit::Ns => ["ns", "µs", "ms", "s"],
        TimeUnit::Ticks => ["ticks", "kticks", "Mticks", "Gticks"],
    };
    let (value, unit) = match ns {
        ..1000 => return format!("{ns} {}", units[0]),
        1000..999_500 => (ns as f64 / 1e3, units[1]),
        999_500..999_500_000 => (ns as f64 / 1e6, units[2]),
        _ => (ns as f64 / 1e9, units[3]),
    };
    three_digits(value, unit)
}

fn three_digits(value: f64, unit: &str) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// As in `41%` and `0.3%`. Only the whole is `100%`, and only nothing is `0%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        value @ (..9.95 | 99.5..99.95) => format!("{value:.1}%"),
        99.95..100.0 => ">99.9%".into(),
        value => format!("{value:.0}%"),
    }
}

/// To three significant digits, as in `1.25 GB`.
pub fn size(bytes: f64) -> String {
    let (mut value, mut unit) = (bytes, "B");
    for larger in ["kB", "MB", "GB", "TB"] {
        if value >= 999.5 {
            (value, unit) = (value / 1000.0, larger);
        }
    }
    match unit {
        "B" => format!("{value:.0} B"),
        _ => three_digits(value, unit),
    }
}

/// The first `most` items, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", number(more as u64)),
    }
}

#[cfg(test)]
mod tests {
    use super::duration;

    #[test]
    fn rounding_carries_into_the_next_digit_and_unit() {
        let shown = [999_u64, 1000, 9_996, 99_960, 999_499, 999_600].map(duration);
        let expected = [
            "999 ns", "1.00 µs", "10.0 µs", "100 µs", "999 µs", "1.00 ms",
        ];
        assert_eq!(shown, expected);
    }
}
