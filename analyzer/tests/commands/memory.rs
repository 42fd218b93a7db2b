//! Memory grows neither with the number of events nor with the numbers in them.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use trace_format::definition::{Coverage, End};
use trace_format::{Definition, Event, Kind, Source, Writer};

use crate::builder::{Output, Trace, columns, folder};

/// Runs the analyzer in an address space of this size, which includes its own code.
pub fn run_capped(folder: &Path, mebibytes: u32, arguments: &str) -> Output {
    let script = format!("ulimit -v {} && exec \"$0\" \"$@\"", mebibytes << 10);
    Output::of(
        Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_analyzer")])
            .args(arguments.split(' '))
            .current_dir(folder)
            // glibc would reserve 64 MiB for each thread.
            .env("MALLOC_ARENA_MAX", "1"),
    )
}

#[test]
fn an_impossible_sender_is_unknown_and_the_totals_hold() {
    let mut trace = Trace::starpu();
    trace.coverage("messages", None).workers(2);
    for (src, bytes) in [(0, 8), (300_000_000, 64)] {
        let (src, dst, bytes, id) = (Some(src), Some(1), Some(bytes), None);
        #[rustfmt::skip]
        trace.at(0, Kind::Message { src, dst, bytes, id });
    }
    trace.task("t", 300_000_000, [0, 1, 2]);
    let folder = folder(&[&trace.bytes()]);
    let messages = &run_capped(folder.path(), 128, "report --format json").json()["messages"];
    assert_eq!(
        columns(&messages["matrix"], "src dst bytes"),
        json!([[0, 1, 8], [null, 1, 64]])
    );
    assert_eq!(messages["bytes"], 72);
    assert_fit(&trace, 128, summaries().chain(exports()));
}

fn summaries() -> impl Iterator<Item = String> {
    let tables = "report workers critical-path latency tree steals copies".split(' ');
    let tables = tables.flat_map(|it| [it.to_owned(), format!("{it} --format json")]);
    tables.chain(["html".to_owned()])
}

fn exports() -> impl Iterator<Item = String> {
    let formats = "perfetto paje projections coreprof parquet dot rec".split(' ');
    formats.map(|it| format!("export --to {it} -o {it}"))
}

#[track_caller]
fn assert_fit(trace: &Trace, mebibytes: u32, commands: impl Iterator<Item = String>) {
    let folder = folder(&[&trace.bytes()]);
    for command in commands {
        let output = run_capped(folder.path(), mebibytes, &command);
        assert_eq!(output.status, 0, "{command}: {}", output.stderr);
    }
}

#[test]
fn a_matrix_takes_no_room_for_its_empty_cells() {
    let mut trace = Trace::starpu();
    for id in 0..10_000 {
        trace.steal(id, id + 1).copy(id, id + 1, Some(1));
    }
    assert_fit(&trace, 256, summaries());
}

#[test]
fn deep_nesting_and_long_chains_take_no_stack() {
    const DEPTH: u64 = 50_000;
    let mut trace = Trace::starpu();
    trace.coverage("dependencies", None);
    for task in 0..DEPTH {
        trace.edge(task, task, task + 1).start(task, task, "t");
        trace.end(2 * DEPTH - task, task);
    }
    assert_fit(&trace, 256, summaries().chain(exports()));
}

#[test]
fn long_labels_are_not_copied_into_every_row() {
    let long = &*"é".repeat(30_000).leak();
    let mut trace = Trace::bare(long);
    trace.runtime(42, "r").node(0, long).worker(0, long);
    for id in 0..3000 {
        trace.steal(0, id).copy(0, id, Some(1));
    }
    trace.runtime(42, long);
    for id in 0..3000 {
        trace.steal(0, id);
    }
    let folder = folder(&[&trace.bytes()]);
    let report = run_capped(folder.path(), 128, "report --format json").json();
    assert_eq!(report["workers"][0]["name"], "é".repeat(128));
    assert_eq!(report["steals"]["total"], 3000);
    assert_eq!(report["over_limit"], json!({"sources": 3000}));
}

#[test]
fn runtimes_beyond_the_limit_are_counted() {
    let mut trace = Trace::bare("n1");
    for number in 0..70 {
        trace.runtime(42, number.to_string().leak()).steal(0, 1);
    }
    assert_eq!(trace.report()["over_limit"], json!({"sources": 6}));
}

#[test]
fn names_beyond_64_mib_in_all_are_pooled() {
    let mut trace = Trace::bare("n1");
    for number in 0..1030_u64 {
        // Noise, without which the file would be a bomb.
        let noise = (0..60).map(|it| (number * 7919 + it).pow(2) % 999_983);
        let mut name = format!("{:?}", Vec::from_iter(noise));
        name.extend(std::iter::repeat_n(' ', (64 << 10) - name.len()));
        let name = name.leak();
        trace.at(0, Kind::Instant { name, args: &[] });
    }
    assert_eq!(trace.json("steals")["over_limit"], json!({"names": 6}));
}

/// Four events for each task. Returns the sum of their execution times.
fn write_tasks(path: &Path, count: u64) -> u64 {
    let (runtime, mut writer) = ("r", Writer::new(File::create(path).unwrap()).unwrap());
    for subject in ["tasks", "execution", "queue_wait"] {
        writer.define(Definition::Coverage(Coverage {
            runtime: runtime.into(),
            subject: subject.into(),
            ..Coverage::default()
        }));
    }
    let (mut time_ns, mut total_ns) = (0, 0);
    for task in 0..count {
        let (worker, name, priority) = (task as u32 % 8, Some("t"), None);
        let (pid, tid, worker) = (0, 1 + worker, Some(worker));
        let step_ns = 1 + task * task % 1_000_003 % 1000;
        total_ns += step_ns;
        for kind in [
            Kind::TaskReady { task, priority },
            Kind::TaskStart { task, name, worker },
            Kind::TaskEnd { task },
            Kind::TaskDone { task },
        ] {
            time_ns += step_ns;
            let source = Source { pid, tid, runtime };
            #[rustfmt::skip]
            writer.event(&Event { time_ns, source, kind }).unwrap();
        }
    }
    let reason = "exit".into();
    writer.finish(&End { time_ns, reason }).unwrap();
    total_ns
}

/// The cap leaves under 8 bytes for each event.
#[test]
fn sixteen_million_events_are_summed_and_exported_in_128_mib() {
    const TASKS: u64 = 4_000_000;
    let folder = folder(&[]);
    let total_ns = write_tasks(&folder.path().join("tracer.trace"), TASKS);
    let report = run_capped(folder.path(), 128, "report --strict --format json").json();
    assert_eq!(
        columns(&report["latency"], "metric count total_ns"),
        json!([
            ["execution", TASKS, total_ns],
            ["queue_wait", TASKS, total_ns]
        ])
    );
    let export = "export --to perfetto -o out --worker 3 --until 1ms";
    assert_eq!(run_capped(folder.path(), 128, export).status, 0);
    assert!(folder.path().join("out").metadata().unwrap().len() < 100_000);
}
