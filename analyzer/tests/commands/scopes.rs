//! A loss spoils the value, the thread or the process that it concerns, and no more.

use serde_json::{Value, json};
use trace_format::LossScope;

use crate::builder::{Trace, assert_has, columns};

/// Three tasks run across the loss: on its thread, beside that, and in another process.
fn trace(scope: LossScope) -> Trace {
    let mut trace = Trace::starpu();
    trace
        .workers(2)
        .job(1, "beside", 1, [0, 10, 100])
        .job(2, "here", 0, [0, 10, 100]);
    trace
        .lose_one(50, scope)
        .job(3, "waiting", 1, [20, 100, 200]);
    trace
        .runtime(43, "starpu")
        .workers(1)
        .job(1, "elsewhere", 0, [0, 10, 200]);
    trace
}

fn measured(report: &Value, metric: &str) -> String {
    let rows = report["latency"].as_array().unwrap().iter();
    let mut names = Vec::from_iter(
        rows.filter(|row| row["metric"] == metric)
            .map(|row| row["name"].as_str().unwrap()),
    );
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn each_scope_sets_aside_only_its_own() {
    let all = "beside elsewhere here waiting";
    for (scope, executions, waits, gaps) in [
        (LossScope::Value, all, all, 0),
        (LossScope::Thread, "beside elsewhere waiting", all, 1),
        (
            LossScope::Process,
            "elsewhere waiting",
            "beside elsewhere here",
            1,
        ),
        (LossScope::Trace, "waiting", "beside elsewhere here", 1),
    ] {
        let report = trace(scope).report();
        assert_eq!(measured(&report, "execution"), executions, "{scope:?}");
        assert_eq!(measured(&report, "queue_wait"), waits, "{scope:?}");
        assert_eq!(report["traces"][0]["gap_count"], gaps, "{scope:?}");
        assert_eq!(report["events"]["lost"], 1, "{scope:?}");
    }
}

#[test]
fn only_the_workers_in_its_scope_have_unknown_time() {
    for (scope, expected) in [
        (LossScope::Value, json!([[0, 10], [0, 10], [0, 10]])),
        (LossScope::Thread, json!([[50, 10], [0, 10], [0, 10]])),
        (LossScope::Process, json!([[50, null], [50, null], [0, 10]])),
    ] {
        let workers = &trace(scope).report()["utilisation"]["workers"];
        assert_eq!(
            columns(workers, "unknown_ns idle_with_ready_ns"),
            expected,
            "{scope:?}"
        );
    }
}

#[test]
fn a_larger_ring_is_advised_only_where_it_would_help() {
    let mut trace = trace(LossScope::Thread);
    assert_has(&trace.run("report").stdout, "Counts may be too low\n");
    trace.lose([60, 70], Some(0), Some(5));
    assert_has(&trace.run("report").stdout, "try a larger --ring-size");
}

#[test]
fn an_export_says_what_it_did_not_draw() {
    let output = trace(LossScope::Process).run("export --to paje -o out");
    assert_has(&output.stderr, "being left at an unknown time: 2 slices");
}

#[test]
fn a_lost_ready_event_leaves_the_queue_unknown() {
    let mut trace = Trace::starpu();
    trace
        .workers(1)
        .job(1, "seen", 0, [0, 0, 10])
        .lose_one(20, LossScope::Value);
    trace.start(90, 2, "lost").end(100, 2);
    assert_eq!(
        trace.report()["utilisation"]["total"]["idle_no_ready_ns"],
        json!(null)
    );
}

#[test]
fn a_gap_before_the_time_window_spoils_nothing_in_it() {
    let mut trace = Trace::starpu();
    trace
        .workers(1)
        .job(1, "early", 0, [0, 0, 2])
        .lose([3, 4], None, None)
        .job(2, "long", 0, [10, 10, 1000]);
    assert_eq!(
        trace.json("workers --from 500ns")["utilisation"]["share"],
        1.0
    );
}
