//! Real runs side by side.

use serde_json::{Value, json};

use crate::harness::{Scene, TRACER, cells};
use crate::starpu::HEADERS;

/// Records a chain of tasks under each of two settings, and compares the runs.
fn diff(scene: &mut Scene, settings: [&[&str]; 2]) -> Value {
    for (variables, file) in settings.into_iter().zip(["a.trace", "b.trace"]) {
        scene.set(variables);
        let command = [TRACER, "run", "-o", file, "--", "./sleepers", "chain"];
        scene.run(&command).success();
    }
    let diff = scene.analyzer(&["diff", "a.trace", "b.trace", "--format", "json"]);
    diff.success().stdout.parse().unwrap()
}

#[test]
fn the_set_up_shows_what_differs() {
    let mut scene = scene!(HEADERS);
    scene.build_sleepers();
    let narrow = ["STARPU_NCPU=1", "STARPU_SCHED=eager"];
    let wide = ["STARPU_NCPU=3", "STARPU_SCHED=ws"];
    assert_eq!(
        diff(&mut scene, [&narrow, &wide])["setup"],
        json!([{"name": "scheduler", "before": ["eager"], "after": ["ws"]},
               {"name": "workers", "before": ["1"], "after": ["3"]}])
    );
}

#[test]
fn a_chain_on_more_workers_only_waits_more() {
    let mut scene = scene!("gcc");
    scene.shell("gcc -O2 -fopenmp $WORKLOADS/sleepers.c -o sleepers");
    scene.set(&["OMP_WAIT_POLICY=passive"]);
    let diff = diff(&mut scene, [&["OMP_NUM_THREADS=2"], &["OMP_NUM_THREADS=4"]]);
    let grew = cells(&diff["scaling"][1]["grew"], &["part"]);
    assert!(grew.contains("part=\"dependencies\" "), "{grew:?}");
}
