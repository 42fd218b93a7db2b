//! The overhead budget.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::{BUILD_ORDERS, Report, TRACER, attach_methods, eventually, traps};
use crate::killed::{assert_right_result, endless};
use crate::starpu;

fn switched_off(report: &Report) -> &[Value] {
    report["traces"][0]["switched_off"].as_array().unwrap()
}

#[test]
fn dear_probes_are_named_and_stay_unless_there_is_a_budget() {
    let mut scene = scene!();
    let _alone = scene.take_the_machine();
    let mut workload = scene.orders();
    let mut tracer = scene.attach(workload.pid(), &["--span", "work_*"]);
    workload.order("toil 1000");
    let warning = tracer.await_stderr("of a thread's time");
    assert!(warning.contains(" at work_hot"), "{warning}");
    tracer.await_stderr("--max-overhead");
    let truth = workload.order("rest");
    workload.finish().success();
    tracer.finish().success();
    let report = scene.report();
    assert!(switched_off(&report).is_empty());
    assert_eq!(report.counts()["work_hot"], truth["work_hot"]);
}

#[test]
fn hits_that_a_condition_drops_are_charged_too() {
    let mut scene = scene!();
    let _alone = scene.take_the_machine();
    let profile = "version = 1\nname = 'own'\n[[probe]]\nevent = 'instant'\nfunction = 'check'\nwhen = 'arg0 != 0'";
    std::fs::write(scene.path("own.toml"), profile).unwrap();
    let mut workload = scene.orders();
    let mut tracer = scene.attach(workload.pid(), &["--profile", "own.toml"]);
    workload.order("scan");
    assert!(
        tracer
            .await_stderr("of a thread's time")
            .contains("at check")
    );
    workload.finish().success();
    tracer.finish().success();
    assert_eq!(
        scene.report()["events"],
        json!({"recorded": 0, "lost": 0, "lost_at_least": 0})
    );
}

#[test]
fn a_budget_removes_the_hot_glob_match_and_no_other() {
    let scene = scene!();
    for method in attach_methods() {
        let mut workload = scene.orders();
        let probes = ["--span", "work_*", "--span", "work_named"];
        let options = [
            &probes[..],
            &[method, "--max-overhead", "5", "--ring-size", "64M"],
        ]
        .concat();
        let mut tracer = scene.attach(workload.pid(), &options);
        let all = traps(workload.pid());
        workload.order("toil 1000000");
        assert!(tracer.await_stderr("now off").ends_with(": span work_hot"));
        eventually(|| traps(workload.pid()) < all);
        let truth = workload.order("rest");
        workload.finish().success();
        tracer.finish().success();

        let report = scene.report();
        report.assert_whole();
        let counts = report.counts();
        assert_eq!(counts["work_outer"], 1);
        for name in ["work_rare", "work_named"] {
            assert_eq!(counts[name], truth[name]);
        }
        assert!(counts["work_hot"].as_u64() < truth["work_hot"].as_u64());
        // It may have been in the middle of a call.
        assert!(report.set_aside() <= 1 && report["set_aside"]["unwound"] == 0);
        let [off] = switched_off(&report) else {
            panic!("{report:?}")
        };
        assert_eq!(off["purpose"], "span work_hot");
        let text = scene.analyzer(&["report"]).success().stdout;
        assert!(text.contains("Switched off for their cost"), "{text}");
    }
}

#[test]
fn what_is_off_stays_off_after_an_exec() {
    let scene = scene!();
    scene.shell(BUILD_ORDERS);
    let run = [
        TRACER,
        "run",
        "--max-overhead",
        "5",
        "--span",
        "work_*",
        "./orders",
    ];
    let mut tracer = scene.spawn(&run);
    let pid = tracer.await_stdout("ready")["ready ".len()..]
        .parse()
        .unwrap();
    let all = traps(pid);
    tracer.order("toil 1000000");
    eventually(|| traps(pid) < all);
    tracer.tell("exec");
    tracer.await_stdout("ready");
    assert!((1..all).contains(&traps(pid)));
    tracer.finish().success();
}

#[test]
fn a_budget_takes_full_detail_and_leaves_basic_detail() {
    let mut scene = scene!(starpu::HEADERS);
    let job = endless(&mut scene);
    let mut tracer = scene.attach(job.pid(), &["--detail", "full", "--max-overhead", "0.001"]);
    tracer.await_stderr("now off");
    eventually(|| !switched_off(&scene.report()).is_empty());
    let tasks = |report: &Report| report["tasks"].as_u64().unwrap();
    let before = tasks(&scene.report());
    eventually(|| tasks(&scene.report()) > before + 1000);
    tracer.signal(Signal::SIGINT);
    tracer.finish().success();
    assert_right_result(job);

    let report = scene.report();
    report.assert_whole();
    let graph = switched_off(&report)
        .iter()
        .find(|it| it["purpose"] == "starpu task graph");
    let off_ns = graph.unwrap()["time_ns"].as_u64();
    let events = scene.events();
    let has_later = |kind: &str| {
        (events.iter()).any(|it| it["kind"] == kind && it["time_ns"].as_u64() > off_ns)
    };
    let kinds = [
        "task_ready",
        "task_start",
        "task_end",
        "dependency",
        "task_submit",
    ];
    assert_eq!(kinds.map(has_later), [true, true, true, false, false]);
    // Only what was under way at either end of the recording is missing.
    assert!(report.measured("execution") + 1 >= tasks(&report));
    assert!(report.measured("queue_wait") + 4 >= tasks(&report));
    assert!(report["utilisation"]["total"]["fetching_ns"].is_null());
    let path = &report["critical_path"];
    assert!(path["span_ns"].is_null() && path["missing"].to_string().contains("--max-overhead"));
}
