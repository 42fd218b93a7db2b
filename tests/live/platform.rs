//! What the tracer says of a kernel or a program that it cannot trace.

use crate::harness::{MULTI, Start, TRACER, attach_methods};
use crate::lifecycle::{TICKS, build_ticks};

const BUILD_I386: &str = "as --32 $WORKLOADS/i386.s -o i386.o; ld -m elf_i386 i386.o -o i386";
const REFUSAL: [&str; 1] = ["i386 is a 32-bit program, and only x86-64"];

#[test]
fn a_32_bit_program_is_refused_by_name() {
    let scene = scene!();
    scene.shell(BUILD_I386);
    let workload = scene.ready(&["./i386"]);
    let pid = workload.pid().to_string();
    for command in ["attach", "list"] {
        scene
            .run(&[TRACER, command, "--pid", &pid])
            .failure(1, &REFUSAL);
    }
    workload.finish().success();
    scene.run(&[TRACER, "run", "./i386"]).failure(125, &REFUSAL);
    scene
        .run(&[TRACER, "list", "i386"])
        .failure(1, &["not a 64-bit"]);
}

#[test]
fn a_32_bit_helper_does_not_end_a_recording() {
    let scene = scene!();
    scene.shell(BUILD_I386);
    build_ticks(&scene);
    scene
        .run(&[
            TRACER,
            "run",
            "--call=tick",
            "sh",
            "-c",
            "./i386; ./ticks 7",
        ])
        .failure(0, &[REFUSAL[0], "wrote 7 events"]);
}

#[test]
fn another_architectures_binary_is_refused() {
    let scene = scene!("clang", "ld.lld");
    scene.shell("echo 'void _start(void) {}' | clang --target=aarch64-linux-gnu -nostdlib -fuse-ld=lld -xc - -o arm");
    scene
        .run(&[TRACER, "list", "arm"])
        .failure(1, &["not x86-64"]);
}

#[test]
fn multi_links_work_or_are_refused_by_name() {
    let scene = scene!();
    build_ticks(&scene);
    let run = scene.run(&[TRACER, "run", MULTI, "--call=tick", "./ticks", "3"]);
    if attach_methods().contains(&MULTI) {
        run.failure(0, &["wrote 3 events"]);
    } else {
        run.failure(125, &["multi links", "--attach-method perf"]);
        let (_, report) = scene.trace(Start::Launched, &TICKS, &["./ticks", "3"]);
        assert_eq!(report.counts()["tick"], 3);
    }
}

#[test]
fn a_rootless_container_is_told_to_trace_from_the_host() {
    scene!("unshare")
        .run(&["unshare", "--map-root-user", TRACER, "run", "true"])
        .failure(125, &["rootless container", "from the host"]);
}

#[test]
#[ignore = "KERNEL=5.10 scripts/test-old-kernel runs it"]
fn a_kernel_that_is_too_old_is_told_what_it_lacks() {
    let scene = scene!();
    let words = ["lacks BPF attach cookies", "Linux 5.15"];
    let workload = scene.spawn(&["cat"]);
    let pid = workload.pid().to_string();
    scene
        .run(&[TRACER, "attach", "--call=read", "--pid", &pid])
        .failure(1, &words);
    let run = scene.run(&[TRACER, "run", "--call=write", "echo", "ran"]);
    assert_eq!(run.failure(125, &words).stdout, "");
    let doctor = scene.run(&[TRACER, "doctor"]).failure(1, &[]).stdout;
    assert!(
        doctor.contains("FAIL  probes") && doctor.contains(words[0]),
        "{doctor}"
    );
}
