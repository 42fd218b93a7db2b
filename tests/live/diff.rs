//! Real runs side by side.

use serde_json::{Value, json};

use crate::harness::{TRACER, cells};
use crate::starpu::HEADERS;

#[test]
fn a_chain_on_more_workers_only_waits_more() {
    let mut scene = scene!(HEADERS);
    scene.build_sleepers();
    for (workers, scheduler) in [(1, "eager"), (3, "ws")] {
        let file = format!("{workers}.trace");
        scene.set(&[
            &format!("STARPU_NCPU={workers}"),
            &format!("STARPU_SCHED={scheduler}"),
        ]);
        let command = [TRACER, "run", "-o", &file, "--", "./sleepers", "chain"];
        scene.run(&command).success();
    }
    let diff = scene.analyzer(&["diff", "1.trace", "3.trace", "--format", "json"]);
    let diff: Value = diff.success().stdout.parse().unwrap();
    assert_eq!(
        diff["setup"],
        json!([{"name": "scheduler", "before": ["eager"], "after": ["ws"]},
               {"name": "workers", "before": ["1"], "after": ["3"]}])
    );
    let grew = cells(&diff["scaling"][1]["grew"], &["part"]);
    assert!(grew.contains("part=\"dependencies\" "), "{grew:?}");
}
