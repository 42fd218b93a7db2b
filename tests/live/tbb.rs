//! oneTBB, against the program's own counts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{BOTH_STARTS, Report, Scene, Start, cells};

const HEADERS: &str = "/usr/include/tbb/task_group.h";

/// Runs `test` on Debian's library, and then on Intel's, which dispatches tasks in another way.
fn on_each_library(test: impl Fn(&Scene)) {
    let intel = std::env::var("INTEL_TBB").unwrap_or("Intel's TBB, in $INTEL_TBB".into());
    let mut scene = scene!(HEADERS, &intel);
    // It is stripped, because a task's name comes from its type and not from a symbol.
    scene.shell("c++ -std=c++17 -O2 -s $WORKLOADS/tbb.cpp -o tbb -ltbb");
    test(&scene);
    scene.shell(&format!("mkdir intel; cp '{intel}' intel"));
    scene.set(&[&format!(
        "LD_LIBRARY_PATH={}",
        scene.path("intel").display()
    )]);
    test(&scene);
    assert!(json!(scene.report().probes()).to_string().contains("intel"));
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
    on_each_library(|scene| {
        for start in BOTH_STARTS {
            let (truth, report) = scene.trace(start, &[], &["./tbb", "plain"]);
            assert_tasks(&truth, &report, ["Leaf", "Branch"]);
            assert_eq!(
                (&report["tasks"], &report.latency("span", "wait")["count"]),
                (&710.into(), &320.into())
            );
        }
    });
}

#[test]
fn a_task_that_throws_runs_unchanged_and_has_an_end() {
    on_each_library(|scene| {
        let (truth, report) = scene.trace(Start::Launched, &[], &["./tbb", "throw"]);
        assert_eq!(truth["caught"], 10);
        assert_tasks(&truth, &report, ["Leaf", "Thrower"]);
    });
}

#[test]
fn among_two_arenas_each_thread_is_a_worker() {
    on_each_library(|scene| {
        let (truth, report) = scene.trace(Start::Attached, &[], &["./tbb", "arenas"]);
        assert_eq!(report["tasks"], 120);
        assert_eq!(report.names("workers").len(), 4);

        let events = scene.events();
        let of_kind = |kind| events.iter().filter(move |event| event["kind"] == kind);
        let id = |value: &Value| value.as_u64().unwrap();
        let seat = |start: &Value| (id(&start["tid"]), id(&start["fields"]["worker"]));
        let seats = BTreeSet::from_iter(of_kind("task_start").map(seat));
        assert_eq!(seats.len(), 4, "{seats:?}");

        let workers = BTreeMap::from_iter(seats);
        let mut steals = Vec::new();
        for row in truth.as_array().unwrap() {
            let [thief, victim] = ["runner", "creator"].map(|thread| workers[&id(&row[thread])]);
            if thief != victim {
                steals.push(json!({"thief": thief, "victim": victim, "count": row["count"]}));
            }
        }
        let columns = ["thief", "victim", "count"];
        assert_eq!(
            cells(&report["steals"]["matrix"], &columns),
            cells(&steals.into(), &columns)
        );
    });
}
