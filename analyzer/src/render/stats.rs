//! The text of `starpu_fxt_stats`.

use std::io::{self, Write};

use crate::ingest::Summary;

/// `tasks` and `steals` are `None` if they were not observable.
pub fn write(
    summary: &Summary,
    [tasks, steals]: [Option<u64>; 2],
    out: &mut impl Write,
) -> io::Result<()> {
    let (first_ns, last_ns) = summary.times_ns.unwrap_or_default();
    let [start, end, length] = [first_ns, last_ns, last_ns - first_ns].map(scientific);
    writeln!(
        out,
        "Start : start time {start} end time {end} length {length}"
    )?;
    let mut links = Vec::from_iter(summary.bytes.iter().filter(|&(_, &bytes)| bytes > 0));
    links.sort_unstable();
    for ((src, dst), bytes) in links {
        writeln!(out, "{src} -> {dst} \t {} MB", bytes >> 20)?;
    }
    let [tasks, steals] =
        [tasks, steals].map(|count| count.map_or("unknown".into(), |count| count.to_string()));
    writeln!(out, "There was {tasks} tasks and {steals} work stealing")
}

/// C's `%e`, whose exponent has a sign and two digits.
fn scientific(value: u64) -> String {
    let text = format!("{:.6e}", value as f64);
    let (digits, exponent) = text.split_once('e').expect("that format has an exponent");
    format!("{digits}e+{exponent:0>2}")
}
