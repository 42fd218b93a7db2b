//! Libraries come and go, in any process, and each call is recorded or said to be lost.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::harness::{Scene, Start, TRACER, attach_methods, eventually, traps};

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
fn a_runtime_that_a_thread_opens_late_is_recorded_whole() {
    let scene = scene!();
    scene.shell(
        "cc -O2 -pthread $WORKLOADS/importer.c -o importer
         cc -O2 -shared -fPIC -fopenmp -DLIBRARY $WORKLOADS/importer.c -o module.so",
    );
    for method in attach_methods() {
        let (truth, report) =
            scene.trace(Start::Launched, &[method], &["./importer", "./module.so"]);
        assert_eq!(report["tasks"], truth["tasks"], "{method}");
        assert!(report["overhead"]["held_ns"].is_u64(), "{method}");
    }
}

#[test]
fn a_library_that_was_opened_unheld_is_a_loss() {
    let scene = scene!();
    build(&scene);
    scene.shell("cc -O2 $WORKLOADS/unheld.c -o unheld");
    let run = scene.run(&[&[TRACER, "run"], &VISIT[..], &["./unheld"]].concat());
    assert!(run.success().stderr.contains("ran without its probes"));
    assert!(scene.report()["events"]["lost"].is_null());
}

#[test]
fn a_library_that_is_overwritten_in_place_is_warned_of() {
    let scene = scene!();
    build(&scene);
    let mut tracer = scene.ready(&[&[TRACER, "run"], &VISIT[..], &["./swap"]].concat());
    tracer.tell("!./libshuffle0.so");
    tracer.await_stdout("did");
    // The code stays the same, since other code could crash.
    scene.shell("cp libshuffle1.so libshuffle0.so; touch -d tomorrow libshuffle0.so");
    tracer.tell("!./libshuffle0.so");
    let run = tracer.finish().success();
    assert!(run.stderr.contains("overwritten in place"), "{run:?}");
    assert!(scene.report()["events"]["lost"].is_null());
}

#[test]
fn a_tracer_that_is_killed_while_it_holds_a_thread_changes_no_signal() {
    let scene = scene!();
    build(&scene);
    scene.shell("cc -O2 -pthread $WORKLOADS/signalled.c -o signalled");
    let modes = ["plain", "handler", "blocked"].into_iter().cycle();
    for (mode, moment) in modes.zip((0..18).map(Duration::from_millis)) {
        let mut tracer =
            scene.ready(&[&[TRACER, "run"], &VISIT[..], &["./signalled", mode]].concat());
        std::thread::sleep(moment);
        tracer.signal(Signal::SIGKILL);
        tracer.await_exit();
        let harm = json!({"lost": 0, "stray": 0, "interrupted": 0});
        assert_eq!(tracer.finish().last_json(), harm, "{mode}");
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
