//! Where names come from, how they are written, and `tracer list`.

use serde_json::json;

use crate::harness::{Start, TRACER, rust_example};
use crate::targets::WORK;

#[test]
fn stripped_symbols_are_found_where_distributions_put_them() {
    let scene = scene!("xz", "unshare");
    let build = |flags: &str| {
        scene.shell(&format!(
            "rm -rf calls* .debug; cc -O2 -pthread {flags} $WORKLOADS/calls.c -o calls
            objcopy --only-keep-debug calls calls.debug; strip calls"
        ))
    };
    let link = "objcopy --add-gnu-debuglink=calls.debug calls";
    for (flags, arrange) in [
        ("", link),
        (
            "-Wl,--build-id=none",
            &format!("{link}; mkdir .debug; mv calls.debug .debug"),
        ),
        (
            "",
            "xz calls.debug; objcopy --add-section .gnu_debugdata=calls.debug.xz calls",
        ),
    ] {
        build(flags);
        scene.shell(arrange);
        let (truth, report) = scene.trace(Start::Launched, &WORK, &["./calls"]);
        assert_eq!(report.counts(), truth, "{arrange}");
    }

    // By build id, in a /usr/lib/debug that only the target has.
    build("-Wl,--build-id=0xabcdef0123");
    let install =
        "mkdir -p top/debug/.build-id/ab; mv calls.debug top/debug/.build-id/ab/cdef0123.debug
        mount -t overlay none -o lowerdir=top:/usr/lib /usr/lib; exec ./calls";
    let (truth, report) = scene.trace(
        Start::Attached,
        &WORK,
        &["unshare", "--mount", "sh", "-ec", install],
    );
    assert_eq!(report.counts(), truth);

    // The symbols of another build would put probes inside instructions.
    build("");
    scene.shell(&format!(
        "{link}; cc -O0 -pthread $WORKLOADS/calls.c -o calls.debug"
    ));
    scene
        .run(&[TRACER, "run", "--span", "work", "./calls"])
        .failure(125, &["stripped"]);
}

#[test]
fn cpp_names_are_written_as_in_the_source() {
    let scene = scene!("g++");
    scene.shell("g++ -O2 $WORKLOADS/unwinding.cpp -o unwinding");
    for (name, counts) in [
        ("shop::price", json!({"shop::price": 30})),
        (
            "shop::price(char const*)",
            json!({"shop::price(char const*)": 20}),
        ),
        ("_ZN4shop5priceEi", json!({"_ZN4shop5priceEi": 10})),
        (
            "unwinding:shop::Cart<*>::add",
            json!({"shop::Cart<long>::add": 10}),
        ),
        (
            "./unwinding:shop::*",
            json!({"shop::price": 30, "shop::Cart<long>::add": 10}),
        ),
    ] {
        let (_, report) = scene.trace(Start::Launched, &["--span", name], &["./unwinding"]);
        assert_eq!(report.counts(), counts);
    }
}

#[test]
fn rust_names_need_no_hash() {
    let (truth, report) = scene!().trace(
        Start::Launched,
        &["--span", "marks::run_*"],
        &[&rust_example("marks")],
    );
    assert_eq!(
        report.counts(),
        json!({"marks::run_round": truth["rounds"]})
    );
}

#[test]
fn a_binary_prefix_chooses_among_libraries() {
    let scene = scene!();
    scene.shell("cc $WORKLOADS/loader.c -o loader; cc -shared -fPIC $WORKLOADS/plugin.c -o liba.so; cp liba.so libb.so");
    let command = ["./loader", "early", "./liba.so", "./libb.so"];
    for (name, calls) in [
        ("plugin_work", 200),
        ("libb:plugin_work", 100),
        ("lib?.so:plugin_w*", 200),
    ] {
        let (_, report) = scene.trace(Start::Attached, &["--span", name], &command);
        assert_eq!(report.counts(), json!({"plugin_work": calls}), "{name}");
    }
}

#[test]
fn list_shows_functions_probes_and_runtimes() {
    let scene = scene!("g++");
    scene.shell("g++ -O2 $WORKLOADS/unwinding.cpp -o unwinding");
    let list = |args: &[&str]| {
        scene
            .run(&[&[TRACER, "list"], args].concat())
            .success()
            .stdout
    };
    let functions = list(&["unwinding", "--match", "shop::p*"]);
    assert_eq!(
        functions.lines().skip(1).collect::<Vec<_>>(),
        [
            "  function  shop::price(char const*)",
            "  function  shop::price(int)"
        ]
    );
    let workload = scene.ready(&["./unwinding"]);
    let process = list(&["--pid", &workload.pid().to_string()]);
    for line in [
        "usdt      libstdcxx:throw  (arguments: 2",
        "function  leave::by_jump(long)",
        "function  strlen  (IFUNC",
    ] {
        assert!(process.contains(line), "{line}");
    }
    assert!(list(&[&rust_example("marks")]).contains("runtime   sdk"));
    scene
        .run(&[TRACER, "list", "/etc/passwd"])
        .failure(1, &["not a 64-bit ELF file"]);
}
