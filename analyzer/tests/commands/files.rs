//! Outputs replace their predecessors only when whole, and many or repeated inputs change nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use trace_format::Definition;
use trace_format::definition::{Overhead, Run};

use crate::builder::{Output, Trace, assert_has, folder, gzip, run, run_in};

/// A task on each of `workers` workers, in each of `processes` processes.
fn wide(processes: u32, workers: u32) -> Vec<u8> {
    let mut trace = Trace::bare("n1");
    for pid in 42..42 + processes {
        trace.runtime(pid, "starpu").workers(workers);
        for worker in 0..workers {
            trace.job(worker.into(), "gemm", worker, [0, 1000, 5000]);
        }
    }
    trace.bytes()
}

/// Runs the analyzer under a `ulimit`. A file that outgrows its limit then fails as on a full disk.
fn limited(folder: &Path, limit: &str, arguments: &str) -> Output {
    let script = format!("trap '' XFSZ; ulimit {limit}; exec \"$0\" {arguments}");
    let arguments = ["-c", &script, env!("CARGO_BIN_EXE_analyzer")];
    Output::of(Command::new("sh").args(arguments).current_dir(folder))
}

fn listing(path: &Path) -> Vec<(String, Vec<u8>)> {
    let Ok(entries) = path.read_dir() else {
        return vec![(path.display().to_string(), fs::read(path).unwrap())];
    };
    let mut files = Vec::from_iter(entries.flat_map(|entry| listing(&entry.unwrap().path())));
    files.sort();
    files
}

#[test]
fn a_failed_output_leaves_the_earlier_one() {
    let exports = [
        "perfetto",
        "paje",
        "projections",
        "coreprof",
        "parquet",
        "dot",
        "rec",
    ];
    for command in exports
        .map(|format| format!("export --to {format}"))
        .into_iter()
        .chain(["html".into()])
    {
        let mut long = Trace::starpu();
        (0..500)
            .for_each(|task| _ = long.job(task, "gemm", 0, [task * 10, task * 10, task * 10 + 5]));
        let scratch = folder(&[&wide(1, 1), &long.bytes()]);
        assert_eq!(
            run_in(scratch.path(), &format!("{command} -o out")).status,
            0
        );
        let before = listing(scratch.path());
        let output = limited(scratch.path(), "-f 2", &format!("{command} -o out 2.trace"));
        assert_has(&output.stderr, "error: cannot write out");
        assert!(listing(scratch.path()) == before, "{command}");
    }
}

#[test]
fn an_output_that_cannot_be_written_is_found_before_any_reading() {
    for command in ["html", "export --to paje", "stats -i tracer.trace"] {
        let output = run(&[b"no trace"], &format!("{command} -o missing/out"));
        assert_has(&output.stderr, "error: cannot write missing/out");
    }
}

#[test]
fn a_replaced_output_keeps_its_link_and_its_mode_and_a_stream_is_written_directly() {
    let scratch = folder(&[&wide(1, 1)]);
    let (real, link) = (scratch.path().join("real"), scratch.path().join("link"));
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    run_in(scratch.path(), "export --to rec -o link");
    assert!(link.is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    let streamed = run_in(scratch.path(), "export --to rec -o /dev/stdout").stdout;
    assert_has(&streamed, "Name: gemm");
    assert_eq!(fs::read_to_string(real).unwrap(), streamed);
}

#[test]
fn more_lanes_than_descriptors_are_written_and_read_back() {
    let scratch = folder(&[&wide(30, 10)]);
    for (format, output) in [
        ("projections", "logs"),
        ("coreprof", "dat"),
        ("parquet", "tables"),
    ] {
        let done = limited(
            scratch.path(),
            "-n 64",
            &format!("export --to {format} -o {output}"),
        );
        assert_eq!(done.status, 0, "{format}: {}", done.stderr);
    }
    for input in ["logs", "dat"] {
        let report = limited(
            scratch.path(),
            "-n 64",
            &format!("report {input} --format json"),
        );
        assert_eq!(report.json()["tasks"], 300, "{input}");
    }
    assert_eq!(
        scratch
            .path()
            .join("tables/tasks")
            .read_dir()
            .unwrap()
            .count(),
        30
    );
}

/// Its ten tasks alternate with those of the other ranks.
fn rank(number: u32) -> Vec<u8> {
    let mut trace = Trace::bare("n1");
    trace.runtime(100 + number, "starpu").workers(1);
    for task in 0..10 {
        let start_ns = task * 400_000 + u64::from(number);
        trace.job(
            task,
            ["gemm", "trsm"][(number % 2) as usize],
            0,
            [start_ns, start_ns, start_ns + 900],
        );
    }
    trace.bytes()
}

#[test]
fn more_files_than_descriptors_come_in_one_order_of_time() {
    let ranks = Vec::from_iter((0..100).rev().map(rank));
    let scratch = folder(&Vec::from_iter(ranks.iter().map(Vec::as_slice)));
    let dump = limited(scratch.path(), "-n 64", "dump *.trace");
    assert_eq!(dump.stdout.lines().count(), 3000, "{}", dump.stderr);

    let output = limited(scratch.path(), "-n 64", "export *.trace --to paje -o out");
    assert_eq!(output.status, 0, "{}", output.stderr);
    let paje = fs::read_to_string(scratch.path().join("out")).unwrap();
    let words = Vec::from_iter(paje.lines().filter_map(|line| line.split(' ').nth(1)));
    let first_timed = words.iter().position(|word| word.contains('.')).unwrap();
    let times = Vec::from_iter(
        words[first_timed..]
            .iter()
            .map(|word| word.parse::<f64>().unwrap()),
    );
    assert!(times.is_sorted());
    assert_eq!(
        paje.lines().filter(|line| line.starts_with("8 ")).count(),
        1000
    );
}

#[test]
fn a_trace_that_comes_twice_is_counted_once() {
    let trace = wide(1, 3);
    let files = [&trace[..], &trace, &gzip(&trace), &rank(0)];
    let output = run(
        &files,
        "report tracer.trace ./tracer.trace 2.trace 3.trace 4.trace --format json",
    );
    assert_eq!(output.json()["tasks"], 13);
    assert_has(
        &output.stderr,
        "counted once: ./tracer.trace (as tracer.trace), 2.trace",
    );
}

#[test]
fn a_chunk_that_comes_twice_is_counted_once() {
    let mut trace = Trace::starpu();
    trace.job(1, "a", 0, [0, 1, 2]).job(2, "a", 0, [3, 4, 5]);
    let (whole, ends) = trace.unsorted();
    for (cut, from, is_complete) in [
        (ends[4], ends[0], true),
        (whole.len() - 1, 0, false),
        (ends[3] + 9, 0, false),
    ] {
        let report = run(
            &[&[&whole[..cut], &whole[from..]].concat()],
            "report --format json",
        )
        .json();
        assert_eq!([&report["tasks"], &report["events"]["recorded"]], [2, 6]);
        assert_eq!(report["complete"], is_complete);
    }
}

#[test]
fn a_partial_copy_beside_the_whole_is_pointed_out() {
    let mut trace = Trace::starpu();
    trace.define(Definition::Run(Run {
        start_ns: 5,
        ..Run::default()
    }));
    let part = trace.job(1, "a", 0, [10, 11, 12]).bytes();
    let whole = trace.job(2, "a", 0, [13, 14, 15]).bytes();
    let text = run(&[&part, &whole], "report tracer.trace 2.trace").stdout;
    assert_has(&text, "Copies of one recording");
}

#[test]
fn runs_in_turn_have_the_overhead_of_one_and_no_share_exceeds_the_whole() {
    let turn = |number: u64, estimated_ns| {
        let (mut trace, pid, hits) = (Trace::bare("n1"), 100 + number as u32, 1);
        trace.define(Definition::Run(Run {
            host: "n1".into(),
            cpus: 2,
            ..Run::default()
        }));
        trace.define(Definition::Overhead(Overhead {
            pid,
            hits,
            estimated_ns,
        }));
        let start_ns = number * 5000;
        trace.runtime(pid, "starpu").workers(2).job(
            1,
            "a",
            0,
            [start_ns, start_ns, start_ns + 1000],
        );
        trace.bytes()
    };
    let share = |files: &[&[u8]], names| {
        run(files, &format!("report {names} --format json")).json()["overhead"]["share"].clone()
    };
    assert_eq!(
        share(
            &[&turn(0, 200), &turn(1, 200), &turn(2, 200)],
            "tracer.trace 2.trace 3.trace"
        ),
        0.1
    );
    assert_eq!(share(&[&turn(0, 9000)], "tracer.trace"), 1.0);
}
