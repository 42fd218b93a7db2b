//! The flight recorder.

use std::ops::Range;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::harness::{BUILD_ORDERS, Report, Scene, TRACER};

const PROBES: [&str; 4] = ["--call", "tick(i64, i64)", "--span", "step"];

fn options<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&PROBES, more].concat()
}

/// The numbers of the file's ticks, none of which is missing in between.
#[track_caller]
fn ticks(scene: &Scene, file: &str) -> Range<u64> {
    let events = scene
        .events_of(file)
        .into_iter()
        .filter(|it| it["name"] == "tick");
    let numbers: Vec<_> = events.map(|it| it["args"][0].as_u64().unwrap()).collect();
    let range = numbers
        .first()
        .map_or(0..0, |first| *first..first + numbers.len() as u64);
    assert!(numbers.into_iter().eq(range.clone()));
    range
}

/// The whole file's end reason and cause.
#[track_caller]
fn why(report: &Report) -> (&str, &str) {
    report.assert_whole();
    let trace: &Value = &report["traces"][0];
    let [reason, cause] = [&trace["end_reason"], &trace["window"]["cause"]];
    (reason.as_str().unwrap(), cause.as_str().unwrap())
}

#[test]
fn a_signal_writes_the_last_seconds_and_the_recording_goes_on() {
    let scene = scene!();
    let mut workload = scene.orders();
    let mut tracer = scene.attach(workload.pid(), &options(&["--flight-recorder", "3s"]));
    workload.order("tick 500");
    workload.order("step 5000");
    workload.order("tick 2000");
    assert!(!scene.path("tracer.trace").exists());
    tracer.signal(Signal::SIGUSR1);
    tracer.await_stderr("wrote ");
    workload.order("tick 7");
    workload.finish().success();
    tracer.finish().success();

    let report = scene.report();
    assert_eq!(why(&report).0, "signal");
    assert_eq!(ticks(&scene, "tracer.trace"), 500..2500);
    assert!(report["traces"][0]["duration_ns"].as_u64() >= Some(3_000_000_000));
    // The step began before the window, and so has only its exit's hit in it.
    assert_eq!(
        (
            &report["set_aside"]["no_start"],
            &report["overhead"]["hits"]
        ),
        (&1.into(), &2001.into())
    );

    assert_eq!(why(&scene.report_of(&["tracer.2.trace"])).0, "exit");
    assert_eq!(ticks(&scene, "tracer.2.trace").end, 2507);
    let both = scene
        .analyzer(&["report", "tracer.trace", "tracer.2.trace"])
        .success();
    assert!(both.stdout.contains("flight recorder's window") && both.stdout.contains("overlap"));
}

#[test]
fn a_crash_writes_the_window() {
    let scene = scene!();
    scene.shell(BUILD_ORDERS);
    let flight = options(&["--flight-recorder", "1m"]);
    let crash = |command: &[&str]| {
        let mut tracer = scene.ready(&[&[TRACER, "run"], &flight[..], command].concat());
        tracer.order("tick 9");
        tracer.tell("crash");
        tracer
    };
    crash(&["./orders"])
        .finish()
        .failure(128 + 11, &["wrote 9 events"]);
    assert_eq!(
        scene.report()["traces"][0]["processes"][0]["exit"]["signal"],
        11
    );

    // One process of a job that lives on.
    let mut tracer = crash(&["sh", "-c", "./orders; cat"]);
    tracer.await_stderr("wrote 9 events");
    assert!(matches!(why(&scene.report()), ("exit", cause) if cause.starts_with("process ")));
    assert_eq!(ticks(&scene, "tracer.trace"), 0..9);
    tracer.finish().success();
}

#[test]
fn a_slow_span_is_written_whole_and_one_that_hangs_is_written_too() {
    let scene = scene!();
    let mut workload = scene.orders();
    let trigger = [
        "--trigger-latency",
        "st*=500ms",
        "--trigger-latency",
        "other=1ms",
    ];
    let flight = [
        &["--flight-recorder", "3s", "--max-triggers", "2"][..],
        &trigger,
    ]
    .concat();
    let mut tracer = scene.attach(workload.pid(), &options(&flight));
    workload.order("step 2");
    workload.order("step 600");
    tracer.await_stderr("wrote 4 events");
    let report = scene.report();
    assert!(matches!(why(&report), ("latency", cause) if cause.starts_with("`step` took ")));
    assert!(report.latency("span", "step")["max_ns"].as_u64() >= Some(600_000_000));

    workload.tell("step 1000000");
    tracer.await_stderr("has not ended");
    tracer.await_stderr("tracer.2.trace");
    assert_eq!(
        scene.report_of(&["tracer.2.trace"])["set_aside"]["no_end"],
        1
    );
    tracer.signal(Signal::SIGINT);
    tracer
        .finish()
        .failure(0, &["--max-triggers is reached", "tracer.3.trace"]);
}

#[test]
fn a_slow_task_of_a_runtime_is_a_trigger() {
    let mut scene = scene!(crate::starpu::HEADERS);
    crate::starpu::prepare(&mut scene);
    let flight = [
        "--flight-recorder",
        "1m",
        "--trigger-latency",
        "by_codelet=3ms",
    ];
    let run = [&[TRACER, "run"], &flight[..], &["./starpu", "spin"]].concat();
    scene.run(&run).success();
    assert!(why(&scene.report()).1.starts_with("`by_codelet` took "));
}

#[test]
fn max_size_shortens_the_window_from_its_start() {
    let scene = scene!();
    let mut workload = scene.orders();
    let flight = options(&["--flight-recorder", "1h", "--max-size", "200K"]);
    let tracer = scene.attach(workload.pid(), &flight);
    for _ in 0..20 {
        workload.order("noise 2000");
        workload.order("step 120");
    }
    workload.finish().success();
    tracer.finish().success();
    scene.report().assert_whole();
    assert!(scene.path("tracer.trace").metadata().unwrap().len() <= 200 << 10);
    let kept = ticks(&scene, "tracer.trace");
    assert!(kept.start > 0 && kept.end == 40_000, "{kept:?}");
}

#[test]
fn options_that_cannot_work_together_are_refused() {
    let scene = scene!();
    for (options, status, fix) in [
        (&["--trigger-latency", "5ms"][..], 2, "--flight-recorder"),
        (&["--flight-recorder", "25h"], 125, "at most 24h"),
        (
            &["--flight-recorder", "1s", "--trigger-latency", "2s"],
            125,
            "longer",
        ),
        (
            &["--flight-recorder", "1s", "-o", "/dev/null"],
            125,
            "a pipe or a device",
        ),
    ] {
        let run = [&[TRACER, "run"], options, &["true"]].concat();
        scene.run(&run).failure(status, &[fix]);
    }
}
