//! The marks of sdk/, in both languages.

use serde_json::{Value, json};

use crate::harness::{Scene, Start, TRACER, cells, rust_example};

/// The kind and the arguments of each event of one round of marks.
fn round(round: i64) -> Vec<Value> {
    let [first, second] = [2 * round + 1, 2 * round + 2];
    let events = json!([
        ["task_submit", [first, "load", -3]],
        ["task_submit", [second, null, round]],
        ["dependency", [first, second, true]],
        ["tag", [7, first]],
        ["tag_dependency", [7, 8]],
        ["task_ready", [first, null]],
        ["steal", [0, 1, first]],
        ["task_start", [first, null, 0]],
        ["task_suspend", [first]],
        ["task_resume", [first, 0]],
        ["task_end", [first]],
        ["task_done", [first]],
        ["tag_done", [7]],
        ["span_begin", [first, "fetch"]],
        ["copy", [0, 1, 100, null]],
        ["copy", [1, 0, 1u64 << 40, 5]],
        ["copy_end", [5]],
        ["span_end", [first]],
        ["message", [0, 1, 30, null]],
        ["message", [1, 0, 40, 6]],
        ["message_receive", [6]],
        ["span_begin", [second, "user"]],
        ["instant", [-round]],
        ["counter", [round]],
        ["span_end", [second]],
    ]);
    serde_json::from_value(events).unwrap()
}

fn assert_every_mark_is_seen(scene: &Scene, program: &str) {
    let (truth, report) = scene.trace(Start::Launched, &[], &[program]);
    let seen: Vec<_> = scene
        .events()
        .iter()
        .map(|it| json!([it["kind"], it["args"]]))
        .collect();
    assert_eq!(
        seen,
        Vec::from_iter((0..truth["rounds"].as_i64().unwrap()).flat_map(round))
    );
    assert_eq!(
        report.counts(),
        json!({"fetch": 10, "round": 10, "checkpoint": 10})
    );
    assert_eq!(report.names("counters"), ["depth"]);
    assert_eq!(report.names("nodes"), ["host", "GPU 2"]);
    let columns = ["name", "node", "cpu"];
    let workers = json!([{"name": "CPU 4", "node": 1, "cpu": 3}, {"name": "other"}]);
    assert_eq!(
        cells(&report["workers"], &columns),
        cells(&workers, &columns)
    );
    let sites = report.probes()[0]["sites"].as_array().unwrap();
    let code = std::fs::read(scene.path(program)).unwrap();
    assert!(
        sites
            .iter()
            .all(|it| code[it["file_offset"].as_u64().unwrap() as usize] == 0x90)
    );
}

#[test]
fn every_mark_of_the_header_is_seen_in_a_stripped_program() {
    let flags = "-Wall -Wextra -Wpedantic -Werror -s -I $REPOSITORY/sdk/include $WORKLOADS/marks.c -o marks";
    scene!("clang").for_each_build(|scene, build| {
        let compiler = if build.contains("=full") {
            "$CXX -x c++"
        } else {
            "$CC -std=c99"
        };
        scene.shell(&format!("{compiler} {flags}"));
        assert_every_mark_is_seen(scene, "./marks");
    });
    let scene = scene!();
    scene.shell(&format!("cc -DTRACER_DISABLE {flags}"));
    scene
        .run(&[TRACER, "run", "./marks"])
        .failure(125, &["no known runtime"]);
}

#[test]
fn every_mark_of_the_crate_is_seen() {
    assert_every_mark_is_seen(&scene!(), &rust_example("marks"));
}

#[test]
fn the_work_stealing_example_gives_its_own_counts() {
    let scene = scene!();
    scene.shell("cc -O2 -pthread -I $REPOSITORY/sdk/include $REPOSITORY/examples/work_stealing.c -o example");
    let (truth, report) = scene.trace(Start::Launched, &[], &["./example"]);
    assert_eq!(
        (&report["tasks"], &report["steals"]["total"]),
        (&truth["tasks"], &truth["steals"])
    );
    assert_eq!(truth["tasks"], report.measured("queue_wait"));
    assert_eq!(report.latency("execution", "count")["count"], 1024);
    // Marks that the program does not make are unknown, not zero.
    assert!(report["copies"].is_null());
}
