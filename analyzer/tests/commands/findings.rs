//! Planted problems are found first from basic traces, and healthy runs have none.

use serde_json::{Value, json};
use trace_format::Definition;
use trace_format::definition::{Overhead, Run, Worker};

use crate::builder::{Trace, assert_has, columns};

const MS: u64 = 1_000_000;

fn machine(workers: u32, cpus: u32) -> Trace {
    let mut trace = Trace::starpu();
    trace
        .workers(workers)
        .node(0, "RAM")
        .node(1, "GPU")
        .copy_at(0, [1, 0], 8);
    trace.define(Definition::Run(Run {
        cpus,
        ..Run::default()
    }));
    trace
}

/// Tasks of 1 ms, each of which waits as long again for its worker to wake.
fn chain(workers: u32, place: fn(u64) -> u32) -> Trace {
    let mut trace = machine(workers, 2);
    for n in 0..50 {
        let ready = 2 * n * MS;
        trace.job(
            n,
            "potrf",
            place(n) % workers,
            [ready, ready + MS, ready + 2 * MS],
        );
    }
    trace
}

/// Each worker runs its number of 1 ms tasks, which were all ready at once.
fn batch(counts: &[u64], cpus: u32, pause_ns: u64) -> Trace {
    let mut trace = machine(counts.len() as u32, cpus);
    for (&count, worker) in counts.iter().zip(0..) {
        for n in 0..count {
            let start = n * (MS + pause_ns);
            trace.job(
                u64::from(worker) * 1000 + n,
                "gemm",
                worker,
                [0, start, start + MS],
            );
        }
    }
    trace
}

fn kinds(trace: &Trace) -> Value {
    columns(&trace.report()["findings"], "kind")
}

#[test]
fn a_serial_chain_wherever_it_runs() {
    for workers in [2, 4, 256] {
        for trace in [chain(workers, |_| 0), chain(workers, |n| n as u32)] {
            assert_eq!(kinds(&trace)[0], json!(["low_parallelism"]));
        }
    }
    let mut full = chain(4, |_| 0);
    full.coverage("dependencies", None);
    for n in 1..50 {
        full.edge(0, n - 1, n);
    }
    let report = full.run("report").stdout;
    assert_has(
        &report,
        "1. Too little parallelism: workers were idle 75% of the time",
    );
    assert_has(&report, "is 100% potrf");
}

#[test]
fn an_overloaded_worker() {
    assert_eq!(
        batch(&[20, 100, 20, 20], 2, 0).report()["findings"][0]["worker"],
        1
    );
    for counts in [&[100, 0][..], &[100, 40], &[20, 100, 20, 20]] {
        assert_eq!(kinds(&batch(counts, 2, 0)), json!([["overloaded_worker"]]));
    }
}

#[test]
fn a_device_is_not_overloaded_for_doing_more_than_the_cpus() {
    let mut trace = batch(&[20, 100, 20, 20], 2, 0);
    trace.define(Definition::Worker(Worker {
        pid: trace.pid(),
        runtime: "starpu".into(),
        id: 1,
        kind: Some("CUDA".into()),
        ..Worker::default()
    }));
    let kinds = kinds(&trace).to_string();
    assert!(!kinds.contains("overloaded_worker"), "{kinds}");
}

#[test]
fn bouncing_data_comes_before_the_chain_that_it_makes() {
    let mut trace = chain(2, |n| n as u32);
    for n in 0..50 {
        trace.copy_at(2 * n * MS, [n as u32 % 2, (n as u32 + 1) % 2], 1000);
    }
    assert_eq!(
        kinds(&trace),
        json!([["data_bouncing"], ["low_parallelism"], ["scheduler_delay"]])
    );
    assert_has(
        &trace.run("report").stdout,
        "25 copies went from RAM to GPU and 26 came back",
    );
}

#[test]
fn healthy_runs_have_no_finding() {
    assert_eq!(kinds(&batch(&[50, 45], 2, 0)), json!([]));
    let mut there_and_back = batch(&[50, 50], 2, 0);
    for n in 0..100 {
        there_and_back
            .copy_at(n, [0, 1], 8)
            .copy_at(49 * MS + n, [1, 0], 8);
    }
    assert_eq!(kinds(&there_and_back), json!([]));
}

#[test]
fn other_causes_of_idle_time() {
    assert_eq!(kinds(&batch(&[30; 4], 4, MS)), json!([["scheduler_delay"]]));
    let mut blind = batch(&[30; 4], 4, MS);
    assert_eq!(
        kinds(blind.coverage("queue_wait", Some("inlined"))),
        json!([["idle_workers"]])
    );
    let mut fetching = batch(&[30], 1, MS);
    for start in (0..29).map(|n| (2 * n + 1) * MS) {
        fetching.state("fetch", [start, start + MS]);
    }
    assert_eq!(kinds(&fetching), json!([["slow_fetches"]]));
    assert_eq!(batch(&[5, 0], 2, 0).report()["findings"], json!(null));
}

#[test]
fn the_tracers_share_and_tasks_too_short_for_it() {
    let mut trace = batch(&[50; 4], 2, 0);
    trace.define(Definition::Overhead(Overhead {
        pid: 42,
        hits: 1000,
        estimated_ns: 2 * MS,
    }));
    trace.job(9999, "tiny", 0, [0, 0, 19_000]);
    // Two CPUs for 50 ms.
    let report = trace.report();
    assert_eq!(report["overhead"]["share"], 0.02);
    assert_eq!(
        columns(&report["short_tasks"], "name limit_ns"),
        json!([["tiny", 20_000]])
    );
    assert_has(&trace.run("report").stdout, "2.0% of the workers' CPU time");
}
