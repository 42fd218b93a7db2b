//! What an overhead budget and a flight recorder leave in a trace.

use serde_json::json;
use trace_format::definition::{SwitchedOff, Window};
use trace_format::{Definition, Kind};

use crate::builder::{Trace, assert_has, columns};

#[test]
fn a_span_that_was_switched_off_has_no_end_and_no_later_children() {
    let mut trace = Trace::bare("n1");
    trace.define(Definition::SwitchedOff(SwitchedOff {
        pid: 42,
        purpose: "span hot".into(),
        time_ns: 20,
    }));
    trace
        .begin(10, 1, "hot")
        .at(20, Kind::SpanAbandoned { span: 1 });
    trace
        .begin(30, 2, "later")
        .at(70, Kind::SpanEnd { span: 2 });

    let report = trace.report();
    assert_eq!(
        columns(&report["latency"], "name total_ns"),
        json!([["later", 40]])
    );
    assert_eq!(report["set_aside"]["no_end"], 1);
    assert_eq!(report["traces"][0]["switched_off"][0]["time_ns"], 20);
    assert_eq!(
        columns(&trace.json("tree")["tree"], "name depth"),
        json!([["later", 0]])
    );
    assert_has(&trace.run("report").stdout, "from 20 ns into the run");
    assert_has(&trace.run("dump").stdout, "span_abandoned hot span=1");
}

#[test]
fn a_windows_cause_stays_text() {
    let mut trace = Trace::bare("n1");
    trace.define(Definition::Window(Window {
        recording_start_ns: 0,
        cause: "`\u{1b}[2J` took 5ms".into(),
    }));
    let text = trace.run("report").stdout;
    assert_has(&text, "A flight recorder's window");
    assert!(!text.contains('\u{1b}'), "{text}");
}

#[test]
fn states_that_were_switched_off_split_no_workers_time() {
    let traced = |has_states: bool| {
        let mut trace = Trace::starpu();
        trace
            .workers(1)
            .job(1, "a", 0, [0, 10, 20])
            .job(2, "a", 0, [25, 60, 100]);
        if has_states {
            trace.state("idle", [21, 30]).state("fetch", [30, 40]);
            trace.coverage("worker_states", Some("switched off"));
        }
        trace.json("workers")["utilisation"].clone()
    };
    assert_eq!(traced(true), traced(false));
    assert_eq!(traced(true)["total"]["fetching_ns"], json!(null));
}
