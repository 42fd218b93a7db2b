//! What a trace says once the program is gone.

use crate::harness::{Start, TRACER};
use crate::lifecycle::{TICKS, build_ticks};

#[test]
fn nested_and_suspended_tasks_have_their_times_and_a_partial_one_is_set_aside() {
    let scene = scene!();
    scene.shell("cc -O2 -I$REPOSITORY/sdk/include $WORKLOADS/nested.c -o nested");
    let (truth, report) = scene.trace(Start::Attached, &[], &["./nested"]);
    let time = |name, key| report.latency("execution", name)[key].as_u64().unwrap();
    for name in ["outer", "inner", "pausing"] {
        let [least, most] = [0, 1].map(|it| truth[name][it].as_u64().unwrap());
        assert!(
            (least..=most).contains(&time(name, "total_ns")),
            "{name}: {truth} {report:?}"
        );
        assert_eq!(time(name, "count"), 1);
    }
    assert_eq!(
        time("outer", "self_ns") + time("inner", "total_ns"),
        time("outer", "total_ns")
    );
    assert_eq!(
        (&report["tasks"], &report["set_aside"]["no_start"]),
        (&3.into(), &1.into())
    );
}

#[test]
fn two_traces_describe_themselves_without_their_binaries() {
    let scene = scene!("readelf");
    build_ticks(&scene);
    scene.shell("cc -O0 $WORKLOADS/ticks.c -o other");
    let runs = [("./ticks", "3"), ("./other", "4")].map(|(program, count)| {
        let output = format!("{program}.trace");
        scene
            .run(&[
                TRACER, "run", "-o", &output, TICKS[0], TICKS[1], program, count,
            ])
            .success();
        let notes = scene.shell(&format!("readelf -n {program}; rm {program}"));
        ([program, count], notes)
    });

    let report = scene.report_of(&["ticks.trace", "other.trace"]);
    assert_eq!(report.counts()["tick"], 7);
    for (trace, (command, notes)) in report.rows("traces").zip(runs) {
        assert_eq!(trace["processes"][0]["command"], serde_json::json!(command));
        assert_eq!(trace["host"], scene.shell("uname -n").trim());
        let probes = &trace["probes"][0];
        assert!(notes.contains(&format!(
            "Build ID: {}\n",
            probes["build_id"].as_str().unwrap()
        )));
        assert_eq!(probes["sites"][0]["purpose"], "instant tick");
    }
}
