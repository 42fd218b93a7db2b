//! An attach to a StarPU program finds the problem in its graph. `planted` has the healthy twins.

use serde_json::{Value, json};

use crate::harness::{Scene, Start, undisturbed};
use crate::starpu::{HEADERS, prepare};

/// The run is short and its workers spin, so its start, its end and the CPUs may be findings too.
fn findings(scene: &Scene, detail: &str, mode: &str) -> Value {
    let (_, report) =
        undisturbed(|| scene.trace(Start::Attached, &["--detail", detail], &["./starpu", mode]));
    let is_of_graph = |it: &&Value| it["kind"] != "oversubscribed" && it["kind"] != "serial_phase";
    report
        .rows("findings")
        .filter(is_of_graph)
        .cloned()
        .collect()
}

#[test]
fn each_problem_is_named_first() {
    let mut scene = scene!(HEADERS);
    prepare(&mut scene);
    let _alone = scene.take_the_machine();
    scene.set(&["STARPU_NCPU=2", "STARPU_SCHED=eager"]);
    assert_eq!(
        findings(&scene, "basic", "chain")[0]["kind"],
        "low_parallelism"
    );

    let chain = &findings(&scene, "full", "chain")[0];
    assert_eq!(
        (&chain["kind"], &chain["path_name"]),
        (&json!("low_parallelism"), &json!("by_codelet"))
    );
    assert_eq!(chain["parallelism"], 1.0);

    let overloaded = &findings(&scene, "basic", "overloaded")[0];
    assert_eq!(
        (&overloaded["kind"], &overloaded["worker"]),
        (&json!("overloaded_worker"), &json!(0))
    );

    scene.set(&["HWLOC_SYNTHETIC=numa:2 core:1 pu:1", "STARPU_USE_NUMA=1"]);
    assert_eq!(
        findings(&scene, "basic", "ping-pong")[0]["kind"],
        "data_bouncing"
    );
}
