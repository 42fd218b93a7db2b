//! Each worker's time.

use serde_json::{Value, json};
use trace_analysis::report::Live;
use trace_format::definition::{Affinity, Quota};
use trace_format::{Definition, Kind};

use crate::builder::{Trace, assert_has, columns};

const SPLIT: &str = "executing_ns fetching_ns overhead_ns idle_with_ready_ns idle_no_ready_ns";

fn split(trace: &Trace, keys: &str) -> Value {
    columns(&trace.json("workers")["utilisation"]["workers"], keys)
}

/// Worker 0 runs two tasks in 100 ns. The second is ready from 20 to 60, while the others idle.
fn queued() -> Trace {
    let mut trace = Trace::starpu();
    trace
        .workers(3)
        .job(1, "a", 0, [1000, 1000, 1060])
        .job(2, "b", 0, [1020, 1060, 1100]);
    trace
}

#[test]
fn one_ready_task_is_one_workers_missed_chance() {
    let mut trace = queued();
    // A runtime that never ran anything has no time to account for.
    trace.runtime(42, "openmp").workers(8);
    assert_eq!(
        split(&trace, SPLIT),
        json!([
            [100, null, null, 0, 0],
            [0, null, null, 20, 80],
            [0, null, null, 20, 80]
        ])
    );
    assert_eq!(trace.report()["utilisation"]["imbalance"], 3.0);
    assert_has(
        &trace.run("workers --format csv").stdout,
        ",100,0,,,,100,20,80,0\n",
    );
}

#[test]
fn states_split_the_time_between_the_first_task_and_the_last() {
    let mut trace = Trace::starpu();
    trace
        .workers(2)
        .job(1, "a", 0, [100, 130, 180])
        .job(2, "b", 0, [190, 190, 200]);
    trace
        .state("init", [0, 50])
        .state("idle", [50, 105])
        .state("fetch", [110, 130]);
    trace
        .state("function", [140, 150])
        .state("callback", [180, 188])
        .state("deinit", [210, 900]);
    trace.thread(101).state("idle", [0, 900]);
    // The main thread is no worker.
    trace.thread(1).state("fetch", [150, 170]);
    // Task 1 is ready and unattended for 10 ns. Worker 0 sleeps for 5 of them and seeks for 5, and
    // worker 1 sleeps for all 30 of its wait: each is charged a quarter, rounded down.
    assert_eq!(
        split(&trace, SPLIT),
        json!([[60, 20, 9, 1, 10], [0, 0, 0, 7, 93]])
    );
}

#[test]
fn a_waiting_task_executes_only_what_it_runs_meanwhile() {
    let mut trace = Trace::starpu();
    trace
        .job(1, "parent", 0, [0, 0, 100])
        .state("wait", [20, 80])
        .job(2, "child", 0, [30, 30, 50]);
    assert_eq!(split(&trace, "executing_ns idle_ns"), json!([[60, 40]]));
    assert_eq!(trace.json("critical-path")["critical_path"]["work_ns"], 60);
}

#[test]
fn regions_execute_when_there_are_no_tasks() {
    let mut trace = Trace::starpu();
    trace
        .workers(2)
        .thread(100)
        .state("region", [0, 90])
        .thread(101)
        .state("region", [0, 30]);
    assert_eq!(
        split(&trace, "executing_ns idle_ns idle_no_ready_ns"),
        json!([[90, 0, null], [30, 60, null]])
    );
}

#[test]
fn a_gap_and_a_lost_end_are_unknown_time() {
    let mut trace = Trace::starpu();
    trace
        .workers(2)
        .thread(100)
        .start(0, 1, "lost")
        .lose([10, 30], None, Some(1));
    trace
        .job(2, "a", 0, [50, 50, 70])
        .job(3, "a", 1, [80, 80, 100]);
    assert_eq!(
        split(&trace, "executing_ns unknown_ns idle_ns idle_with_ready_ns"),
        json!([[30, 70, 0, null], [20, 20, 60, null]])
    );
}

#[test]
fn queues_over_time() {
    let mut trace = Trace::starpu();
    let (task, name, priority) = (2, None, None);
    trace.at(
        1010,
        Kind::TaskSubmit {
            task,
            name,
            priority,
        },
    );
    trace
        .job(1, "a", 0, [1000, 1000, 1060])
        .job(2, "b", 0, [1020, 1060, 1100]);
    let periods = columns(
        &trace.json("workers")["over_time"],
        "from_ns submitted ready executing",
    );
    assert_eq!(periods[15], json!([1015, 1.0, 0.0, 1.0]));
    assert_eq!(periods[59], json!([1059, 0.0, 1.0, 1.0]));
    assert_eq!(periods[60], json!([1060, 0.0, 0.0, 1.0]));
}

#[test]
fn a_live_report_counts_running_tasks_and_ends_as_the_file_does() {
    let (trace, mut live) = (queued(), Live::default());
    trace.feed(&mut live, 0..1050);
    let report = live.report(1050);
    assert_eq!(
        (report.tasks, report.utilisation.unwrap().total.executing_ns),
        (Some(1), 50)
    );

    trace.feed(&mut live, 1050..2000);
    let (live, file) = (
        serde_json::to_value(live.report(2000)).unwrap(),
        trace.report(),
    );
    for key in ["tasks", "latency", "utilisation"] {
        assert_eq!(live[key], file[key]);
    }
}

#[test]
fn a_quota_bounds_the_cpus_and_counts_once_for_its_group() {
    let cpus = |groups: [Option<u64>; 2]| {
        let mut trace = queued();
        for (pid, group) in (trace.pid()..).zip(groups) {
            let quota = group.map(|group| Quota { group, cpus: 1.5 });
            let cpus = Vec::from_iter(0..8);
            trace.define(Definition::Affinity(Affinity { pid, cpus, quota }));
        }
        trace.report()["traces"][0]["cpus"].clone()
    };
    let cases = [[Some(1), Some(1)], [Some(1), Some(2)], [Some(1), None]];
    assert_eq!(cases.map(cpus), [2, 3, 8]);
}
