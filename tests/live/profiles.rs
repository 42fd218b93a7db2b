//! Profiles of the user's own.

use serde_json::json;

use crate::harness::{Scene, Start, TRACER};

const BUILD: &str = "$CC -fno-inline $REPOSITORY/examples/thread_pool.c -o pool; cp $REPOSITORY/examples/thread_pool.toml pool.toml";

fn assert_the_pool_is_exact(scene: &Scene) {
    let (truth, report) = scene.trace(Start::Launched, &["--profile=pool.toml"], &["./pool"]);
    let seen = json!({"tasks": report["tasks"], "steals": report["steals"]["total"], "bytes": report["copies"]["bytes"]});
    assert_eq!(seen, truth);
    assert_eq!(report.latency("execution", "compress")["count"], 100);
    assert_eq!(
        (report.measured("queue_wait"), report.set_aside()),
        (300, 0)
    );
    assert_eq!(
        report.names("workers"),
        ["worker 0", "worker 1", "worker 2"]
    );
    assert!(
        report["steals"]["matrix"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["victim"] == 0 && it["thief"] != 0)
    );
}

#[test]
fn the_worked_example_gives_the_pools_own_counts() {
    scene!("clang").for_each_build(|scene, _| {
        scene.shell(BUILD);
        assert_the_pool_is_exact(scene);
    });
}

#[test]
fn a_profile_saved_on_windows_is_the_same_profile() {
    let mut scene = scene!();
    scene.set(&["CC=cc -O2 -pthread"]);
    scene.shell(BUILD);
    let text = std::fs::read_to_string(scene.path("pool.toml")).unwrap();
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    std::fs::write(scene.path("pool.toml"), &text).unwrap();
    assert_the_pool_is_exact(&scene);

    std::fs::write(
        scene.path("pool.toml"),
        text.replacen("i32[arg0]", "i32[agr0]", 1),
    )
    .unwrap();
    let run = scene.run(&[TRACER, "run", "--profile=pool.toml", "./pool"]);
    assert_eq!(
        run.failure(125, &["pool.toml:11:11: unknown name `agr0`"])
            .stdout,
        ""
    );
}
