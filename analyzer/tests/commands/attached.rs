//! What began before the recording did is unknown, and never idle.

use serde_json::json;
use trace_format::definition::{Exit, Process};
use trace_format::{Definition, Kind};

use crate::builder::{Trace, assert_has, columns};

const MS: u64 = 1_000_000;

fn attached() -> Trace {
    let mut trace = Trace::starpu();
    trace.define(Definition::Process(Process {
        pid: 42,
        ..Process::default()
    }));
    trace
}

#[test]
fn a_task_that_was_under_way_is_not_idle_time() {
    let mut trace = attached();
    trace.workers(2).job(1, "seen", 0, [0, 0, 100 * MS]);
    trace.thread(101).end(80 * MS, 7);
    let report = trace.report();
    assert_eq!(
        columns(&report["utilisation"]["workers"], "unknown_ns idle_ns"),
        json!([[0, 0], [80 * MS, 20 * MS]])
    );
    assert_eq!(report["budget"]["parts"]["unknown"], 80 * MS);
    assert_eq!(report["findings"][0]["kind"], "unexplained");
}

#[test]
fn a_region_that_was_open_is_not_idle_time() {
    let mut trace = attached();
    trace.workers(2).thread(100).state("region", [0, 100 * MS]);
    trace.thread(101).at(80 * MS, Kind::SpanEnd { span: 7 });
    assert_eq!(
        columns(
            &trace.report()["utilisation"]["workers"],
            "unknown_ns idle_ns"
        ),
        json!([[0, 0], [80 * MS, 20 * MS]])
    );
    assert_has(&trace.run("report").stdout, "already open at the attach");
}

#[test]
fn a_silent_worker_is_idle_only_if_its_program_was_seen_to_end() {
    let mut trace = attached();
    trace.workers(2).job(1, "seen", 0, [0, 0, 100 * MS]);
    let silent = |trace: &Trace| {
        columns(
            &trace.report()["utilisation"]["workers"],
            "unknown_ns idle_ns",
        )[1]
        .clone()
    };
    assert_eq!(silent(&trace), json!([100 * MS, 0]));
    trace.define(Definition::Exit(Exit {
        pid: 42,
        ..Exit::default()
    }));
    assert_eq!(silent(&trace), json!([0, 100 * MS]));
}

#[test]
fn a_queue_that_was_filled_before_is_not_taken_for_empty() {
    let idle_no_ready = |unready_ns: u64| {
        let mut trace = attached();
        trace.workers(1).job(1, "seen", 0, [0, 0, MS]);
        trace.start(unready_ns, 2, "queued").end(unready_ns + MS, 2);
        trace.job(3, "seen", 0, [99 * MS, 99 * MS, 100 * MS]);
        trace.report()["utilisation"]["total"]["idle_no_ready_ns"].clone()
    };
    assert_eq!(idle_no_ready(2 * MS), 97 * MS);
    assert_eq!(idle_no_ready(50 * MS), json!(null));
}

#[test]
fn there_is_no_critical_path_without_its_edges() {
    let path = |early_ns: u64| {
        let mut trace = attached();
        trace.coverage("dependencies", None).workers(2);
        trace.job(1, "early", 0, [0, 0, early_ns]);
        let (task, name, priority) = (2, None, None);
        trace.at(
            0,
            Kind::TaskSubmit {
                task,
                name,
                priority,
            },
        );
        trace.job(2, "late", 1, [0, 0, 1000]);
        trace.report()["critical_path"].clone()
    };
    let (little, much) = (path(50), path(500));
    assert_eq!(
        [&little["span_ns"], &much["span_ns"]],
        [&json!(1000), &json!(null)]
    );
    for path in [little, much] {
        assert_has(
            path["missing"][0].as_str().unwrap(),
            "before recording began",
        );
    }
}
