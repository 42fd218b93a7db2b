//! Probes that cannot see all that their names promise: the count is right, or the report says why
//! it is not.

use serde_json::json;

use crate::harness::{BOTH_STARTS, Report, Start, TRACER};

const TICKS: [&str; 4] = ["--usdt", "app:tick", "--span", "tick"];

#[track_caller]
fn assert_reason(report: &Report, subject: &str, words: &str) {
    let reason = report.reason(subject);
    assert!(reason.contains(words), "{:#}", report["not_observable"]);
}

#[test]
fn folded_and_inlined_functions_are_named_as_such() {
    let scene = scene!("ld.lld");
    let options = ["first", "second", "inlined", "plain"].map(|name| ["--span", name]);
    for (flags, subject) in [
        ("-g", "inlined calls"),
        ("", "calls that may have been inlined"),
    ] {
        scene.shell(&format!(
            "cc -O2 {flags} -ffunction-sections -fuse-ld=lld -Wl,--icf=all $WORKLOADS/optimised.c"
        ));
        let (truth, report) = scene.trace(Start::Launched, options.as_flattened(), &["./a.out"]);
        assert_eq!(report.counts(), truth);
        assert_reason(&report, subject, "`inlined`");
        assert_reason(&report, "calls of each folded function", "first or second");
    }
}

#[test]
fn a_profile_whose_function_was_inlined_has_no_task_count() {
    let scene = scene!();
    scene.shell(
        "cc -O2 -g $WORKLOADS/optimised.c
        probe() { printf '[[probe]]\\nevent = \"%s\"\\nfunction = \"%s\"\\ntask = \"arg0\"\\n' $@; }
        (echo 'version = 1'; echo 'name = \"pool\"'; probe task_start inlined; probe task_end plain) >pool.toml",
    );
    let (_, report) = scene.trace(Start::Launched, &["--profile", "pool.toml"], &["./a.out"]);
    assert_eq!(report["tasks"], json!(null));
    assert_reason(&report, "tasks", "inlined calls of `inlined`");
}

#[test]
fn a_coroutine_and_a_hidden_argument_are_noted() {
    let scene = scene!("g++", "clang++");
    for compiler in ["g++", "clang++"] {
        scene.shell(&format!("{compiler} -std=c++20 -g $WORKLOADS/results.cpp"));
        let options = ["--span", "serve", "--call", "spell(ptr, i64)"];
        let (truth, report) = scene.trace(Start::Launched, &options, &["./a.out"]);
        assert_eq!(report.counts(), truth);
        assert_reason(&report, "time in resumed coroutines", "`serve`");
        assert_reason(&report, "arguments in their declared places", "`spell`");
    }
}

#[test]
fn libc_is_found_under_the_name_that_musl_has() {
    let scene = scene!("musl-gcc");
    scene.shell(
        "cp /lib/ld-musl-x86_64.so.1 .
        musl-gcc -O2 $WORKLOADS/ticks.c -Wl,--dynamic-linker=$PWD/ld-musl-x86_64.so.1",
    );
    for start in BOTH_STARTS {
        let options = ["--span", "libc:getuid", "--span", "tick"];
        let (truth, report) = scene.trace(start, &options, &["./a.out", "30"]);
        assert_eq!(
            report.counts(),
            json!({"getuid": 1, "tick": truth["ticks"]})
        );
    }
}

#[test]
fn a_semaphore_is_raised_whatever_the_linker() {
    let scene = scene!("ld.lld", "mold");
    for linker in ["bfd", "lld", "mold"] {
        scene.shell(&format!(
            "build() {{ cc -O2 -fuse-ld={linker} $WORKLOADS/semaphore.c $@; }}
            build -o program; build -DLOADER -o loader; build -DLIBRARY -shared -fPIC -o libtick.so"
        ));
        for (start, workload) in [
            (Start::Launched, &["./program"][..]),
            (Start::Launched, &["./program", "exec"]),
            (Start::Launched, &["./loader"]),
            (Start::Attached, &["./program"]),
        ] {
            let (truth, report) = scene.trace(start, &TICKS, workload);
            assert_eq!(report.counts(), truth, "{linker} {start:?} {workload:?}");
        }
    }
}

#[test]
fn a_semaphore_that_the_kernel_cannot_raise_is_refused() {
    let scene = scene!("ld.lld");
    for (flags, words) in [
        ("-DIN_BSS", ".bss"),
        ("-DIN_DATA -static -fuse-ld=lld", "mapped twice"),
    ] {
        scene.shell(&format!("cc -O2 {flags} $WORKLOADS/semaphore.c"));
        let run = scene.run(&[&[TRACER, "run"], &TICKS[..], &["./a.out"]].concat());
        let truth = run.failure(125, &[words]).last_json();
        let report = scene.report();
        assert_eq!(report.counts(), json!({"tick": truth["tick"]}));
        assert_reason(&report, "USDT probe `app:tick`", words);
    }
}

#[test]
fn code_in_a_mapping_that_the_kernel_passes_over_is_refused() {
    let scene = scene!();
    scene.shell("cc -O2 $WORKLOADS/remapped.c");
    for (mode, words) in [
        ("writable", "writable mapping"),
        ("shared", "shared mapping"),
        ("copied", "not mapped from its file"),
    ] {
        let options = ["--call", "step_*"];
        let (truth, report) = scene.trace(Start::Attached, &options, &["./a.out", mode]);
        assert_eq!(report.counts(), truth);
        assert_reason(&report, "function `step_*`", words);
        let sites = report.probes()[0]["sites"].as_array().unwrap();
        let moved = sites.iter().find(|site| site["location"] == "step_moved");
        assert!(moved.unwrap()["refused"].as_str().unwrap().contains(words));
    }
}

#[test]
fn a_runtime_without_symbols_is_named() {
    let scene = scene!("mold");
    let run = scene.run(&[TRACER, "run", "mold", "--version"]);
    run.failure(125, &["mold has oneTBB linked statically and is stripped"]);
}
