//! Pairing, self time and percentiles.

use serde_json::{Value, json};
use trace_format::Kind;

use crate::builder::{Trace, assert_has, columns, folder, run, run_in};
use crate::outside::tool;

fn times(report: &Value) -> Value {
    columns(&report["latency"], "metric name count total_ns self_ns")
}

#[test]
fn percentiles_of_one_to_a_thousand() {
    let mut trace = Trace::starpu();
    for n in 1..=1000 {
        trace.task("gemm", 0, [n * 2000, n * 2000 + 7, n * 2000 + 7 + n]);
    }
    let output = trace.run("latency --format csv");
    assert_eq!(
        output.stdout,
        "metric,name,state,count,total_ns,self_ns,min_ns,p50_ns,p90_ns,p99_ns,p999_ns,max_ns\n\
         execution,gemm,,1000,500500,500500,1,500,900,990,999,1000\n\
         queue_wait,gemm,,1000,7000,7000,7,7,7,7,7,7\n"
    );
    let bins = columns(
        &trace.report()["latency"][0]["histogram"],
        "min_ns max_ns count",
    );
    // Edges are powers of 1000^(1/16), or 1.54. The first two both round to 2.
    assert_eq!(bins[0], json!([1, 1, 1]));
    assert_eq!(bins[14], json!([649, 1000, 352]));
}

#[test]
fn large_histograms_of_two_files_merge_and_stay_within_their_range() {
    let file = |count, length| {
        let mut trace = Trace::starpu();
        for start in (0..count).map(|n| n * 10_000_000) {
            trace.task("gemm", 0, [start, start, start + length]);
        }
        trace.bytes()
    };
    let files = [&file(6000, 1000)[..], &file(5000, 1_234_567)];
    let report = run(&files, "latency tracer.trace 2.trace --format json").json();
    assert_eq!(
        columns(&report["latency"], "count p50_ns p90_ns max_ns")[0],
        json!([11_000, 1000, 1_234_567, 1_234_567])
    );
}

#[test]
fn the_wait_runs_from_the_first_ready_and_the_name_may_come_from_the_submit() {
    let (task, priority, worker) = (1, None, None);
    let mut trace = Trace::starpu();
    let name = Some("potrf");
    trace.at(
        0,
        Kind::TaskSubmit {
            task,
            name,
            priority,
        },
    );
    let name = None;
    trace.ready(10, task).ready(25, task);
    trace
        .at(30, Kind::TaskStart { task, name, worker })
        .end(80, task);
    trace
        .at(
            90,
            Kind::TaskStart {
                task: 2,
                name,
                worker,
            },
        )
        .end(95, 2);
    let report = trace.report();
    assert_eq!(
        times(&report),
        json!([
            ["execution", "potrf", 1, 50, 50],
            ["execution", "(unnamed)", 1, 5, 5],
            ["queue_wait", "potrf", 1, 20, 20]
        ])
    );
    assert_eq!(report["set_aside"]["no_ready"], 1);
}

#[test]
fn nested_time_is_not_self_time_and_partial_tasks_are_set_aside() {
    let mut trace = Trace::starpu();
    trace.end(5, 9).start(10, 1, "outer").end(110, 1);
    trace.start(20, 2, "inner").end(30, 2);
    trace.begin(40, 1, "f").at(45, Kind::SpanEnd { span: 1 });
    trace.thread(2).start(50, 3, "unfinished");
    let report = trace.report();
    assert_eq!(
        times(&report),
        json!([
            ["execution", "outer", 1, 100, 85],
            ["execution", "inner", 1, 10, 10],
            ["span", "f", 1, 5, 5]
        ])
    );
    assert_eq!(report["tasks"], 3);
    assert_eq!(
        report["set_aside"],
        json!({"no_ready": 3, "no_start": 1, "no_end": 1, "in_gap": 0, "unwound": 0, "out_of_order": 0})
    );
}

#[test]
fn waits_have_no_self_column() {
    let mut trace = Trace::starpu();
    trace.ready(3, 1).start(10, 1, "outer").end(110, 1);
    trace.start(20, 2, "inner").end(30, 2);
    let text = trace.run("latency").stdout;
    let heading = |title| {
        let mut lines = text.lines();
        (lines.find(|it| it.starts_with(title) && it.contains("p50"))).unwrap()
    };
    assert_has(heading("Execution"), "self");
    assert!(!heading("Queue wait").contains("self"), "{text}");
}

#[test]
fn a_task_that_suspends_twice_is_one_task_of_three_segments() {
    let (task, worker) = (1, None);
    let mut trace = Trace::starpu();
    trace.start(0, task, "t").at(10, Kind::TaskSuspend { task });
    trace.thread(2).at(100, Kind::TaskResume { task, worker });
    trace.at(120, Kind::TaskSuspend { task });
    trace
        .at(200, Kind::TaskResume { task, worker })
        .end(230, task);
    let report = trace.report();
    assert_eq!(report["tasks"], 1);
    assert_eq!(times(&report), json!([["execution", "t", 1, 60, 60]]));

    let folder = folder(&[&trace.bytes()]);
    run_in(folder.path(), "export --to paje -o out");
    if let Some(dump) = tool(folder.path(), "pj_dump", &["out"]) {
        let segments = dump.lines().filter(|it| it.ends_with(", t"));
        assert_eq!(segments.count(), 3, "{dump}");
    }
}

#[test]
fn spans_may_cross_end_elsewhere_or_be_unwound() {
    let mut trace = Trace::bare("n1");
    trace
        .begin(0, 1, "a")
        .begin(10, 2, "b")
        .begin(40, 3, "thrower");
    trace.at(30, Kind::SpanEnd { span: 1 });
    trace.at(50, Kind::SpanUnwound { span: 3 });
    trace.thread(2).at(70, Kind::SpanEnd { span: 2 });
    let report = trace.report();
    assert_eq!(
        times(&report),
        json!([["span", "b", 1, 60, 60], ["span", "a", 1, 30, 10]])
    );
    assert_eq!(report["latency"][0]["state"], "function");
    assert_eq!(report["set_aside"]["unwound"], 1);
}

#[test]
fn huge_and_backward_times_are_survived() {
    let mut trace = Trace::starpu();
    trace
        .task("long", 0, [0, 0, u64::MAX])
        .task("long", 0, [0, 0, u64::MAX]);
    trace.task("backward", 0, [30, 20, 10]);
    let file = trace.unsorted().0;
    let csv = run(&[&file], "latency --format csv");
    assert_has(&csv.stdout, "execution,long,,2,36893488147419103230,");
    assert_has(&csv.stderr, "2 out of order");
    for command in [
        "report",
        "workers",
        "critical-path",
        "tree",
        "html",
        "workers --from 5ns",
    ] {
        assert_eq!(run(&[&file], command).status, 0, "{command}");
    }
    assert_has(&run(&[&file], "latency").stdout, "36893488147 s");
}

#[test]
fn groups_and_the_slowest_instances() {
    let mut trace = Trace::starpu();
    trace.workers(2).thread(101).state("fetch", [0, 4]);
    for n in 1..=7 {
        trace.job(n, "t", n as u32 % 2, [n * 100, n * 100, n * 100 + n]);
    }
    let rows = |by: &str, key: &str| {
        columns(
            &trace.json(&format!("latency --by {by}"))["latency"],
            &format!("{key} total_ns"),
        )
    };
    assert_eq!(
        rows("worker", "worker"),
        json!([[0, 12], [1, 16], [0, 0], [1, 0], [1, 4]])
    );
    assert_eq!(rows("worker-kind", "worker_kind")[0], json!(["CPU", 28]));
    assert_eq!(rows("process", "host pid")[0], json!(["n1", 42, 28]));
    assert_has(
        &trace.run("latency --by worker --format csv").stdout,
        ",7,CPU 1\n",
    );
    assert_eq!(
        columns(
            &trace.report()["latency"][0]["slowest"],
            "duration_ns at_ns worker"
        ),
        json!([
            [7, 700, 1],
            [6, 600, 0],
            [5, 500, 1],
            [4, 400, 0],
            [3, 300, 1]
        ])
    );
}
