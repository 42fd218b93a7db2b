//! How a recording begins and ends.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::harness::{Report, Running, Scene, Start, TRACER};

pub const TICKS: [&str; 2] = ["--call", "tick(i64)"];

pub fn build_ticks(scene: &Scene) {
    scene.shell("cc -O2 $WORKLOADS/ticks.c -o ticks");
}

/// A workload that has not ticked yet, and stays when it has.
pub fn waiting_ticks(scene: &Scene, count: &str) -> Running {
    build_ticks(scene);
    let mut workload = scene.spawn(&["./ticks", count, "stay"]);
    workload.await_stdout("ready");
    workload
}

fn ticks(report: &Report) -> u64 {
    report["instants"][0]["count"].as_u64().unwrap_or(0)
}

/// Shows that the workload lived until now.
fn end(workload: Running) {
    workload.signal(Signal::SIGUSR1);
    assert_eq!(
        workload.finish().status.signal(),
        Some(Signal::SIGUSR1 as i32)
    );
}

#[test]
fn a_signal_right_after_the_last_event_loses_nothing() {
    let scene = scene!();
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let mut workload = waiting_ticks(&scene, "1000");
        let tracer = scene.attach(workload.pid(), &TICKS);
        workload.release();
        workload.await_stdout("ticks");
        tracer.signal(signal);
        tracer.finish().success();
        let report = scene.report();
        report.assert_whole();
        assert_eq!(
            (ticks(&report), &report["traces"][0]["end_reason"]),
            (1000, &"signal".into())
        );
        end(workload);
    }
}

#[test]
fn the_duration_ends_a_recording_and_not_its_command() {
    let scene = scene!();
    build_ticks(&scene);
    let mut tracer = scene.spawn(&[
        TRACER,
        "run",
        "--duration",
        "100ms",
        "--call",
        "tick",
        "./ticks",
        "5",
    ]);
    tracer.await_stderr("wrote 0 events");
    assert_eq!(scene.report()["traces"][0]["end_reason"], "duration");
    assert_eq!(tracer.finish().success().last_json()["ticks"], 5);
}

#[test]
fn run_passes_on_signals_and_the_exit_status() {
    let scene = scene!();
    build_ticks(&scene);
    scene
        .run(&[
            TRACER,
            "run",
            "--call",
            "tick",
            "--",
            "sh",
            "-c",
            "./ticks 3; exit 7",
        ])
        .failure(7, &["wrote 3 events"]);

    let mut tracer = scene.spawn(&[
        TRACER, "run", "--call", "tick", "--", "./ticks", "4", "stay",
    ]);
    tracer.release();
    tracer.await_stdout("ticks");
    tracer.signal(Signal::SIGTERM);
    tracer.finish().failure(128 + 15, &["wrote 4 events"]);
    scene.report().assert_whole();
}

#[test]
fn recorded_and_lost_add_up_to_what_was_emitted() {
    let scene = scene!();
    let mut workload = waiting_ticks(&scene, "50000");
    let tracer = scene.attach(
        workload.pid(),
        &[&TICKS[..], &["--ring-size", "4K"]].concat(),
    );
    tracer.signal(Signal::SIGSTOP);
    workload.release();
    workload.await_stdout("ticks");
    tracer.signal(Signal::SIGCONT);
    end(workload);
    tracer.finish().success();

    let report = scene.report();
    let lost = report["events"]["lost"].as_u64().unwrap();
    assert!(
        lost > 0 && ticks(&report) > 0 && lost + ticks(&report) == 50_000,
        "{report:?}"
    );
    assert_eq!(report["traces"][0]["lost_by_site"][0]["lost"], lost);
    assert_ne!(report["traces"][0]["gap_count"], 0);
    let text = scene.analyzer(&["report"]).stdout;
    assert!(text.contains("Lost: ") && text.contains(" gap"), "{text}");
}

#[test]
fn a_killed_tracer_leaves_its_target_running_and_its_trace_readable() {
    let scene = scene!();
    let mut workload = waiting_ticks(&scene, "100");
    let tracer = scene.attach(workload.pid(), &TICKS);
    workload.release();
    workload.await_stdout("ticks");
    // The file is read while it is being written, until the next flush has come.
    let is_flushed = || scene.analyzer(&["dump"]).stdout.lines().count() == 100;
    assert!((0..2000).any(|_| is_flushed()));
    tracer.signal(Signal::SIGKILL);
    tracer.finish();
    let report = scene.report();
    assert_eq!((ticks(&report), &report["complete"]), (100, &false.into()));
    end(workload);
}

#[test]
fn an_earlier_trace_is_kept() {
    let scene = scene!();
    build_ticks(&scene);
    scene.trace(Start::Launched, &TICKS, &["./ticks", "1"]);
    let first = std::fs::read(scene.path("tracer.trace")).unwrap();
    // A recording that cannot start displaces nothing.
    scene
        .run(&[TRACER, "run", "--", "./ticks", "1"])
        .failure(125, &["no known runtime"]);
    assert!(!scene.path("tracer.trace.old").exists());

    let (_, report) = scene.trace(Start::Launched, &TICKS, &["./ticks", "2"]);
    assert_eq!(ticks(&report), 2);
    assert_eq!(
        std::fs::read(scene.path("tracer.trace.old")).unwrap(),
        first
    );
}

#[test]
fn under_sudo_the_command_and_the_trace_are_the_users() {
    let mut scene = scene!();
    build_ticks(&scene);
    std::fs::set_permissions(scene.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    let user = nix::unistd::User::from_name("nobody").unwrap().unwrap();
    let root = nix::unistd::User::from_name("root").unwrap().unwrap();
    // As sudo leaves them.
    scene.set(&[
        &format!("SUDO_UID={}", user.uid),
        &format!("SUDO_GID={}", user.gid),
    ]);
    scene.set(&[&format!("HOME={}", root.dir.display())]);

    let (truth, report) = scene.trace(Start::Launched, &TICKS, &["./ticks", "9"]);
    assert_eq!(ticks(&report), 9);
    assert_eq!(
        (&truth["uid"], truth["home"].as_str()),
        (&user.uid.as_raw().into(), user.dir.to_str())
    );
    let trace = scene.path("tracer.trace").metadata().unwrap();
    assert_eq!(
        (trace.uid(), trace.mode() & 0o777),
        (user.uid.as_raw(), 0o600)
    );
}

#[test]
fn a_terminal_gets_a_status_line() {
    let mut scene = scene!("script");
    build_ticks(&scene);
    scene.set(&["TERM=xterm"]);
    let command = format!("{TRACER} run --call tick -- sh -c './ticks 1500 </dev/null; sleep 2'");
    let screen = scene
        .run(&["script", "-qec", &command, "/dev/null"])
        .success()
        .stdout;
    assert!(
        screen.contains("1.5 k events, 0 events/s, 0 lost, "),
        "{screen:?}"
    );
}
