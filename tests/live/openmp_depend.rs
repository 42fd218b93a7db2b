//! The edges of OpenMP's `depend` clauses, against those that the program lists.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::harness::{LIBOMP, Scene, Start};

const WORKLOAD: &str = "openmp_depend";

/// Returns the edges that the program lists, in order.
fn trace(scene: &Scene, start: Start, graph: &str, runtime: &str) -> Vec<String> {
    let options = ["--profile", runtime, "--call", "work(str)"];
    let (truth, report) = scene.trace(start, &options, &["./openmp_depend", graph, runtime]);
    assert_eq!(truth["tasks"], report["tasks"], "{graph}");
    let mut edges: Vec<String> = serde_json::from_value(truth["edges"].clone()).unwrap();
    edges.sort();
    edges
}

fn of_kind<'a>(events: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["kind"] == kind)
}

fn id(event: &Value, field: &str) -> u64 {
    event["fields"][field].as_u64().unwrap()
}

/// The recorded edges, between the names that the tasks passed to `work`.
fn recorded_edges(events: &[Value]) -> Vec<String> {
    let (mut last_started, mut names) = (BTreeMap::new(), BTreeMap::new());
    for event in events {
        let tid = event["tid"].as_u64();
        if event["kind"] == "task_start" {
            last_started.insert(tid, id(event, "task"));
        } else if event["kind"] == "instant" {
            names.insert(last_started[&tid], event["args"][0].as_str().unwrap());
        }
    }
    let name = |edge, end| names[&id(edge, end)];
    let edges = of_kind(events, "dependency");
    let mut edges = Vec::from_iter(
        edges.map(|edge| format!("{} > {}", name(edge, "before"), name(edge, "after"))),
    );
    edges.sort();
    edges
}

fn critical_path(scene: &Scene) -> Value {
    let output = scene.analyzer(&["critical-path", "--format", "json"]);
    serde_json::from_str::<Value>(&output.success().stdout).unwrap()["critical_path"].take()
}

#[test]
fn the_edges_are_the_programs() {
    let scene = scene!("gcc", "clang", LIBOMP);
    scene.for_each_openmp_build(WORKLOAD, |build| {
        for (start, graph) in [
            (Start::Launched, "clauses"),
            (Start::Attached, "wide"),
            (Start::Launched, "chain"),
        ] {
            let edges = trace(&scene, start, graph, build.runtime);
            assert_eq!(recorded_edges(&scene.events()), edges, "{graph}");
        }
        assert_eq!(critical_path(&scene)["parallelism"], 1.0);
    });
}

#[test]
fn a_task_is_ready_between_its_predecessors_ends_and_its_start() {
    let scene = scene!("gcc", "clang", LIBOMP);
    scene.for_each_openmp_build(WORKLOAD, |build| {
        let edges = trace(&scene, Start::Launched, "wavefront", build.runtime);
        let events = scene.events();
        assert_eq!(recorded_edges(&events), edges);
        let times = |kind| {
            let time = |event: &Value| (id(event, "task"), event["time_ns"].as_u64().unwrap());
            BTreeMap::from_iter(of_kind(&events, kind).map(time))
        };
        let [ready, start, end] = ["task_ready", "task_start", "task_end"].map(times);
        assert_eq!(of_kind(&events, "task_ready").count(), start.len());
        assert!(start.iter().all(|(task, start)| ready[task] <= *start));
        for edge in of_kind(&events, "dependency") {
            assert!(
                end[&id(edge, "before")] <= ready[&id(edge, "after")],
                "{edge}"
            );
        }
    });
}

#[test]
fn a_graph_that_is_not_known_in_full_has_no_critical_path() {
    let scene = scene!("gcc", "clang", LIBOMP);
    scene.for_each_openmp_build(WORKLOAD, |build| {
        let assert_refused = |cause: &str| {
            let path = critical_path(&scene);
            assert_eq!(path["span_ns"], Value::Null);
            assert!(path["missing"].to_string().contains(cause), "{path}");
        };
        for (graph, cause) in [("too-wide", "`depend` items"), ("none", "no task had")] {
            trace(&scene, Start::Launched, graph, build.runtime);
            assert_refused(cause);
        }
        // Only clang's code copies the items of a `depobj` into the list.
        if (build.compiler, build.runtime) != ("gcc", "libomp") {
            let edges = trace(&scene, Start::Launched, "object", build.runtime);
            match build.runtime {
                "libgomp" => assert_refused("depobj"),
                _ => assert_eq!(recorded_edges(&scene.events()), edges),
            }
        }
    });
}
