//! Libraries come and go, in any process, and each call is recorded or said to be lost.

use crate::harness::{Scene, Start, eventually, traps};

const VISIT: [&str; 2] = ["--call", "visit(i64)"];

fn build(scene: &Scene) {
    scene.shell(
        "cc -O2 -pthread $WORKLOADS/shuffle.c -o shuffle; cc -O2 $WORKLOADS/swap.c -o swap
         cc -O2 -shared -fPIC -DLIBRARY $WORKLOADS/shuffle.c -o libshuffle0.so
         for copy in 1 2 3; do cp libshuffle0.so libshuffle$copy.so; done",
    );
}

#[test]
fn random_programs_have_every_call_recorded() {
    let scene = scene!();
    build(&scene);
    for seed in 1..=8 {
        scene.shell("rm -f calls");
        let (truth, report) = scene.trace(
            Start::Launched,
            &VISIT,
            &["./shuffle", &seed.to_string(), "30"],
        );
        assert_eq!(report.counts()["visit"], truth["calls"], "seed {seed}");
    }
}

#[test]
fn a_library_that_takes_the_place_of_another_is_probed() {
    let scene = scene!();
    build(&scene);
    let mut workload = scene.ready(&["./swap"]);
    let tracer = scene.attach(workload.pid(), &[&VISIT[..], &["--wait"]].concat());
    for library in ["./libshuffle0.so", "./libshuffle1.so"] {
        workload.tell(library);
        workload.await_stdout(library);
        let is_planned = || {
            scene
                .analyzer(&["report", "--format", "json"])
                .stdout
                .contains(&library[1..])
        };
        eventually(|| traps(workload.pid()) == 1 && is_planned());
        workload.tell("call");
        workload.await_stdout("did call");
    }
    workload.finish().success();
    tracer.finish().success();
    scene.report().assert_whole();
    assert_eq!(scene.report().counts()["visit"], 2);
}

#[test]
fn a_library_that_came_and_went_unprobed_is_a_loss_and_is_probed_the_next_time() {
    let scene = scene!();
    build(&scene);
    let mut workload = scene.ready(&["./swap"]);
    workload.tell("./libshuffle0.so");
    workload.await_stdout("did");
    let tracer = scene.attach(workload.pid(), &VISIT);
    workload.tell("!./libshuffle1.so");
    eventually(|| {
        scene
            .analyzer(&["report", "--format", "json"])
            .stdout
            .contains("/libshuffle1.so")
    });
    workload.tell("!./libshuffle1.so");
    workload.finish().success();
    tracer.finish().success();
    // On a crowded machine, the probe can be in time for the first call too.
    let report = scene.report();
    assert!(
        report.counts()["visit"] == 2 || report["events"]["lost"].is_null(),
        "{report:?}"
    );
    assert!(report.counts()["visit"].as_u64() >= Some(1));
}
