//! StarPU at full detail.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use crate::harness::{BOTH_STARTS, Scene, Start, TRACER, cells};
use crate::starpu::{CHOLESKY, HEADERS, OPENCL, assert_tasks, prepare, use_three_nodes};

const FULL: [&str; 2] = ["--detail", "full"];

fn fields<'a>(events: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    events
        .iter()
        .filter(move |it| it["kind"] == kind)
        .map(|it| &it["fields"])
}

#[test]
fn the_graph_is_the_one_that_the_program_built() {
    let mut scene = scene!(HEADERS);
    prepare(&mut scene);
    for start in BOTH_STARTS {
        let (truth, report) = scene.trace(start, &FULL, &["./starpu", "graph"]);
        assert_tasks(&truth, &report);
        let events = scene.events();

        // The workload numbers its tasks by their priorities. StarPU's own have none.
        let submitted = fields(&events, "task_submit").filter(|it| it["name"] == "by_codelet");
        let numbers: HashMap<_, _> = submitted.map(|it| (&it["task"], &it["priority"])).collect();
        assert_eq!(numbers.len(), 42);
        let edge = |it: &Value| {
            let [before, after] = ["before", "after"].map(|end| numbers.get(&it[end]));
            Some(json!({"before": before?, "after": after?, "implicit": it["implicit"]}))
        };
        let edges = fields(&events, "dependency").filter_map(edge).collect();
        let columns = ["before", "after", "implicit"];
        assert_eq!(cells(&edges, &columns), cells(&truth["edges"], &columns));
        assert!(fields(&events, "task_ready").all(|it| numbers[&it["task"]] == &it["priority"]));
        assert_eq!(
            fields(&events, "task_done")
                .filter(|it| numbers.contains_key(&it["task"]))
                .count(),
            42
        );

        assert!(
            fields(&events, "tag")
                .all(|it| it["tag"] == 100 + numbers[&it["task"]].as_u64().unwrap())
        );
        for kind in ["tag", "tag_done"] {
            let tags: BTreeSet<_> = fields(&events, kind)
                .map(|it| it["tag"].as_u64().unwrap())
                .collect();
            assert_eq!(tags, (101..=110).collect(), "{kind}");
        }
        assert_eq!(
            Vec::from_iter(fields(&events, "tag_dependency")),
            [&json!({"before": 101, "after": 102})]
        );

        assert_eq!(
            report.latency("span", "callback")["count"],
            truth["callbacks"]
        );
        for state in ["fetch", "write_back"] {
            assert_eq!(report.latency("span", state)["count"], 42, "{state}");
        }
        let marks: Vec<_> = events
            .iter()
            .filter(|it| it["kind"] == "instant")
            .map(|it| json!([it["name"], it["args"]]))
            .collect();
        assert!(
            marks.ends_with(&[
                json!(["start profiling", []]),
                json!(["user event", [42]]),
                json!(["stop profiling", []])
            ]),
            "{marks:?}"
        );
        if start == Start::Launched {
            assert_eq!(report.latency("span", "init")["count"], 3);
            assert!(marks.contains(&json!(["set profiling", [1]])));
        }
    }
}

fn critical_path(scene: &Scene) -> Value {
    let output = scene.analyzer(&["critical-path", "--format", "json"]);
    serde_json::from_str::<Value>(&output.success().stdout).unwrap()["critical_path"].take()
}

#[test]
fn a_chain_through_one_handle_is_whole_though_the_application_takes_it_too() {
    let mut scene = scene!(HEADERS);
    prepare(&mut scene);
    for start in BOTH_STARTS {
        let (truth, report) = scene.trace(start, &FULL, &["./starpu", "acquire"]);
        assert_tasks(&truth, &report);
        let path = critical_path(&scene);
        assert_eq!(path["parallelism"], 1.0);
        assert_eq!(path["path"][0]["count"], 30);
        assert_eq!(path["missing"], json!([]));
    }
}

#[test]
fn a_critical_path_owns_up_to_end_dependencies_and_reductions() {
    let mut scene = scene!(HEADERS);
    prepare(&mut scene);
    for mode in ["end-together", "reduce"] {
        scene.trace(Start::Launched, &FULL, &["./starpu", mode]);
        let missing = critical_path(&scene)["missing"].to_string();
        assert!(missing.contains("not recorded"), "{mode}: {missing}");
    }
}

#[test]
fn every_edge_of_the_stock_cholesky_joins_recorded_tasks() {
    let mut scene = scene!(HEADERS, CHOLESKY);
    prepare(&mut scene);
    let cholesky = [CHOLESKY, "-size", "320", "-nblocks", "8"];
    let command = [&[TRACER, "run"][..], &FULL, &["--"], &cholesky].concat();
    scene.run(&command).success();
    let events = scene.events();
    let id = |task: &Value| task.as_u64().unwrap();
    let submitted = fields(&events, "task_submit").map(|submit| id(&submit["task"]));
    let ends = fields(&events, "dependency").flat_map(|edge| [&edge["before"], &edge["after"]]);
    assert_eq!(
        BTreeSet::from_iter(ends.map(id)),
        BTreeSet::from_iter(submitted)
    );
    assert_eq!(critical_path(&scene)["missing"], json!([]));
}

#[test]
fn a_graph_that_was_submitted_before_the_attach_has_no_critical_path() {
    let mut scene = scene!(HEADERS);
    prepare(&mut scene);
    let (_, report) = scene.trace(Start::Attached, &FULL, &["./starpu", "submitted"]);
    assert_ne!(report["tasks"], 0);
    let path = critical_path(&scene);
    assert_eq!(path["parallelism"], Value::Null);
    assert!(path["missing"].to_string().contains("before recording"));
}

#[test]
fn a_worker_is_busy_while_its_device_runs_an_asynchronous_task() {
    let mut scene = scene!(HEADERS, OPENCL);
    prepare(&mut scene);
    use_three_nodes(&mut scene);
    scene.set(&["STARPU_NOPENCL=1", "STARPU_NCPU=0"]);
    for mode in ["offload-chain", "offload"] {
        let (truth, report) = scene.trace(Start::Attached, &FULL, &["./starpu", mode]);
        assert_tasks(&truth, &report);
        let ns = |value: &Value| value.as_u64().unwrap();
        let time = &report["utilisation"]["total"];
        let tasks_ns = ns(&report.latency("execution", "by_codelet")["total_ns"]);
        // The worker also allocates for the next task while one runs.
        let allocating_ns = ns(&report.latency("span", "allocate")["total_ns"]);
        assert!(
            ns(&time["executing_ns"]) + allocating_ns >= tasks_ns,
            "{mode}: {time}"
        );
        // Out of a chain, the device may begin a task before StarPU sees the last one end.
        assert!(mode == "offload" || tasks_ns >= ns(&truth["device_ns"]));
        // Only the last idle span is left open.
        assert!(report.set_aside() <= 1, "{}", report["set_aside"]);
    }
}

#[test]
fn every_copy_is_timed_and_allocations_are_seen() {
    let mut scene = scene!(HEADERS, OPENCL);
    prepare(&mut scene);
    use_three_nodes(&mut scene);
    scene.set(&["STARPU_ENABLE_STATS=1"]);
    let (truth, report) = scene.trace(Start::Attached, &FULL, &["./starpu", "bounce"]);
    let columns = ["src", "dst", "count", "bytes"];
    assert_eq!(
        cells(&report["copies"]["matrix"], &columns),
        cells(&truth["copies"], &columns)
    );
    assert_eq!(report["copies"]["count"], report.measured("copy"));
    // Each of the five vectors is allocated once on each device that it visits.
    let allocations = report.latency("span", "allocate")["count"]
        .as_u64()
        .unwrap();
    assert!((5..=10).contains(&allocations), "{allocations}");
}

/// Apart from the others, because clang inlines two of these functions and StarPU 1.4 the third.
#[test]
fn the_stock_build_shows_its_idling_and_its_shutdown() {
    let mut scene = scene!(HEADERS, OPENCL);
    prepare(&mut scene);
    use_three_nodes(&mut scene);
    let (_, report) = scene.trace(Start::Attached, &FULL, &["./starpu", "bounce"]);
    assert_eq!(report.latency("span", "deinit")["count"], 3);
    assert_ne!(report.latency("span", "reclaim"), &Value::Null);
    assert_ne!(report.latency("span", "idle"), &Value::Null);
}
