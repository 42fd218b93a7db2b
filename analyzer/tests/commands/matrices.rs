//! Workers, nodes and what passes between them.

use serde_json::json;
use trace_format::Kind;

use crate::builder::{Trace, assert_has, columns, run};

#[test]
fn one_runtime_keeps_its_sparse_ids_and_idle_workers() {
    let mut trace = Trace::starpu();
    trace
        .worker(0, "old")
        .worker(0, "CPU 0")
        .worker(9, "CPU 9")
        .worker(10, "CPU 10");
    trace
        .task("a", 0, [0, 1, 2])
        .task("a", 10, [3, 4, 5])
        .task("b", 10, [6, 7, 8]);
    let report = trace.report();
    assert_eq!(
        report["workers"][1],
        json!({"id": 9, "host": "n1", "pid": 42, "runtime": "starpu", "local_id": 9,
               "name": "CPU 9", "kind": "CPU", "device": 9, "node": 0, "cpu": null, "tasks": 0})
    );
    assert_eq!(
        columns(&report["workers"], "name tasks"),
        json!([["CPU 0", 1], ["CPU 9", 0], ["CPU 10", 2]])
    );
    assert_eq!(
        columns(&report["task_counts"], "name worker count"),
        json!([["a", 0, 1], ["a", 10, 1], ["b", 10, 1]])
    );
}

#[test]
fn impossible_ids_share_one_unknown_row() {
    let mut trace = Trace::starpu();
    trace.worker(0, "CPU 0").worker(70_000, "far");
    trace
        .steal(0, 3)
        .steal(0, 70_000)
        .steal(300_000_000, 0)
        .steal(u32::MAX, 0);
    assert_eq!(trace.report()["steals"]["total"], 4);
    assert_eq!(
        trace.run("steals --format csv").stdout,
        "thief,thief_name,victim,victim_name,count\n\
         0,CPU 0,3,worker 3,1\n0,CPU 0,70000,far,1\n,unknown,0,CPU 0,2\n"
    );
}

#[test]
fn bytes_are_exact_or_null() {
    let mut trace = Trace::starpu();
    trace.node(0, "RAM").node(1, "GPU");
    trace.copy(0, 1, Some(5_000_000_000)).copy(0, 1, Some(1));
    trace.copy(1, 0, Some(8)).copy(1, 0, None);
    assert_eq!(
        trace.run("copies --format json").json()["copies"],
        json!({"count": 4, "bytes": null, "bytes_at_least": 5_000_000_009_u64, "matrix": [
            {"src": 0, "dst": 1, "count": 2, "bytes": 5_000_000_001_u64, "bytes_at_least": 5_000_000_001_u64},
            {"src": 1, "dst": 0, "count": 2, "bytes": null, "bytes_at_least": 8}]})
    );
    assert_eq!(
        trace.run("copies --format csv").stdout,
        "src,src_name,dst,dst_name,count,bytes,bytes_at_least,bytes_per_second\n\
         0,RAM,1,GPU,2,5000000001,5000000001,\n1,GPU,0,RAM,2,,8,\n"
    );
}

#[test]
fn messages_pass_between_workers() {
    let mut trace = Trace::starpu();
    let (src, dst, bytes, id) = (Some(1), None, Some(64), None);
    trace.coverage("messages", None).at(
        0,
        Kind::Message {
            src,
            dst,
            bytes,
            id,
        },
    );
    assert_eq!(
        columns(&trace.report()["messages"]["matrix"], "src dst count bytes"),
        json!([[1, null, 1, 64]])
    );
}

#[test]
fn hosts_have_their_own_ids_and_files_their_own_pairing() {
    let mut first = Trace::starpu();
    first
        .worker(0, "A")
        .worker(5, "B")
        .steal(0, 5)
        .start(0, 1, "t");
    let mut second = Trace::bare("n2");
    second.runtime(42, "starpu").steal(5, 0).end(10, 1);
    let files = [&first.bytes()[..], &second.bytes()];
    let report = run(&files, "report tracer.trace 2.trace --format json").json();
    assert_eq!(
        columns(&report["workers"], "id host local_id"),
        json!([[0, "n1", 0], [1, "n1", 5], [2, "n2", 0], [3, "n2", 5]])
    );
    assert_eq!(
        columns(&report["steals"]["matrix"], "thief victim count"),
        json!([[0, 1, 1], [3, 2, 1]])
    );
    assert_eq!(report["latency"], json!([]));
    assert_eq!(columns(&report["traces"], "host"), json!([["n1"], ["n2"]]));
}

#[test]
fn a_message_finds_the_one_process_that_defines_its_end() {
    let mut trace = Trace::bare("n1");
    trace
        .runtime(43, "charm")
        .coverage("messages", None)
        .worker(1, "PE 1");
    trace
        .runtime(42, "charm")
        .coverage("messages", None)
        .worker(0, "PE 0");
    let (src, dst, bytes, id) = (Some(0), Some(1), Some(64), None);
    let report = trace
        .at(
            0,
            Kind::Message {
                src,
                dst,
                bytes,
                id,
            },
        )
        .report();
    assert_eq!(
        columns(&report["workers"], "id pid"),
        json!([[0, 42], [1, 43]])
    );
    assert_eq!(
        columns(&report["messages"]["matrix"], "src dst"),
        json!([[0, 1]])
    );
}

#[test]
fn a_task_stolen_twice_is_one_stolen_task_and_waits_from_the_last_steal() {
    let mut trace = Trace::starpu();
    trace
        .job(1, "a", 1, [0, 30, 40])
        .steal_task(10, 1, 2, 0)
        .steal_task(23, 1, 1, 2);
    trace.job(2, "a", 0, [0, 5, 9]).job(3, "b", 0, [0, 10, 12]);
    let report = trace.report();
    assert_eq!(
        columns(&report["stolen"], "name tasks stolen share"),
        json!([["a", 2, 1, 0.5], ["b", 1, 0, 0.0]])
    );
    assert_eq!(
        columns(&report["latency"], "metric name total_ns")[4],
        json!(["steal_to_start", "a", 7])
    );
    assert_eq!(trace.json("steals --name a")["steals"]["total"], 2);
    assert_eq!(trace.json("steals --name b")["steals"]["total"], 0);
    assert_eq!(trace.steal(0, 1).report()["stolen"], json!(null));
}

#[test]
fn links_have_sizes_and_a_bandwidth_where_copies_end() {
    let mut trace = Trace::starpu();
    trace.node(0, "RAM").node(1, "GPU").copy_at(5000, [1, 0], 0);
    trace
        .copy_at(0, [0, 1], 1024)
        .at(500, Kind::CopyEnd { id: 0 });
    trace
        .copy_at(1000, [0, 1], 2976)
        .at(2500, Kind::CopyEnd { id: 1000 });
    let report = trace.report();
    let links = &report["copy_links"];
    assert_eq!(columns(links, "bytes_per_second"), json!([[2e9], [null]]));
    assert_eq!(
        columns(&links[0]["sizes"], "min_bytes max_bytes count"),
        json!([[1024, 2047, 1], [2048, 4095, 1]])
    );
    assert_eq!(
        columns(&report["latency"], "metric name max_ns"),
        json!([["copy", "RAM → GPU", 1500]])
    );
    assert_has(
        &trace.run("copies").stdout,
        "RAM → GPU: 2.00 GB/s while copying",
    );
}
