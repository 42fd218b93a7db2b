//! What people see.

use trace_format::Definition;
use trace_format::definition::Exit;

use crate::builder::{Trace, assert_has};

fn cholesky() -> Trace {
    let mut trace = Trace::starpu();
    trace
        .worker(0, "CPU 0")
        .worker(1, "CPU 1")
        .node(0, "RAM 0")
        .node(1, "RAM 1");
    for n in 0..100 {
        let (name, worker, length) = match n % 10 {
            0 => ("potrf", 1, 900_000),
            _ => ("gemm", 0, 200_000 + n * n * 50),
        };
        let start = (n + 1) * 1_000_000;
        trace.job(
            n,
            name,
            worker,
            [start - 1000 * (n + 1), start, start + length],
        );
    }
    trace.steal(1, 0).steal(1, 0).steal(0, 1);
    trace.copy(0, 1, Some(57_600)).copy(0, 1, Some(57_600));
    trace.define(Definition::Exit(Exit {
        pid: 42,
        status: Some(0),
        ..Exit::default()
    }));
    trace
}

#[test]
fn the_report_fits_a_screen() {
    insta::with_settings!({snapshot_path => "../golden", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("screen", cholesky().run("report").stdout);
    });
}

#[test]
fn latency_draws_each_histogram() {
    let mut trace = Trace::starpu();
    for (start, length) in [(0, 100), (1000, 100), (2000, 900)] {
        trace.task("t", 0, [start, start, start + length]);
    }
    let (full, half) = ("█".repeat(40), "█".repeat(20));
    assert_has(
        &trace.run("latency").stdout,
        &format!(
            "Execution: t
   100 ns …  114 ns  2  {full}
   115 ns …  784 ns  0
   785 ns …  900 ns  1  {half}
"
        ),
    );
}

#[test]
fn many_workers_and_names_stay_readable() {
    let mut trace = Trace::starpu();
    for id in 0..256 {
        let (name, start) = (format!("kernel_{id}").leak(), u64::from(id) * 10);
        trace.worker(id, &format!("CPU {id}")).steal(id, 0);
        trace.task(name, id, [start, start + 1, start + 5]);
    }
    assert!(trace.run("workers").stdout.lines().count() <= 45);
    let report = trace.steal(200, 0).run("report").stdout;
    assert!(report.lines().count() <= 66, "{report}");
    assert!(report.lines().all(|line| line.chars().count() <= 100));
    assert_has(&report, "CPU 200 / CPU 0              2");
    assert_has(
        &report,
        "… and 248 more: see `analyzer steals --format csv`",
    );
}

#[test]
fn a_programs_text_stays_text() {
    let mut trace = Trace::starpu();
    trace
        .worker(0, "\x1b[2J")
        .steal(0, 0)
        .coverage("copies", Some("\x1b[2J"));
    trace.task("=1+1,\x1b[2J\n", 0, [0, 1, 2]);
    for command in [
        "report",
        "latency",
        "steals",
        "dump",
        "workers",
        "workers --format csv",
        "tree",
        "tree --format csv",
        "diff tracer.trace tracer.trace",
        "latency --format csv",
    ] {
        let output = trace.run(command);
        assert_has(&output.stdout, r"\u{1b}[2J");
        assert!(!(output.stdout + &output.stderr).contains('\x1b'));
    }
    let csv = trace.run("latency --format csv").stdout;
    assert_has(&csv, r#"execution,"'=1+1,\u{1b}[2J\n",,1,"#);
}
