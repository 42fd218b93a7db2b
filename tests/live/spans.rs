//! One span a call, however the function is left.

use serde_json::json;

use crate::harness::{Scene, Start, TRACER};

pub fn build_instructions(scene: &Scene) {
    scene.shell("cc -O2 $WORKLOADS/instructions.c -o instructions");
}

#[test]
fn cold_parts_tail_calls_and_recursion_give_one_span_a_call() {
    scene!("clang").for_each_build(|scene, build| {
        let symbols = scene.shell("$CC $WORKLOADS/shapes.c -o shapes; nm shapes");
        if build.starts_with("gcc -O2") {
            assert!(symbols.contains("shape_cold.cold") && symbols.contains("shape_split.part.0"));
        }
        let (truth, report) = scene.trace(Start::Launched, &["--span", "shape_*"], &["./shapes"]);
        assert_eq!(truth["shape_recursive"], 200);
        assert_eq!((report.counts(), report.set_aside()), (truth, 0));
        assert!(report.latency("span", "shape_sleeps")["total_ns"].as_u64() >= Some(20_000_000));
    });
}

#[test]
fn a_throw_or_a_long_jump_is_counted_as_unwound() {
    scene!("clang").for_each_build(|scene, _| {
        scene.shell("$CXX $WORKLOADS/unwinding.cpp -o unwinding");
        let options = [
            "--span",
            "leave::by_*",
            "--span",
            "all_rounds",
            "--usdt",
            "libstdcxx:*",
        ];
        let (truth, report) = scene.trace(Start::Launched, &options, &["./unwinding"]);
        assert_eq!(truth, scene.run(&["./unwinding"]).last_json());
        assert_eq!(truth["returned"], 75 + 80);
        assert_eq!(
            report.counts(),
            json!({"leave::by_throw": 75, "leave::by_jump": 80, "all_rounds": 1,
                "libstdcxx:throw": truth["thrown"], "libstdcxx:catch": truth["thrown"]})
        );
        assert_eq!(report["set_aside"]["unwound"], truth["unwound"]);
    });
}

#[test]
fn a_dry_run_shows_that_probes_move_only_when_they_may() {
    let scene = scene!();
    scene.shell("cc -O0 -fcf-protection $WORKLOADS/ticks.c -o ticks");
    for (option, instruction) in [("--quiet", "push rbp"), ("--no-move", "endbr64")] {
        let plan = scene.run(&[
            TRACER,
            "run",
            "--dry-run",
            option,
            "--call",
            "tick",
            "./ticks",
        ]);
        assert!(plan.success().stdout.contains(instruction));
    }
}

#[test]
fn a_tail_call_of_a_function_that_is_only_counted_keeps_the_span() {
    let scene = scene!();
    build_instructions(&scene);
    let options = ["--span", "jump_to_loop", "--call", "loops"];
    let (truth, report) = scene.trace(Start::Launched, &options, &["./instructions", "jumps"]);
    assert_eq!(
        report.counts(),
        json!({"jump_to_loop": truth["each"], "loops": truth["each"]})
    );
}

#[test]
fn a_function_may_run_on_into_the_next() {
    let scene = scene!();
    build_instructions(&scene);
    let (truth, report) = scene.trace(
        Start::Launched,
        &["--span", "falls"],
        &["./instructions", "jumps"],
    );
    assert_eq!(report.counts(), json!({"falls": truth["each"]}));
}

#[test]
fn a_signal_between_a_jump_and_its_target_adds_no_call() {
    let scene = scene!();
    build_instructions(&scene);
    let options = [
        "--span",
        "jump_to_loop",
        "--span",
        "loops",
        "--span",
        "in_handler",
    ];
    let (truth, report) = scene.trace(Start::Launched, &options, &["./instructions", "signals"]);
    let counts = json!({"jump_to_loop": truth["each"], "loops": truth["each"], "in_handler": truth["handled"]});
    assert_eq!((report.counts(), report.set_aside()), (counts, 0));
}

#[test]
fn a_jump_through_a_pointer_to_the_function_itself_is_a_new_call() {
    let scene = scene!();
    build_instructions(&scene);
    let (truth, report) = scene.trace(
        Start::Launched,
        &["--span", "dispatches"],
        &["./instructions", "jumps"],
    );
    let calls = 3 * truth["each"].as_u64().unwrap();
    assert_eq!(
        (report.counts(), report.set_aside()),
        (json!({"dispatches": calls}), 0)
    );
}
