//! coreprof files that are built here, in each dialect.

use serde_json::json;

use crate::builder::{Trace, assert_has, columns, gzip, run};

/// Two threads with the same events.
fn file(events: &[(u32, u64)], is_b: bool) -> Vec<u8> {
    let length = events.len() as u32 * if is_b { 1 } else { 3 };
    let words = events.iter().map(|it| it.0.to_le_bytes().to_vec());
    let times = events
        .iter()
        .map(|it| (it.1 + (7 << 40)).to_le_bytes().to_vec());
    let thread: Vec<u8> = match is_b {
        true => words.chain(times).flatten().collect(),
        false => words
            .zip(times)
            .flat_map(<[_; 2]>::from)
            .flatten()
            .collect(),
    };
    [
        [0, 2, length, length].map(u32::to_le_bytes).as_flattened(),
        &thread,
        &thread,
    ]
    .concat()
}

const EARLY: [(u32, u64); 6] = [(0, 0), (4, 10), (5, 30), (4, 40), (5, 60), (1, 100)];
const FINAL: [(u32, u64); 5] = [
    (0x401, 0),
    (0x4001, 1000),
    (0x1503, 1500),
    (0x4002, 5000),
    (0x402, 8000),
];

#[test]
fn the_early_dialects_are_told_apart() {
    let stale = [file(&EARLY, false), vec![0xee; 50]].concat();
    for bytes in [
        file(&EARLY, false),
        file(&EARLY, true),
        gzip(&file(&EARLY, true)),
        stale,
    ] {
        let report = run(&[&bytes], "report --format json").json();
        assert_eq!(
            columns(&report["latency"], "name count total_ns self_ns"),
            json!([["main", 2, 200, 120], ["malloc", 4, 80, 80]])
        );
        assert_eq!(
            (&report["tasks"], &report["complete"]),
            (&json!(null), &json!(true))
        );
    }
}

#[test]
fn times_are_ticks_until_a_rate_is_given() {
    let bytes = file(&FINAL, false);
    assert_has(&run(&[&bytes], "latency").stdout, "4.00 kticks");
    let ticks = run(&[&bytes], "report --format json").json();
    assert_eq!(ticks["traces"][0]["time_unit"], "ticks");

    let report = run(&[&bytes], "report --format json --clock-rate 2GHz").json();
    assert_eq!(
        columns(&report["latency"], "metric name max_ns"),
        json!([["execution", "TASKEXECUTE", 2000], ["span", "MAIN", 4000]])
    );
    assert_eq!(
        report["instants"],
        json!([{"name": "COUNT_POOLALLOC", "count": 2}])
    );
    assert_eq!(report["steals"], json!(null));
    let mixed = run(
        &[&bytes, &Trace::starpu().bytes()],
        "report tracer.trace 2.trace",
    );
    assert_has(&mixed.stderr, "Give its rate with --clock-rate");
}

#[test]
fn an_earlier_numbering_of_d_is_recognised() {
    let bytes = file(&[(0x3101, 0), (0x3102, 5), (0x3201, 6), (0x3202, 8)], false);
    let report = run(&[&bytes], "report --format json").json();
    assert_eq!(
        columns(&report["latency"], "name"),
        json!([["TASKEXECUTE"], ["TASKRETIRE"]])
    );
}

#[test]
fn a_dialect_that_cannot_be_told_takes_a_flag() {
    let bytes = file(&EARLY[1..3], false);
    assert_has(
        &run(&[&bytes], "report").stderr,
        "name the dialect with --dialect",
    );
    let report = run(&[&bytes], "report --format json --dialect C").json();
    assert_eq!(
        columns(&report["latency"], "name count"),
        json!([["malloc", 2]])
    );
}

#[test]
fn a_cut_file_says_how_much_it_lacks() {
    let bytes = file(&FINAL, false);
    let output = run(&[&bytes[..bytes.len() - 20]], "report --format json");
    assert_eq!(output.json()["complete"], false);
    assert_has(&output.stderr, "cut short by 20 bytes");
}

#[test]
fn a_word_of_no_dialect_is_counted_and_spoils_what_is_open() {
    let events = [
        (0x4001, 0),
        (0x40ff, 5),
        (0x4002, 9),
        (0x4001, 10),
        (0x4002, 12),
        (0x1503, 13),
    ];
    let report = run(&[&file(&events, false)], "report --format json --dialect d").json();
    assert_eq!(
        report["traces"][0]["damage"],
        json!(["2 events are not of dialect D"])
    );
    assert_eq!(
        columns(&report["latency"], "count total_ns"),
        json!([[2, 4]])
    );
}
