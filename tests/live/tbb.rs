//! oneTBB, against the program's own counts.

use serde_json::Value;

use crate::harness::{BOTH_STARTS, Report, Scene, Start, cells};

const HEADERS: &str = "/usr/include/tbb/task_group.h";

/// Stripped, because a task's name comes from its type and not from a symbol.
fn build(scene: &Scene) {
    scene.shell("c++ -O2 -s $WORKLOADS/tbb.cpp -o tbb -ltbb");
}

#[track_caller]
fn assert_tasks(truth: &Value, report: &Report, kinds: [&str; 2]) {
    for kind in kinds {
        for metric in ["execution", "queue_wait"] {
            let count = report.latency(metric, &format!("function_task<{kind}>"))["count"].as_u64();
            assert_eq!(truth[kind], count.unwrap_or(0), "{metric} of {kind}");
        }
    }
    assert_eq!(report["tasks"], report.measured("execution"));
    let columns = ["thief", "victim", "count"];
    assert_eq!(
        cells(&report["steals"]["matrix"], &columns),
        cells(&truth["moved"], &columns)
    );
}

#[test]
fn tasks_and_steals_are_exact() {
    let scene = scene!(HEADERS);
    build(&scene);
    for start in BOTH_STARTS {
        let (truth, report) = scene.trace(start, &[], &["./tbb", "plain"]);
        assert_tasks(&truth, &report, ["Leaf", "Branch"]);
        assert_eq!(
            (&report["tasks"], &report.latency("span", "wait")["count"]),
            (&710.into(), &320.into())
        );
    }
}

#[test]
fn a_task_that_throws_runs_unchanged_and_has_an_end() {
    let scene = scene!(HEADERS);
    build(&scene);
    let (truth, report) = scene.trace(Start::Launched, &[], &["./tbb", "throw"]);
    assert_eq!(truth["caught"], 10);
    assert_tasks(&truth, &report, ["Leaf", "Thrower"]);
}
