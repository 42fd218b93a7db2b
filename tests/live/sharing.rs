//! The tracer shares a machine: its file's name, its signals, and the CPUs that the program is given.

use nix::sys::signal::Signal;

use crate::harness::{Start, TRACER};

const BUILD: &str = "cc -O2 -pthread $WORKLOADS/lives.c -o lives";
const MARKS: [&str; 2] = ["--call", "mark(i64)"];

#[test]
fn a_file_that_is_being_written_is_left_alone_and_a_stray_signal_only_noted() {
    let scene = scene!();
    scene.shell(BUILD);
    let workload = scene.ready(&["./lives", "threads"]);
    let mut first = scene.attach(workload.pid(), &MARKS);
    for _ in 0..2 {
        let second = scene.run(&[&[TRACER, "run"], &MARKS[..], &["./lives", "once"]].concat());
        assert_eq!(
            second
                .failure(125, &["another tracer is writing it"])
                .stdout,
            ""
        );
    }
    (scene.analyzer(&["html", "lives", "-o", "tracer.trace"]))
        .failure(1, &["a tracer is writing it"]);
    first.signal(Signal::SIGUSR1);
    first.await_stderr("the recording goes on");
    let truth = workload.finish().success().last_json();
    first.finish().success();
    assert_eq!(
        scene.report().counts()["mark"],
        truth["tids"].as_array().unwrap().len()
    );
}

#[test]
fn the_report_has_the_cpus_that_the_program_was_allowed() {
    let scene = scene!("taskset");
    scene.shell(BUILD);
    let (_, report) = scene.trace(
        Start::Launched,
        &MARKS,
        &["taskset", "-c", "0", "./lives", "once"],
    );
    assert_eq!(report["traces"][0]["cpus"], 1);
}

#[test]
fn a_size_limit_that_the_probes_alone_exceed_is_refused_before_recording() {
    let scene = scene!();
    scene.shell(
        "for n in $(seq 9000); do echo \"int many_$n(int x) { return x + $n; }\"; done >many.c
                 echo 'int main() { return 0; }' >>many.c; cc many.c -o many",
    );
    let run = scene.run(&[
        TRACER,
        "run",
        "--max-size",
        "64K",
        "--call",
        "many_*",
        "./many",
    ]);
    let run = run.failure(125, &["--max-size has no room"]);
    assert!(!run.stderr.contains("recording to") && !scene.path("tracer.trace").exists());
}
