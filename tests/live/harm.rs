//! The traced program behaves as it does alone.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{BOTH_STARTS, PERF, Start, TRACER, attach_methods};
use crate::spans::build_instructions;
use crate::targets::{BUILD_CALLS, WORK};

#[test]
fn spans_pair_by_fiber_across_threads() {
    scene!("clang").for_each_build(|scene, _| {
        scene.shell("$CC $WORKLOADS/fibers.c -o fibers");
        let (truth, _) = scene.trace(Start::Launched, &["--span", "yields"], &["./fibers"]);
        let mut spans = BTreeMap::<_, Vec<_>>::new();
        for event in scene.events() {
            assert_ne!(event["kind"], "span_unwound");
            spans
                .entry(event["fields"]["span"].as_u64())
                .or_default()
                .push(event["time_ns"].as_u64());
        }
        let inside: Vec<[Option<u64>; 2]> = serde_json::from_value(truth).unwrap();
        assert_eq!(spans.len(), inside.len());
        for (fiber, span) in spans.values().enumerate() {
            let next = inside.get(fiber + 1).map_or(Some(u64::MAX), |it| it[1]);
            assert!([span[0], inside[fiber][0], inside[fiber][1], span[1], next].is_sorted());
        }
    });
}

#[test]
fn a_go_program_survives_and_each_call_is_accounted_for() {
    let scene = scene!("go");
    scene
        .shell("GOCACHE=$PWD/cache GOPATH=$PWD/go go build -o goroutines $WORKLOADS/goroutines.go");
    let (truth, report) = scene.trace(
        Start::Launched,
        &["--span", "main.descend"],
        &["./goroutines"],
    );
    assert_eq!(truth, scene.run(&["./goroutines"]).last_json());
    let begun = scene
        .events()
        .iter()
        .filter(|it| it["kind"] == "span_begin")
        .count() as u64;
    assert_eq!(truth["calls"], begun);
    assert_eq!(report.measured("span") + report.set_aside(), begun);
    let typed = scene.run(&[TRACER, "run", "--call", "main.descend(i64)", "./goroutines"]);
    typed.failure(125, &["is Go, whose arguments cannot be read"]);
}

#[test]
fn a_strict_seccomp_filter_does_not_kill_the_target() {
    scene!("clang").for_each_build(|scene, _| {
        scene.shell(BUILD_CALLS);
        for (start, method) in BOTH_STARTS.into_iter().zip([PERF, attach_methods()[0]]) {
            let (truth, report) = scene.trace(
                start,
                &[&WORK[..], &[method]].concat(),
                &["./calls", "seccomp"],
            );
            assert_eq!(report.counts(), truth);
        }
    });
}

#[test]
fn the_red_zone_is_intact() {
    scene!("clang").for_each_build(|scene, _| {
        scene.shell("$CC $WORKLOADS/instructions.c -o instructions");
        for option in ["--quiet", "--no-move"] {
            let (truth, report) = scene.trace(
                Start::Launched,
                &[option, "--span", "zone_*"],
                &["./instructions", "red-zone"],
            );
            assert_eq!(
                report.counts(),
                json!({"zone_checks": truth["each"], "zone_long_nop": truth["each"]})
            );
        }
    });
}

#[test]
fn a_vector_instruction_is_not_taken_for_a_branch() {
    let scene = scene!();
    build_instructions(&scene);
    let (truth, report) = scene.trace(
        Start::Launched,
        &["--span", "vector_*"],
        &["./instructions", "vector"],
    );
    let counts =
        ["move", "or", "compare"].map(|it| (format!("vector_{it}"), truth["each"].clone()));
    assert_eq!(report.counts(), Value::from_iter(counts));
}
