//! The values of options, as people write them.

use std::path::Path;

use tracer::cli::quantities::{duration, latency_limit, max_size, percent, ring_size};
use tracer::sink::OutputPath;

#[test]
fn sizes_and_times_are_read_as_people_write_them() {
    assert_eq!(
        ["4096", "64k", "8M", "8MiB", "1GB"].map(|text| ring_size(text).unwrap()),
        [4096, 64 << 10, 8 << 20, 8 << 20, 1 << 30]
    );
    assert!(
        ["3M", "2K", "2G", "M", "-8M", "99999999999999G"]
            .into_iter()
            .all(|text| ring_size(text).is_err())
    );
    assert_eq!(
        ["5", "0.5", "1.5s", "20ms", "2m"].map(|text| duration(text).unwrap().as_millis()),
        [5000, 500, 1500, 20, 120_000]
    );
    assert!(
        ["0", "-1", "nan", "soon"]
            .into_iter()
            .all(|text| duration(text).is_err())
    );
    assert_eq!(
        ["1.5G", "64 kB", "2T"].map(max_size),
        [3 << 29, 64 << 10, 2 << 40].map(Ok)
    );
    assert!(
        ["", "500", "-1G", "1X", "inf"]
            .iter()
            .all(|text| max_size(text).is_err())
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
            .all(|text| percent(text).is_err())
    );
    let limit = latency_limit("A::operator==5ms").unwrap();
    assert_eq!(
        (limit.name.as_deref(), limit.most.as_millis()),
        (Some("A::operator="), 5)
    );
    assert!(
        ["=5ms", "gemm", "gemm="]
            .iter()
            .all(|text| latency_limit(text).is_err())
    );
}

#[test]
fn placeholders_are_filled_or_refused() {
    let directory = tempfile::tempdir().unwrap();
    let expand = |template: &str, rank: &str| {
        let variable = |name: &str| (name == "PMI_RANK").then(|| rank.to_owned());
        OutputPath::new(&directory.path().join(template), None, 42, variable)
    };
    let output = expand("a%p.%r%%", "3").unwrap();
    assert_eq!(
        output.path().strip_prefix(&directory),
        Ok(Path::new("a42.3%"))
    );
    assert!(expand("%r", "../x").is_err());
    assert!(expand("100%", "3").is_err());
}
