//! Each error names its cause and its fix.

use std::os::unix::fs::PermissionsExt;

use crate::harness::TRACER;
use crate::lifecycle::{build_ticks, waiting_ticks};

#[test]
fn no_such_process() {
    // Above the kernel's highest possible pid.
    scene!()
        .run(&[TRACER, "attach", "--pid", "4194999"])
        .failure(1, &["no process 4194999", "pgrep"]);
}

#[test]
fn no_privilege() {
    let scene = scene!("setpriv");
    let workload = waiting_ticks(&scene, "0");
    std::fs::set_permissions(scene.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::copy(TRACER, scene.path("tracer")).unwrap();
    let as_nobody = [
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        "./tracer",
    ];

    let pid = workload.pid().to_string();
    let fix = format!("sudo {} attach --pid {pid}", scene.path("tracer").display());
    scene
        .run(&[&as_nobody[..], &["attach", "--pid", &pid]].concat())
        .failure(1, &["needs root", &fix]);
    let doctor = scene
        .run(&[&as_nobody[..], &["doctor"]].concat())
        .failure(1, &[])
        .stdout;
    assert!(
        doctor.contains("FAIL  privilege") && doctor.contains("sudo "),
        "{doctor}"
    );
    // A plan needs none.
    let plan = scene.run(
        &[
            &as_nobody[..],
            &["run", "--dry-run", "--span", "tick", "./ticks", "0"],
        ]
        .concat(),
    );
    assert!(plan.success().stdout.contains("span tick"));
}

#[test]
fn the_doctor_tries_a_real_probe_and_the_schedulers_programs() {
    let said = scene!().run(&[TRACER, "doctor"]).success().stdout;
    assert!(
        said.contains("a hit costs") && said.contains("ok    scheduler"),
        "{said}"
    );
}

#[test]
fn no_known_runtime() {
    let scene = scene!();
    let workload = waiting_ticks(&scene, "0");
    let words = [
        "no known runtime",
        "starpu",
        "libc.so.6",
        "--span",
        "--profile threads",
    ];
    scene
        .run(&[TRACER, "attach", "--pid", &workload.pid().to_string()])
        .failure(1, &words);
    // This one cannot start anything else, so it is not even run.
    assert_eq!(
        scene
            .run(&[TRACER, "run", "./ticks", "0"])
            .failure(125, &words)
            .stdout,
        ""
    );
    // A shell can, so the verdict waits for its end.
    assert_eq!(
        scene
            .run(&[TRACER, "run", "sh", "-c", "echo ran"])
            .failure(125, &words)
            .stdout,
        "ran\n"
    );
    assert!(!scene.path("tracer.trace").exists());
}

#[test]
fn an_unwritable_output_stops_the_command_from_starting() {
    let scene = scene!();
    build_ticks(&scene);
    scene.shell("ln -s victim planted; chown -h 65534 planted");
    for (output, cause) in [
        ("gone/x", "No such file"),
        (".", "directory"),
        ("planted", "another user's"),
    ] {
        let run = scene.run(&[
            TRACER, "run", "-o", output, "--span", "tick", "./ticks", "1",
        ]);
        assert_eq!(run.failure(125, &["cannot write", cause, "-o"]).stdout, "");
    }
}

#[test]
fn a_full_disk_ends_the_recording_and_not_the_command() {
    let scene = scene!();
    build_ticks(&scene);
    let run = scene.run(&[
        TRACER,
        "run",
        "-o",
        "/dev/full",
        "--span",
        "tick",
        "./ticks",
        "1000",
    ]);
    assert_eq!(
        run.failure(125, &["No space left"]).last_json()["ticks"],
        1000
    );
}

#[test]
fn a_command_that_does_not_exist() {
    let run = scene!()
        .run(&[TRACER, "run", "--", "./gone"])
        .failure(127, &["cannot run ./gone"]);
    assert_eq!(run.stderr.lines().count(), 1, "{run:?}");
}

#[test]
fn an_unknown_profile() {
    scene!()
        .run(&[TRACER, "run", "--profile", "starpo", "true"])
        .failure(125, &["no profile `starpo`", "starpu"]);
}

#[test]
fn a_file_that_is_not_a_trace() {
    scene!()
        .analyzer(&["report", TRACER])
        .failure(1, &["not a trace"]);
}
