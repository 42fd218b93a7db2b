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

    let formats = "perfetto paje projections coreprof parquet dot rec".split(' ');
    let exports = formats.map(|it| format!("export --to {it} -o {it}"));
    for command in exports.chain(["report", "workers", "html"].map(String::from)) {
        let output = run_capped(folder.path(), 128, &command);
        assert_eq!(output.status, 0, "{command}: {}", output.stderr);
    }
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
