//! Runs side by side, and the exit status that CI goes by.

use serde_json::{Value, json};
use trace_format::Definition;
use trace_format::definition::{Exit, Process, Setting};

use crate::builder::{Output, Trace, assert_has, columns, run};

fn diff(before_ns: u64, after_ns: u64, flags: &str) -> Output {
    let mut before = Trace::starpu();
    before
        .job(1, "gemm", 0, [0, 0, before_ns])
        .job(2, "old", 1, [0, 0, 1000]);
    let mut after = Trace::starpu();
    after
        .job(1, "gemm", 0, [0, 0, after_ns])
        .job(2, "new", 1, [0, 0, 1000])
        .steal(0, 1);
    run(
        &[&before.bytes(), &after.bytes()],
        &format!("diff tracer.trace 2.trace {flags}"),
    )
}

#[test]
fn changes_are_shares_of_the_first_run() {
    let csv = diff(200, 250, "--format csv").stdout;
    for row in [
        "execution,gemm,,p50_ns,200.0,250.0,0.25,\n",
        "execution,old,,count,1.0,,,\n",
        ",,,utilisation,0.6,0.625,",
        ",,,steals,0.0,1.0,,\n",
        ",,,messages,,,,\n",
    ] {
        assert_has(&csv, row);
    }
}

#[test]
fn only_what_got_worse_beyond_the_threshold_fails() {
    let failed = diff(200, 250, "--threshold 20%");
    assert_eq!(failed.status, 3);
    assert_has(&failed.stdout, "+25%  REGRESSED");
    assert_has(&failed.stderr, "1 measure regressed by more than 20%");
    assert_eq!(diff(200, 250, "--threshold 25").status, 0);
    assert_eq!(
        diff(250, 200, "--threshold 10 --format json").json()["threshold"],
        0.1
    );
    let empty = Trace::bare("n1").run("diff tracer.trace tracer.trace --threshold 5");
    assert_eq!(empty.status, 1);
}

/// The workers share 4,000 ns of work, and each also waits `lock_ns` for a lock.
fn locked(workers: u32, lock_ns: u64) -> Trace {
    let mut trace = Trace::starpu();
    trace.workers(workers);
    let work_ns = 4000 / u64::from(workers);
    for worker in 0..workers {
        trace.job(worker.into(), "t", worker, [0, 0, work_ns + lock_ns]);
        trace.state("lock", [10, 10 + lock_ns]);
    }
    trace
}

/// The traces are named `tracer.trace`, `2.trace` and so on.
fn compare(traces: &[Trace], arguments: &str) -> Output {
    let files = Vec::from_iter(traces.iter().map(Trace::bytes));
    let files = Vec::from_iter(files.iter().map(Vec::as_slice));
    run(&files, &format!("diff {arguments}"))
}

fn measure(diff: &Value, name: &str, keys: &str) -> Value {
    let changes = diff["changes"].as_array().unwrap().iter();
    let named = changes.filter(|change| change["measure"] == name);
    columns(&named.cloned().collect(), keys)[0].take()
}

#[test]
fn it_names_the_part_that_grew_and_what_differs_in_the_setup() {
    let mut traces = [locked(2, 100), locked(2, 600)];
    for (trace, scheduler) in traces.iter_mut().zip(["lws", "eager"]) {
        trace.define(Definition::Setting(Setting {
            pid: 42,
            runtime: "starpu".into(),
            name: "scheduler".into(),
            value: Some(scheduler.into()),
        }));
    }
    traces[1].define(Definition::Process(Process {
        pid: 42,
        command: vec!["./app".into(), "a b".into()],
        launched: true,
    }));
    let text = compare(&traces, "tracer.trace 2.trace").stdout;
    assert_has(
        &text,
        "from 2.10 µs to 2.60 µs: +24%. Of the budget, `lock`",
    );
    assert_has(
        &text,
        "  command: ./app -n 4  →  ./app 'a b'\n  scheduler: lws  →  eager\n\n",
    );
    assert_has(&text, "cannot tell a change from noise");
    let diff = compare(&traces, "tracer.trace 2.trace --format json").json();
    assert_eq!(
        measure(&diff, "budget_lock_ns", "before after stands_out"),
        json!([200.0, 1200.0, null])
    );
    assert_eq!(diff["scaling"], json!([]));
}

#[test]
fn the_whole_elapsed_time_sees_a_longer_serial_end() {
    let traces = [2100, 4200].map(|time_ns| {
        let mut trace = locked(2, 100);
        trace.end_at(time_ns).define(Definition::Exit(Exit {
            pid: 42,
            time_ns,
            status: Some(0),
            signal: None,
        }));
        trace
    });
    let failed = compare(&traces, "tracer.trace 2.trace --threshold 10 --format json");
    assert_eq!(failed.status, 3);
    let diff: Value = failed.stdout.parse().unwrap();
    let verdict = |name| measure(&diff, name, "change regressed");
    assert_eq!(verdict("elapsed_ns"), json!([0.0, false]));
    assert_eq!(verdict("whole_elapsed_ns"), json!([1.0, true]));
}

#[test]
fn only_what_stands_out_from_the_spread_is_a_change() {
    const SIDES: &str = "tracer.trace 2.trace 3.trace --vs 4.trace 5.trace 6.trace --threshold 10";
    let runs = |locks_ns: [u64; 6]| locks_ns.map(|ns| locked(2, ns));

    let steady = runs([490, 500, 510, 990, 1000, 1010]);
    let failed = compare(&steady, &format!("{SIDES} --format json"));
    assert_eq!(failed.status, 3);
    assert_eq!(
        measure(
            &failed.stdout.parse().unwrap(),
            "elapsed_ns",
            "before after before_spread change stands_out regressed"
        ),
        json!([2500.0, 3000.0, 10.0, 0.2, true, true])
    );

    // The means are the same as above.
    let noisy = runs([100, 500, 900, 600, 1000, 1400]);
    let passed = compare(&noisy, SIDES);
    assert_eq!(passed.status, 0);
    assert_has(&passed.stdout, "No change in the elapsed time stands out");
    assert_has(&passed.stdout, "~  beyond the threshold, but too noisy");
    assert_has(
        &compare(&noisy, &format!("{SIDES} --format csv")).stdout,
        ",,,elapsed_ns,2500.0,3000.0,0.2,false,400.0,400.0,false\n",
    );
}

#[test]
fn a_run_that_is_named_twice_gives_no_spread() {
    let traces = [locked(2, 100), locked(2, 101)];
    let diff = compare(
        &traces,
        "tracer.trace tracer.trace --vs 2.trace --format json",
    )
    .json();
    assert_eq!(measure(&diff, "elapsed_ns", "stands_out"), json!([null]));
}

#[test]
fn runs_at_several_widths_say_what_grew() {
    let traces = [locked(4, 1000), locked(1, 0), locked(2, 0)];
    let diff = compare(&traces, "tracer.trace 2.trace 3.trace --format json").json();
    assert_eq!(
        columns(&diff["scaling"], "workers speedup efficiency grew"),
        json!([
            [1, 1.0, 1.0, []],
            [2, 2.0, 1.0, []],
            [4, 2.0, 0.5, [{"part": "lock", "ns": 4000.0, "share": 0.5}]]
        ])
    );
    assert_eq!(
        diff["setup"],
        json!([{"name": "workers", "before": ["1"], "after": ["4"]}])
    );
    let text = compare(&traces, "tracer.trace 2.trace 3.trace").stdout;
    assert_has(&text, "50%  lock +4.00 µs\n");

    let alike = [1, 2, 3].map(|ns| locked(2, ns));
    let refused = compare(&alike, "tracer.trace 2.trace 3.trace");
    assert_eq!(refused.status, 1);
    assert_has(&refused.stderr, "A1 A2 --vs B1 B2");
    assert_eq!(compare(&alike, "tracer.trace").status, 2);
}
