//! Both OpenMP runtimes, against the program's own counts.

use serde_json::{Value, json};

use crate::harness::{BOTH_STARTS, LIBOMP, Report, Scene, Start, cells};

/// The compiler decides the runtime.
fn build(scene: &Scene, compiler: &str) {
    scene.shell(&format!(
        "{compiler} -O2 -fopenmp $WORKLOADS/openmp.c -o openmp; strip openmp -o stripped"
    ));
}

/// Compares a matrix, whose columns are `to` and `from`, with where the tasks were made and run.
#[track_caller]
fn assert_moves(truth: &Value, report: &Report, matrix: &str, [to, from]: [&str; 2]) {
    let name = |id: &Value| &report.rows("workers").find(|it| it["id"] == *id).unwrap()["name"];
    let rows = report[matrix]["matrix"].as_array().unwrap().iter();
    let named = rows
        .map(|it| json!({"to": name(&it[to]), "from": name(&it[from]), "count": it["count"]}))
        .collect();
    let columns = ["to", "from", "count"];
    assert_eq!(cells(&named, &columns), cells(&truth["moved"], &columns));
    assert_ne!(report[matrix]["total"], 0);
}

fn task_counts(report: &Report, prefix: &str) -> Vec<u64> {
    let rows = report.rows("latency").filter(|it| {
        it["metric"] == "execution" && it["name"].as_str().unwrap().starts_with(prefix)
    });
    let mut counts: Vec<_> = rows.map(|it| it["count"].as_u64().unwrap()).collect();
    counts.sort_unstable();
    counts
}

fn trace_every_way(scene: &Scene, check: impl Fn(&Value, &Report)) {
    for start in BOTH_STARTS {
        for (program, names) in [("./openmp", "flat"), ("./stripped", "stripped+0x")] {
            let (truth, report) = scene.trace(start, &[], &[program, "plain"]);
            assert_eq!(
                (&report["tasks"], &report["tasks"]),
                (&truth["tasks"], &report.measured("execution").into())
            );
            let expected: &[u64] = if names == "flat" {
                &[20, 600]
            } else {
                &[20, 254, 600]
            };
            assert_eq!(task_counts(&report, names), expected);
            assert_eq!(report.latency("span", "taskwait")["count"], 255);
            check(&truth, &report);
        }
    }
}

#[test]
fn libomp_has_true_steals() {
    let scene = scene!("clang", LIBOMP);
    build(&scene, "clang");
    trace_every_way(&scene, |truth, report| {
        assert_moves(truth, report, "steals", ["thief", "victim"]);
        // Six are undeferred, and never queued.
        assert_eq!(report["tasks"], report.measured("queue_wait") + 6);
    });
}

#[test]
fn libgomp_has_migrations_and_no_steals() {
    let scene = scene!("gcc");
    build(&scene, "gcc");
    trace_every_way(&scene, |truth, report| {
        assert_moves(truth, report, "migrations", ["dst", "src"]);
        assert_eq!(report["steals"]["total"], 0);
        assert!(report.measured("queue_wait") >= report["migrations"]["total"].as_u64().unwrap());
    });
}

#[test]
fn waiting_for_a_dependency_is_not_waiting_in_a_queue() {
    let scene = scene!("gcc", "clang", LIBOMP);
    for compiler in ["clang", "gcc"] {
        build(&scene, compiler);
        let (_, report) = scene.trace(Start::Launched, &[], &["./openmp", "chain"]);
        assert_eq!(
            (task_counts(&report, "chain"), report.measured("queue_wait")),
            (vec![50], 50)
        );
        let mut is_queued = false;
        for event in scene
            .events()
            .iter()
            .filter(|it| it["kind"] == "task_ready" || it["kind"] == "task_start")
        {
            assert!(
                !std::mem::replace(&mut is_queued, event["kind"] == "task_ready") || !is_queued
            );
        }
    }
}

#[test]
fn a_parallel_loop_shows_its_imbalance() {
    let scene = scene!("gcc", "clang", LIBOMP);
    for compiler in ["gcc", "clang"] {
        build(&scene, compiler);
        let (_, report) = scene.trace(Start::Attached, &[], &["./openmp", "loop"]);
        let regions: Vec<_> = report
            .rows("latency")
            .filter(|it| it["state"] == "region")
            .collect();
        let [region] = regions[..] else {
            panic!("{regions:?}")
        };
        assert!(
            region["name"].as_str().unwrap().starts_with("main."),
            "{region}"
        );
        assert_eq!((&region["count"], &report["tasks"]), (&3.into(), &0.into()));
        assert!(
            region["max_ns"].as_u64().unwrap() >= 60_000_000
                && region["min_ns"].as_u64().unwrap() >= 1_000_000
        );
        let executing = report["utilisation"]["workers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["executing_ns"].as_u64().unwrap());
        assert_eq!(
            executing.max(),
            region["max_ns"].as_u64(),
            "{}",
            report["utilisation"]
        );
    }
}
