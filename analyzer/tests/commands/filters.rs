//! Every command looks at the same part of a run.

use serde_json::json;

use crate::builder::{Trace, assert_has, columns};

fn two_processes() -> Trace {
    let mut trace = Trace::starpu();
    trace
        .workers(2)
        .job(1, "gemm", 0, [0, 0, 40])
        .job(2, "potrf", 0, [40, 60, 100]);
    trace
        .thread(101)
        .state("fetch", [5, 10])
        .job(3, "gemv", 1, [0, 10, 30]);
    trace
        .runtime(43, "starpu")
        .workers(1)
        .job(1, "gemm", 0, [0, 50, 70]);
    trace
}

#[test]
fn each_filter_selects_the_same_tasks_everywhere() {
    let trace = two_processes();
    for (filter, tasks, work_ns) in [
        ("--from 45ns", 2, 60),
        ("--until 0.02us", 2, 60),
        ("--worker 1-7", 1, 20),
        ("--pid 43", 1, 20),
        ("--name gem?", 3, 80),
        ("--name gemm --name p* --pid 42 --worker 0", 2, 80),
    ] {
        let report = trace.json(&format!("report {filter}"));
        assert_eq!(report["tasks"], tasks, "{filter}");
        assert_eq!(report["critical_path"]["work_ns"], work_ns, "{filter}");
        let dump = trace.run(&format!("dump {filter}"));
        assert_eq!(dump.stdout.matches("task_start").count(), tasks, "{filter}");
        assert_has(&dump.stderr, "Only a part is shown");
    }
    assert_eq!(
        columns(&trace.json("tree --worker 1")["tree"], "name total_ns"),
        json!([["gemv", 20], ["fetch", 5]])
    );
}

#[test]
fn a_window_cuts_the_workers_time_and_a_name_does_not_make_it_idle() {
    let time = |filter: &str| {
        let report = two_processes().json(&format!("workers {filter}"));
        columns(
            &report["utilisation"]["workers"],
            "worker window_ns executing_ns matching_ns",
        )
    };
    assert_eq!(
        time("--from 20ns --until 65ns"),
        json!([[0, 45, 25, null], [1, 45, 10, null], [2, 45, 15, null]])
    );
    assert_eq!(
        time("--name potrf --worker 0 --pid 42"),
        json!([[0, 100, 80, 40]])
    );
}

#[test]
fn wrong_filters_are_explained() {
    for (filter, status, message) in [
        ("--from 5", 2, "as in 1.5s"),
        ("--from 2s --until 1s", 2, "earlier than"),
        ("--worker 3-1", 2, "as in 0-3,8"),
        ("--worker 9", 1, "no trace has such a worker"),
        ("--pid 9", 1, "no trace has a process 9"),
    ] {
        let output = two_processes().run(&format!("report {filter}"));
        assert_eq!(output.status, status);
        assert_has(&output.stderr, message);
    }
}
