//! Samples and sleeps go to the right kind, function and line, and what cannot be known to none.

use std::fs;

use inferno::flamegraph::{self, Options};
use serde_json::{Value, json};
use trace_format::definition::KernelView;
use trace_format::{Definition, Kind};

use crate::builder::{Trace, assert_has, columns, folder, run, run_in};

const MS: u64 = 1_000_000;

fn two_workers() -> Trace {
    let mut trace = Trace::starpu();
    trace.workers(2).kernel_view();
    trace
}

/// Worker 0 runs `solve` for 100 ms, of which it reads for 20 and is then runnable for 5. Worker 1
/// runs `pack` for 40 ms, mostly waiting for a lock, and then has nothing to do until 200 ms.
fn solver() -> Trace {
    let mut trace = two_workers();
    trace.code("solve.0", "solve@/src/lu.c:80");
    trace.job(1, "solve.0", 0, [0, 0, 100 * MS]).thread_run(0);
    for (at, stack) in [
        (10, "main > solve@lu.c:88"),
        (20, "main > solve > dot@blas.c:7"),
        (30, "main > solve > dot@blas.c:7"),
        (40, "main > solve > dot > dot@blas.c:9"),
        (50, "main > solve@lu.c:90 > memcpy"),
    ] {
        trace.sample(at * MS, 10 * MS, "", stack);
    }
    trace.thread_sleep(55 * MS, "io", "", "main > solve@lu.c:95 > fread > read");
    trace.thread_wake(75 * MS, None).thread_run(80 * MS);
    trace.sample(90 * MS, 10 * MS, "runtime", "main > solve@lu.c:99 > submit");
    trace.sample(150 * MS, 10 * MS, "", "main@lu.c:5");

    trace.job(2, "pack", 1, [0, 0, 40 * MS]).thread_run(0);
    trace.sample(5 * MS, 10 * MS, "lock", "pack@io.c:3 > mutex_lock");
    trace.thread_sleep(10 * MS, "futex", "lock", "pack@io.c:3 > mutex_lock");
    trace.thread_run(38 * MS);
    trace.sample(45 * MS, 10 * MS, "wait", "worker > poll");
    trace.thread_sleep(50 * MS, "futex", "wait", "worker > park");
    trace.thread_run(200 * MS);
    trace
}

fn kinds(trace: &Trace, flags: &str) -> Value {
    trace.json(&format!("hot{flags}"))["hot"]["kinds"].take()
}

/// For each kind, its name and then some keys of one of its parts.
fn parts(kinds: &Value, part: &str, keys: &str) -> Value {
    let row = |kind: &Value| {
        let name = kind["name"].as_str().or(kind["within"].as_str());
        let values = keys.split(' ').map(|key| kind[part][key].clone());
        Value::from_iter([json!(name)].into_iter().chain(values))
    };
    kinds.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn samples_go_to_the_kind_that_was_running() {
    let hot = solver().json("hot")["hot"].take();
    assert_eq!([&hot["samples"], &hot["cpu_ns"]], [9, 90 * MS]);
    assert_eq!(
        parts(
            &hot["kinds"],
            "on_cpu",
            "samples useful_ns runtime_ns spinning_ns"
        ),
        json!([
            ["solve.0", 6, 50 * MS, 10 * MS, 0],
            ["pack", 1, 0, 0, 10 * MS],
            ["nothing", 2, 10 * MS, 0, 10 * MS],
        ])
    );
    let solve = &hot["kinds"][0];
    assert_eq!(solve["where"]["line"], 80);
    assert_eq!(
        columns(
            &solve["on_cpu"]["functions"],
            "function activity self_samples total_samples"
        ),
        json!([
            ["dot", "own", 3, 3],
            ["solve", "own", 1, 5],
            ["memcpy", "own", 1, 1],
            ["submit", "runtime", 1, 1],
            ["solve", "runtime", 0, 1],
        ])
    );
    let hottest = json!({"where": {"function": "dot", "file": "blas.c", "line": 7},
                         "activity": "own", "samples": 2, "total_ns": 20 * MS});
    assert_eq!(solve["on_cpu"]["lines"][0], hottest);
}

#[test]
fn time_off_a_cpu_is_split_by_its_cause() {
    let kinds = kinds(&solver(), "");
    assert_eq!(
        parts(&kinds, "off_cpu", "runnable_ns blocked_ns waiting_ns"),
        json!([
            ["solve.0", 5 * MS, 20 * MS, 0],
            ["pack", 0, 28 * MS, 0],
            ["nothing", 0, 0, 150 * MS]
        ])
    );
    assert_eq!(
        columns(&kinds[0]["off_cpu"]["sleeps"], "cause activity stack count"),
        json!([["io", "own", ["main", "solve", "fread", "read"], 1]])
    );
}

#[test]
fn the_text_puts_work_first_and_idle_sleep_in_one_cell() {
    let trace = solver();
    let outputs = ["hot", "hot --format csv"].map(|command| trace.run(command).stdout);
    insta::with_settings!({
        snapshot_path => "../golden",
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, {
        insta::assert_snapshot!("hot", outputs.join("\n"));
    });
    assert!(!outputs[0].contains("park"));
}

#[test]
fn the_report_has_the_hottest_functions() {
    let trace = solver();
    let rows = columns(
        &trace.report()["hot_functions"],
        "function activity samples",
    );
    assert_eq!(rows[0], json!(["dot", "own", 3]));
    assert_eq!(rows[1], json!([null, "lock", 1]));
    let text = trace.run("report").stdout;
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert_has(
        &words,
        "dot 3 30.0 ms 33% (spinning on a lock) 1 10.0 ms 11%",
    );
}

#[test]
fn filters_select_samples_and_cut_sleeps() {
    let trace = solver();
    let times = |flags| {
        let kinds = kinds(&trace, flags);
        [
            parts(&kinds, "on_cpu", "samples"),
            parts(&kinds, "off_cpu", "blocked_ns waiting_ns"),
        ]
    };
    assert_eq!(
        times(" --name solve"),
        [json!([["solve.0", 6]]), json!([["solve.0", 20 * MS, 0]])]
    );
    assert_eq!(
        times(" --worker 1"),
        [
            json!([["pack", 1], ["nothing", 1]]),
            json!([["pack", 28 * MS, 0], ["nothing", 0, 150 * MS]])
        ]
    );
    assert_eq!(
        times(" --from 35ms --until 60ms"),
        [
            json!([["solve.0", 2], ["nothing", 1], ["pack", 0]]),
            json!([
                ["solve.0", 5 * MS, 0],
                ["nothing", 0, 10 * MS],
                ["pack", 3 * MS, 0]
            ])
        ]
    );
}

#[test]
fn the_innermost_of_the_programs_intervals_gets_the_sample() {
    let mut trace = two_workers();
    trace
        .thread(100)
        .state("region", [0, 100])
        .state("wait", [10, 60]);
    trace
        .start(20, 1, "child")
        .at(30, Kind::TaskSuspend { task: 1 });
    trace.sample(5, 1, "", "f@:").sample(25, 2, "", "g@:");
    // The span says that this is a spin, and it also speaks for a stack that could not be read.
    trace
        .sample(35, 4, "runtime", "f@: > spin")
        .sample(40, 8, "", "");
    trace.sample(70, 16, "", "");
    let worker = Some(1);
    trace
        .thread(101)
        .at(40, Kind::TaskResume { task: 1, worker });
    trace.sample(45, 32, "", "g@:").end(50, 1);
    assert_eq!(
        parts(
            &kinds(&trace, ""),
            "on_cpu",
            "useful_ns spinning_ns unknown_ns"
        ),
        json!([["child", 34, 0, 0], ["region", 1, 12, 16]])
    );
}

#[test]
fn a_gap_in_the_switches_is_unknown_and_no_sleep() {
    let mut trace = two_workers();
    trace
        .job(1, "read", 0, [0, 0, 1000])
        .thread_sleep(100, "io", "", "f@:");
    trace.kernel_loss([200, 400], 7);
    // This one is in the gap, and its end may be too.
    trace
        .thread_sleep(300, "io", "", "f@:")
        .thread_sleep(600, "io", "", "f@:");
    trace.thread_run(650);
    trace
        .process(43)
        .thread_sleep(100, "sleep", "", "g@:")
        .thread_run(500);
    let hot = trace.json("hot");
    assert_eq!(hot["kernel_events"]["lost"], 7);
    assert_eq!(hot["hot"]["unknown_ns"], 400);
    assert_eq!(
        parts(&hot["hot"]["kinds"], "off_cpu", "blocked_ns"),
        json!([["nothing", 400], ["read", 150]])
    );
    assert_has(
        &trace.run("hot").stdout,
        "For 400 ns of the threads' time it is unknown",
    );
}

#[test]
fn after_a_gap_in_the_tasks_the_kind_is_unknown_until_one_begins_or_ends() {
    let mut trace = two_workers();
    trace
        .job(1, "early", 0, [0, 0, 300])
        .lose([100, 200], None, Some(1));
    trace
        .sample(50, 1, "", "f@:")
        .sample(250, 2, "", "f@:")
        .sample(350, 4, "", "f@:");
    trace.job(2, "late", 1, [0, 300, 400]);
    trace.sample(250, 8, "", "f@:").sample(350, 16, "", "f@:");
    assert_eq!(
        parts(&kinds(&trace, ""), "on_cpu", "total_ns"),
        json!([["late", 16], ["unknown", 10], ["nothing", 4], ["early", 1]])
    );
}

#[test]
fn a_sleep_ends_with_its_thread_and_a_parked_thread_is_not_blocked() {
    let mut trace = two_workers();
    trace
        .thread_sleep(0, "sleep", "", "f@:")
        .in_no_runtime(70, Kind::ThreadEnd {});
    trace
        .thread(2)
        .thread_sleep(0, "", "", "")
        .thread(3)
        .thread_run(500);
    assert_eq!(
        parts(&kinds(&trace, ""), "off_cpu", "blocked_ns waiting_ns"),
        json!([["nothing", 70, 500]])
    );
}

fn reasons(document: &Value, subject: &str) -> Vec<String> {
    let spots = document["not_observable"].as_array().unwrap().iter();
    let of_subject = spots.filter(|spot| spot["subject"] == subject);
    of_subject
        .map(|spot| spot["reason"].as_str().unwrap().into())
        .collect()
}

#[test]
fn what_was_not_recorded_is_not_observable() {
    let mut plain = Trace::starpu();
    plain.job(1, "gemm", 0, [0, 0, 10]);
    let document = plain.json("hot");
    assert_eq!(
        [&document["hot"], &plain.report()["hot_functions"]],
        [&Value::Null; 2]
    );
    assert_has(&reasons(&document, "switches")[0], "--no-kernel");
    assert_has(&plain.run("hot").stdout, "! samples: not observable");

    let mut unsampled = solver();
    unsampled.define(Definition::KernelView(KernelView {
        no_samples: Some("the kernel refused".into()),
        no_scheduling: None,
    }));
    let document = unsampled.json("hot");
    let (hot, first) = (&document["hot"], &document["hot"]["kinds"][0]);
    assert_eq!([&hot["samples"], &first["on_cpu"]], [&Value::Null; 2]);
    assert_eq!(first["off_cpu"]["blocked_ns"], 28 * MS);
    assert_has(&reasons(&document, "samples")[0], "the kernel refused; ");
    assert_has(&reasons(&document, "samples")[0], "--sample-rate");

    let files = [solver().bytes(), plain.bytes()];
    let both = run(
        &[&files[0], &files[1]],
        "hot tracer.trace 2.trace --format json",
    )
    .json();
    assert_eq!(both["hot"]["samples"], 9);
    assert_has(&reasons(&both, "samples")[0], "in 2.trace, ");
}

#[test]
fn an_export_with_no_stacks_is_refused() {
    for (trace, flags, cause) in [
        (Trace::starpu(), "", "--no-kernel"),
        (
            solver(),
            " --name absent",
            "no sample or sleep was recorded in this part",
        ),
    ] {
        let folder = folder(&[&trace.bytes()]);
        let output = run_in(folder.path(), &format!("export --to folded -o out{flags}"));
        assert_eq!(output.status, 1);
        assert_has(&output.stderr, cause);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

/// The folded stacks, and the picture that `inferno` draws of them.
fn flame_graph(trace: &Trace) -> (String, String) {
    let output = trace.run("export --to folded -o /dev/stdout");
    assert_has(&output.stderr, "in microseconds");
    let (mut options, mut picture) = (Options::default(), Vec::new());
    options.count_name = "µs".into();
    flamegraph::from_lines(&mut options, output.stdout.lines(), &mut picture).unwrap();
    (output.stdout, String::from_utf8(picture).unwrap())
}

#[test]
fn inferno_draws_the_folded_stacks() {
    let (folded, picture) = flame_graph(&solver());
    let expected = "\
off CPU;solve (lu.c:80);[runnable] 5000
off CPU;solve (lu.c:80);main;solve;fread;read;[asleep: io] 20000
on CPU;solve (lu.c:80);main;solve 10000
on CPU;solve (lu.c:80);main;solve;dot 20000
on CPU;solve (lu.c:80);main;solve;dot;dot 10000
on CPU;solve (lu.c:80);main;solve;memcpy 10000
on CPU;solve (lu.c:80);main;solve;submit;[in the runtime] 10000
off CPU;pack;pack;mutex_lock;[asleep on a lock] 28000
on CPU;pack;pack;mutex_lock;[spinning on a lock] 10000
on CPU;(outside any task or region);main 10000
on CPU;(outside any task or region);worker;poll;[spinning for other threads] 10000
";
    assert_eq!(folded, expected);
    for title in ["all (143,000 µs", "on CPU (90,000 µs", "dot (30,000 µs"] {
        assert_has(&picture, &format!("<title>{title}"));
    }
}

#[test]
fn odd_names_stay_one_frame_of_text() {
    let mut trace = two_workers();
    trace.job(1, "a;b\nc 1", 0, [0, 0, 100]);
    let frames = [
        ("f<[u8; 4]>", "f&lt;[u8: 4]&gt;"),
        ("phase 12 ", "phase_12"),
        ("\x1b[2J", r"\u{1b}[2J"),
    ];
    for (function, _) in frames {
        trace.sample(50, 7000, "", function);
    }
    let (folded, picture) = flame_graph(&trace);
    assert_eq!(folded.lines().count(), 3);
    assert_has(&picture, r"<title>a:b\nc_1 (21 µs");
    for (_, title) in frames {
        assert_has(&picture, &format!("<title>{title} (7 µs"));
    }
    for command in ["hot", "hot --format csv", "report"] {
        assert!(!trace.run(command).stdout.contains('\x1b'));
    }
}
