//! Several files on one time base.

use serde_json::json;
use trace_format::Definition;
use trace_format::definition::{Clock, Run};

use crate::builder::{Trace, assert_has, columns, run};

const BOTH: &str = "tracer.trace 2.trace";

/// One task of 100 ns, from the start of the recording.
fn rank(host: &str, pid: u32, start_ns: u64, clocks: &[(u64, u64)]) -> Vec<u8> {
    let mut trace = Trace::bare(host);
    let (host, boot_id) = (host.into(), host.into());
    trace.define(Definition::Run(Run {
        host,
        boot_id,
        start_ns,
        ..Run::default()
    }));
    for &(monotonic_ns, realtime_ns) in clocks {
        trace.define(Definition::Clock(Clock {
            monotonic_ns,
            realtime_ns,
        }));
    }
    trace
        .runtime(pid, "starpu")
        .job(1, "t", 0, [start_ns, start_ns, start_ns + 100])
        .bytes()
}

#[test]
fn hosts_align_by_real_time() {
    // In real time, the first begins at 9,000 and the second, whose clock drifts by 8 ns, at 9,050.
    let first = rank("n1", 1, 1000, &[(1000, 9000)]);
    let second = rank("n2", 1, 500, &[(500, 9046), (600, 9154)]);
    let files = [&first[..], &second];
    let report = run(&files, &format!("report {BOTH} --format json")).json();
    assert_eq!(
        report["time_base"],
        json!({"alignment": "real_time", "uncertainty_ns": 4, "origins_ns": [1000, 450]})
    );
    assert_eq!(
        columns(&report["utilisation"]["workers"], "window_ns idle_ns"),
        json!([[150, 50], [150, 50]])
    );
    assert_eq!(
        run(&files, &format!("report {BOTH} --from 20ns --format json")).json()["tasks"],
        1
    );

    let dump = run(&files, &format!("dump {BOTH}"));
    let times: Vec<_> = dump.stdout.lines().map(|line| &line[7..11]).collect();
    assert_eq!(times, ["1000", "1000", "1050", "1050", "1100", "1150"]);
    assert_has(&dump.stderr, "±4 ns of drift");
}

#[test]
fn one_boot_is_exact_and_runs_that_follow_each_other_are_not_idle() {
    let files = [&rank("n1", 1, 1000, &[])[..], &rank("n1", 2, 5000, &[])];
    let report = run(&files, &format!("report {BOTH} --format json")).json();
    assert_eq!(report["time_base"]["uncertainty_ns"], 0);
    assert_eq!(
        columns(&json!([report["utilisation"]]), "elapsed_ns share"),
        json!([[200, 1.0]])
    );
}

#[test]
fn hosts_without_clocks_say_so() {
    let files = [&rank("n1", 1, 1000, &[])[..], &rank("n2", 1, 5000, &[])];
    assert_has(
        &run(&files, &format!("workers {BOTH}")).stdout,
        "aligned at their starts with an unknown error",
    );
}
