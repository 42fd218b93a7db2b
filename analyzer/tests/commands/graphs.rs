//! The critical path, and the tree of nested intervals.

use serde_json::{Value, json};
use trace_format::Kind;

use crate::builder::{Trace, assert_has, columns};

/// Task 1 forks into 2 and 3, which join in 4 through the control task 9.
fn diamond() -> Trace {
    let mut trace = Trace::starpu();
    trace.workers(2).coverage("dependencies", None);
    trace
        .job(1, "potrf", 0, [0, 0, 30])
        .job(4, "potrf", 0, [90, 90, 120]);
    trace
        .job(2, "gemm", 0, [40, 40, 60])
        .job(3, "trsm", 1, [40, 40, 80]);
    trace
        .edge(35, 1, 2)
        .edge(35, 1, 3)
        .edge(36, 1, 3)
        .edge(37, 2, 9)
        .edge(37, 3, 9);
    trace.at(85, Kind::TaskDone { task: 9 }).edge(88, 9, 4);
    trace
}

fn path(trace: &Trace) -> Value {
    trace.json("critical-path")["critical_path"].take()
}

#[test]
fn work_span_and_path_of_a_diamond() {
    assert_eq!(
        path(&diamond()),
        json!({"work_ns": 120, "span_ns": 100, "parallelism": 1.2, "best_ns": 100,
               "best_speedup": 1.2, "missing": [], "path": [
            {"name": "potrf", "count": 2, "total_ns": 60, "share": 0.6, "where": null},
            {"name": "trsm", "count": 1, "total_ns": 40, "share": 0.4, "where": null}]})
    );
    assert_has(
        &diamond().run("critical-path --format csv").stdout,
        "potrf,2,60,0.6,120,100,1.2,1.2\n",
    );
    assert_eq!(
        diamond().json("critical-path --name potrf")["critical_path"]["span_ns"],
        60
    );
}

#[test]
fn tags_carry_edges_and_may_be_used_again() {
    let mut trace = Trace::starpu();
    trace.coverage("dependencies", None);
    for (task, tag, before) in [(1, 7, None), (2, 8, Some(7)), (3, 7, Some(8))] {
        let now = task * 100;
        if let Some(before) = before {
            trace.at(now, Kind::TagDependency { before, after: tag });
        }
        trace
            .at(now, Kind::Tag { tag, task })
            .job(task, "t", 0, [now, now, now + 10]);
        trace.at(now + 11, Kind::TagDone { tag });
    }
    assert_eq!(
        columns(&json!([path(&trace)]), "span_ns missing"),
        json!([[30, []]])
    );
}

#[test]
fn missing_edges_are_stated() {
    let mut blind = diamond();
    blind.coverage("dependencies", Some("basic detail"));
    assert_eq!(
        columns(&json!([path(&blind)]), "work_ns span_ns path"),
        json!([[120, null, null]])
    );
    assert_has(
        &blind.run("critical-path").stdout,
        "dependencies were not observed: basic detail",
    );
    let doubts = diamond()
        .edge(0, 77, 1)
        .edge(0, 4, 3)
        .lose([200, 210], None, None)
        .run("critical-path");
    for doubt in ["were not recorded", "a cycle", "events were lost"] {
        assert_has(&doubts.stdout, doubt);
    }
}

#[test]
fn trees_merge_threads_or_keep_them_apart() {
    let mut trace = Trace::starpu();
    trace
        .job(1, "t", 0, [0, 0, 100])
        .state("f", [10, 50])
        .state("g", [20, 30])
        .state("g", [60, 65]);
    trace
        .job(2, "t", 1, [0, 0, 60])
        .state("f", [10, 50])
        .state("f", [70, 110]);
    assert_eq!(
        columns(
            &trace.json("tree")["tree"],
            "parent name count total_ns self_ns share"
        ),
        json!([
            [null, "t", 2, 160, 75, 0.8],
            [0, "f", 2, 80, 70, 0.5],
            [1, "g", 1, 10, 10, 0.125],
            [0, "g", 1, 5, 5, 0.03125],
            [null, "f", 1, 40, 40, 0.2]
        ])
    );
    assert_has(
        &trace.run("tree --per-thread --format csv").stdout,
        "4,,0,n1,42,101,execution,t,,1,60,20,0.6\n",
    );
    assert_has(
        &trace.run("tree --per-thread").stdout,
        "Thread 42/101 (worker 1)",
    );
}

#[test]
fn a_report_leaves_a_large_graph_to_its_own_command() {
    let mut trace = diamond();
    for control in 100..500_000 {
        trace.edge(200, 4, control);
    }
    assert_has(
        &trace.run("report").stdout,
        "the graph is too large for a report",
    );
    assert_eq!(path(&trace)["span_ns"], 100);
}
