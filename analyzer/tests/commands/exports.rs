//! Each export, read back by somebody else's reader where there is one, and otherwise by ours.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;
use trace_format::Kind;

use crate::builder::{Trace, assert_has, columns, folder, run_in};
use crate::outside::{python, sql, tool};

const ODD: &str = "é \"q\" &\\";

/// Task 2 waits for task 1, is stolen, and comes in a message. A fetch outlives its start.
fn trace(pid: u32) -> Vec<u8> {
    let mut trace = Trace::bare("n1");
    trace
        .runtime(pid, "starpu")
        .coverage("messages", None)
        .workers(2);
    trace.node(0, "RAM").node(1, "GPU").edge(0, 1, 2);
    trace
        .job(1, ODD, 0, [0, 1000, 4000])
        .job(2, "gemm", 1, [4000, 8000, 12_000]);
    trace.steal_task(5000, 2, 1, 0).state("fetch", [6000, 9000]);
    let (src, dst, bytes, id) = (Some(0), Some(1), Some(64), Some(7));
    trace
        .at(
            5000,
            Kind::Message {
                src,
                dst,
                bytes,
                id,
            },
        )
        .at(7000, Kind::MessageReceive { id: 7 });
    trace
        .copy_at(6000, [0, 1], 4096)
        .at(7000, Kind::CopyEnd { id: 6000 });
    let (name, value) = ("depth", Some(-2));
    trace.at(2000, Kind::Counter { name, value });
    trace
        .at(
            3000,
            Kind::Instant {
                name: "mark",
                args: &[],
            },
        )
        .bytes()
}

fn export(arguments: &str) -> TempDir {
    let folder = folder(&[&trace(42), &trace(43)]);
    let output = run_in(folder.path(), &format!("export -o out --to {arguments}"));
    assert_eq!(output.status, 0, "{}", output.stderr);
    folder
}

#[test]
fn pj_dump_reads_paje() {
    let Some(dump) = tool(
        export("paje tracer.trace 2.trace").path(),
        "pj_dump",
        &["out"],
    ) else {
        return;
    };
    for line in [
        "State, CPU 0, State, 0.001000, 0.004000, 0.003000, 0.000000, é 'q' &\\",
        "State, CPU 1, State, 0.008000, 0.009000, 0.001000, 1.000000, gemm",
        "State, CPU 1, State, 0.009000, 0.012000, 0.003000, 0.000000, gemm",
        "Steal, 0.005000, 0.005000, 0.000000, steal, CPU 0, CPU 1",
        "Message, 0.005000, 0.007000, 0.002000, 64, CPU 0, CPU 1",
        "Copy, 0.006000, 0.007000, 0.001000, 4096, RAM, GPU",
        "depth, 0.002000, 0.012000, 0.010000, -2.000000",
        "Event, CPU 1, Event, 0.003000, mark",
    ] {
        assert_eq!(dump.matches(line).count(), 2, "{line} in {dump}");
    }
}

#[test]
fn perfettos_classes_read_its_protobuf() {
    let script = "import json, sys
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent as E
tracks, stacks, starts, out = {}, {}, {}, dict(slices=[], flows=[], counters=[])
for p in Trace.FromString(open(sys.argv[1], 'rb').read()).packet:
    if p.HasField('track_descriptor'):
        tracks[p.track_descriptor.uuid] = p.track_descriptor
        continue
    e = p.track_event
    track = tracks[e.track_uuid]
    here, stack = [track.name, p.timestamp], stacks.setdefault(e.track_uuid, [])
    if e.type == E.TYPE_SLICE_BEGIN: stack.append([e.name] + here)
    if e.type == E.TYPE_SLICE_END: out['slices'].append(stack.pop() + [p.timestamp])
    if e.type == E.TYPE_COUNTER and track.HasField('counter'):
        out['counters'].append(here + [e.counter_value])
    for flow in e.flow_ids: starts[flow] = [e.name] + here
    for flow in e.terminating_flow_ids: out['flows'].append(starts.pop(flow) + here)
print(json.dumps(out))";
    let Some(read) = python(export("perfetto").path(), script, "out") else {
        return;
    };
    let expected = json!({
        "slices": [[ODD, "CPU 0", 1000, 4000], ["gemm", "CPU 1", 8000, 9000],
                   ["fetch", "CPU 1", 6000, 9000], ["gemm", "CPU 1", 9000, 12_000]],
        "flows": [["steal", "CPU 0", 5000, "CPU 1", 5000], ["message", "CPU 0", 5000, "CPU 1", 7000],
                  ["copy", "RAM", 6000, "GPU", 7000], ["dependency", "CPU 0", 4000, "CPU 1", 8000]],
        "counters": [["depth", 2000, -2]],
    });
    assert_eq!(read, expected);
}

#[test]
fn duckdb_reads_the_tables_of_many_processes() {
    let folder = export("parquet tracer.trace 2.trace");
    assert_eq!(
        fs::read_dir(folder.path().join("out/tasks"))
            .unwrap()
            .count(),
        2
    );
    let queries = [
        "select name, count(*), sum(execution_ns), max(start_ns - ready_ns), count(submit_ns) \
         from 'out/tasks/*.parquet' group by name order by name",
        "select state, worker, end_ns - start_ns from 'out/spans/*.parquet' where pid = 43",
        "select host, task, thief, victim from 'out/steals/*.parquet' where pid = 42",
        "select src, dst, sum(bytes), max(end_ns) from 'out/copies/*.parquet' group by all",
        "select src, dst, sum(bytes) from 'out/messages/*.parquet' group by all",
    ];
    let Some(rows) = sql(folder.path(), &queries) else {
        return;
    };
    let expected = json!([
        [["gemm", 2, 8000, 4000, 0], [ODD, 2, 6000, 1000, 0]],
        [["fetch", 1, 3000]],
        [["n1", 2, 1, 0]],
        [[0, 1, 8192, 7000]],
        [[0, 1, 128]]
    ]);
    assert_eq!(rows, expected);
}

#[test]
fn graphviz_draws_the_graph() {
    if let Some(svg) = tool(export("dot").path(), "dot", &["-Tsvg", "out"]) {
        assert_has(&svg, "<title>task_1&#45;&gt;task_2</title>");
        assert_has(&svg, ">é &quot;q&quot; &amp;\\</text>");
    }
}

#[test]
fn recutils_reads_the_records() {
    let arguments = [
        "-R",
        "JobId,DependsOn,WorkerId,StartTime,EndTime",
        "-C",
        "out",
    ];
    if let Some(rows) = tool(export("rec").path(), "recsel", &arguments) {
        assert_eq!(rows, "1 0 0.001000 0.004000\n2 1 1 0.008000 0.012000\n");
    }
}

#[test]
fn projections_comes_back() {
    let report = run_in(
        export("projections").path(),
        "report out --format json --strict",
    )
    .json();
    assert_eq!(
        columns(&report["latency"], "metric name count total_ns"),
        json!([
            ["execution", "gemm", 1, 4000],
            ["execution", "é 'q' &\\", 1, 3000],
            ["queue_wait", "gemm", 1, 3000],
            ["span", "fetch", 1, 3000]
        ])
    );
    assert_eq!(
        columns(&report["messages"]["matrix"], "src dst bytes"),
        json!([[0, 1, 64]])
    );
    assert_eq!(
        columns(&report["counters"], "name last"),
        json!([["depth", -2]])
    );
}

#[test]
fn coreprof_comes_back() {
    // The task that outlives the fetch is in two pieces, which this format cannot join.
    let folder = export("coreprof");
    let report = run_in(folder.path(), "report out --format json --clock-rate 1GHz").json();
    assert_eq!(
        columns(&report["latency"], "name count total_ns"),
        json!([["TASKEXECUTE", 3, 7000], ["event 0x201", 1, 3000]])
    );
    assert_eq!(columns(&report["workers"], "tasks"), json!([[1], [2]]));
    let legend = fs::read_to_string(folder.path().join("out.events")).unwrap();
    assert_eq!(legend, "0x200 mark\n0x201 fetch\n");
}

#[test]
fn filters_choose_what_is_exported() {
    for (filter, expected) in [
        ("--worker 1", "2"),
        ("--from 5us", "2"),
        ("--until 2us", "1"),
        ("--name gemm", "2"),
    ] {
        let text = fs::read_to_string(export(&format!("rec {filter}")).path().join("out")).unwrap();
        let ids = Vec::from_iter(text.lines().filter_map(|it| it.strip_prefix("JobId: ")));
        assert_eq!(ids, [expected], "{filter}");
    }
}

/// All that was written, in the order of the files' names.
fn written(path: &Path) -> Vec<u8> {
    let Ok(entries) = path.read_dir() else {
        return fs::read(path).unwrap();
    };
    let paths = BTreeSet::from_iter(entries.map(|it| it.unwrap().path()));
    paths.iter().flat_map(|it| written(it)).collect()
}

#[test]
fn every_format_takes_time_and_worker_filters() {
    let mut trace = Trace::starpu();
    trace.workers(2).job(1, "QQ1", 0, [0, 1000, 2000]);
    trace.job(2, "ZZ2", 1, [6000, 7000, 8000]);
    let file = trace.bytes();
    for (filter, expected) in [
        ("--pid 42", [true, true]),
        ("--worker 0", [true, false]),
        ("--worker 1", [false, true]),
        ("--until 4us", [true, false]),
        ("--from 4us", [false, true]),
    ] {
        for format in "perfetto paje projections coreprof parquet dot rec".split(' ') {
            let folder = folder(&[&file]);
            let arguments = format!("export -o out --to {format} {filter}");
            assert_eq!(run_in(folder.path(), &arguments).status, 0, "{arguments}");
            let found = if format == "coreprof" {
                // It has no names for tasks, but their times tell them apart.
                let dump = run_in(folder.path(), "dump out --format json").stdout;
                ["1000", "7000"].map(|it| dump.contains(&format!("\"time_ns\":{it},")))
            } else {
                let bytes = written(&folder.path().join("out"));
                [b"QQ1", b"ZZ2"].map(|name| bytes.windows(3).any(|it| it == name))
            };
            assert_eq!(found, expected, "{arguments}");
        }
    }
}

#[test]
fn no_export_overwrites_its_input() {
    let folder = export("projections");
    for arguments in [
        "--to paje -o tracer.trace",
        "out/trace.sts --to projections -o out",
    ] {
        let output = run_in(folder.path(), &format!("export {arguments}"));
        assert_eq!(output.status, 1);
        assert_has(&output.stderr, "Give -o another");
    }
}
