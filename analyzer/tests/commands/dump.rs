//! Single events, and the instants and counters that they add up to.

use serde_json::{Value, json};
use trace_format::{Arg, Kind};

use crate::builder::{Trace, columns};

fn sample() -> Trace {
    let args = &[
        Arg::Signed(-1),
        Arg::Unreadable,
        Arg::Text("x"),
        Arg::Address(255),
        Arg::Float(f64::NAN),
    ];
    let mut trace = Trace::bare("n1");
    trace.at(
        1,
        Kind::Instant {
            name: "python:gc",
            args,
        },
    );
    trace.begin(2, 7, "f").at(3, Kind::SpanEnd { span: 7 });
    trace.start(1_500_000_000, 1, "gemm");
    trace
}

#[test]
fn json_lines_name_instants_and_spans() {
    let output = sample().run("dump --format json").stdout;
    let lines: Value = output
        .lines()
        .map(|it| it.parse::<Value>().unwrap())
        .collect();
    assert_eq!(
        columns(&lines, "time_ns pid tid kind name args"),
        json!([
            [
                1,
                42,
                1,
                "instant",
                "python:gc",
                [-1, null, "x", 255, "NaN"]
            ],
            [2, 42, 1, "span_begin", "f", [7, "function"]],
            [3, 42, 1, "span_end", "f", [7]],
            [
                1_500_000_000,
                42,
                1,
                "task_start",
                "task_start",
                [1, "gemm", 0]
            ]
        ])
    );
    assert_eq!(
        lines[3]["fields"],
        json!({"task": 1, "name": "gemm", "worker": 0})
    );
}

#[test]
fn text_has_one_event_a_line() {
    assert_eq!(
        sample().run("dump").stdout,
        r#"0.000000001 42/1 - instant python:gc -1 ? "x" 0xff NaN
0.000000002 42/1 - span_begin f span=7 state="function"
0.000000003 42/1 - span_end f span=7
1.500000000 42/1 - task_start task=1 name="gemm" worker=0
"#
    );
}

#[test]
fn instants_and_counters_are_summed() {
    let mut trace = sample();
    for (time_ns, value) in [(1, Some(4)), (2, None), (3, Some(-2)), (4, Some(3))] {
        trace.at(
            time_ns,
            Kind::Counter {
                name: "ready",
                value,
            },
        );
    }
    let report = trace.report();
    assert_eq!(
        report["instants"],
        json!([{"name": "python:gc", "count": 1}])
    );
    assert_eq!(
        columns(&report["counters"], "name count min max last"),
        json!([["ready", 4, -2, 4, 3]])
    );
}
