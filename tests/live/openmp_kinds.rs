//! The OpenMP constructs and builds that are easy to miscount, against the program's own counts.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{BOTH_STARTS, LIBOMP, Report, Scene, Start};

fn for_each_build(scene: &Scene, test: impl Fn(&str)) {
    scene.for_each_openmp_build("openmp_kinds", |build| test(build.runtime));
}

fn regions(report: &Report) -> impl Iterator<Item = &Value> {
    report
        .rows("latency")
        .filter(|row| row["state"] == "region")
}

/// Traces one mode, and checks the counts that every mode has.
#[track_caller]
fn trace(scene: &Scene, start: Start, options: &[&str], mode: &str) -> Report {
    let (truth, report) = scene.trace(start, options, &["./openmp_kinds", mode]);
    let parts: u64 = regions(&report)
        .map(|row| row["count"].as_u64().unwrap())
        .sum();
    assert_eq!(truth["regions"], parts, "{mode}");
    assert_eq!(truth["tasks"], report["tasks"], "{mode}");
    assert_eq!(truth["tasks"], report.measured("execution"), "{mode}");
    report
}

/// The ids of the tasks that have an event of one of these kinds.
fn tasks_with(events: &[Value], kinds: &[&str]) -> BTreeSet<u64> {
    let wanted = events
        .iter()
        .filter(|event| kinds.iter().any(|kind| event["kind"] == *kind));
    wanted
        .map(|event| event["fields"]["task"].as_u64().unwrap())
        .collect()
}

/// Returns how many were discarded.
#[track_caller]
fn assert_queues_end_empty(scene: &Scene) -> usize {
    let events = scene.events();
    let queued = tasks_with(&events, &["task_submit", "task_ready", "steal"]);
    let left = tasks_with(&events, &["task_start", "task_done"]);
    assert_eq!(Vec::from_iter(queued.difference(&left)), [&0; 0]);
    queued
        .intersection(&tasks_with(&events, &["task_done"]))
        .count()
}

#[test]
fn neither_the_parts_of_a_task_nor_the_runtimes_own_tasks_are_counted() {
    let scene = scene!("gcc", "clang", LIBOMP);
    for_each_build(&scene, |_| {
        for (mode, detail) in [
            ("untied", "basic"),
            ("untied", "full"),
            ("taskloop", "full"),
        ] {
            let report = trace(&scene, Start::Launched, &["--detail", detail], mode);
            for reason in ["no_start", "no_end", "out_of_order"] {
                assert_eq!(report["set_aside"][reason], 0, "{mode}: {reason}");
            }
            assert_eq!(assert_queues_end_empty(&scene), 0);
        }
    });
}

#[test]
fn cancelled_tasks_leave_the_queue() {
    let mut scene = scene!("gcc", "clang", LIBOMP);
    scene.set(&["OMP_CANCELLATION=true"]);
    for_each_build(&scene, |_| {
        trace(&scene, Start::Launched, &[], "cancel");
        assert_ne!(assert_queues_end_empty(&scene), 0);
    });
}

#[test]
fn every_thread_of_a_team_is_a_worker_in_a_region_of_the_programs() {
    let scene = scene!("gcc", "clang", LIBOMP);
    for_each_build(&scene, |runtime| {
        for start in BOTH_STARTS {
            let report = trace(&scene, start, &[], "loops");
            let runtimes = Vec::from_iter(report.rows("workers").map(|row| &row["runtime"]));
            assert_eq!(runtimes, [runtime; 2]);
            // Both threads know each region by the same name.
            let counts = Vec::from_iter(regions(&report).map(|row| &row["count"]));
            assert_eq!(counts, [2, 2]);
            assert_eq!(report.latency("span", "barrier")["count"], 2);
            assert_eq!(report.set_aside(), 0);
        }
    });
}

#[test]
fn the_threads_of_nested_regions_count_only_while_they_live() {
    let scene = scene!("gcc", "clang", LIBOMP);
    for_each_build(&scene, |_| {
        let report = trace(&scene, Start::Launched, &[], "nested");
        let time = &report["utilisation"];
        let at_once =
            time["total"]["window_ns"].as_f64().unwrap() / time["elapsed_ns"].as_f64().unwrap();
        // Four work at a time. The two that libgomp ends may linger beside their successors.
        assert!(at_once <= 6.0, "{time}");
        assert_eq!(report.set_aside(), 0);
    });
}

#[test]
fn a_region_that_was_open_at_the_attach_is_not_idle_time() {
    let scene = scene!("gcc", "clang", LIBOMP);
    for_each_build(&scene, |_| {
        for mode in ["open-regions", "open-regions-left", "open-barriers"] {
            let (truth, report) = scene.trace(Start::Attached, &[], &["./openmp_kinds", mode]);
            let parts = regions(&report).map(|row| row["count"].as_u64().unwrap());
            assert_eq!(truth["regions"], parts.sum::<u64>());
            // Each thread sleeps twice for 20 ms between its three regions or barriers.
            let workers = report["utilisation"]["workers"].as_array().unwrap();
            let is_busy = |worker: &&Value| worker["executing_ns"].as_u64().unwrap() >= 40_000_000;
            assert_eq!(workers.iter().filter(is_busy).count(), 2, "{workers:?}");
        }
    });
}
