//! The share of real libraries' exported functions that get cheap probes.

use std::ops::Range;

use crate::harness::{Scene, TRACER};
use crate::met;

const LIBRARIES: [&str; 5] = [
    "libstarpu-1.3.so",
    "libgomp.so.1",
    "libomp.so.5",
    "libtbb.so.12",
    "libc.so.6",
];

pub fn run(scene: &Scene) {
    for library in LIBRARIES {
        let path = format!("/usr/lib/x86_64-linux-gnu/{library}");
        let exported: Vec<_> = scene
            .shell(&format!("nm -DS --defined-only {path}"))
            .lines()
            .filter_map(function)
            .collect();
        let plan = scene.shell(&format!(
            "LD_PRELOAD={path} {TRACER} run --dry-run --span '{path}:*' ./hits"
        ));
        // Tail calls lead into other libraries, which have parts of their own in the plan.
        let name = library.split(['.', '-']).next().unwrap();
        let own = plan
            .split("\n\n")
            .find(|it| it.lines().next().unwrap().contains(&format!("/{name}")))
            .unwrap();
        let cheap_share = |is_kind: fn(&str) -> bool| {
            let is_exported = |line: &&str| {
                offset(line).is_some_and(|at| exported.iter().any(|it| it.contains(&at)))
            };
            let sites: Vec<_> = own
                .lines()
                .filter(|it| is_kind(it))
                .filter(is_exported)
                .collect();
            100.0 * sites.iter().filter(|it| it.ends_with("emulated")).count() as f64
                / sites.len() as f64
        };
        let (entries, exits) = (
            cheap_share(|it| it.starts_with(" span ")),
            cheap_share(|it| it.starts_with(" return ") || it.contains(", return ")),
        );
        println!(
            "| Cheap sites in {name} | {entries:.0}% of entries, {exits:.0}% of exits | | | 90% of entries | {} |",
            met(entries >= 90.0)
        );
    }
}

/// In these libraries, a function's address is its offset in the file.
fn function(symbol: &str) -> Option<Range<u64>> {
    let [start, size, "T" | "W", _] = symbol.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let start = u64::from_str_radix(start, 16).ok()?;
    Some(start..start + u64::from_str_radix(size, 16).ok()?)
}

fn offset(site: &str) -> Option<u64> {
    site.split_whitespace()
        .find_map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok())
}
