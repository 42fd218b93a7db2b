//! The plan for a program with a shadow stack counts as exactly as the usual one.

use crate::harness::Start;

#[test]
fn runtimes_are_traced_with_no_probe_on_a_call() {
    let scene = scene!("clang", "/usr/include/tbb/task_group.h");
    for (build, tasks) in [
        ("gcc -fopenmp $WORKLOADS/openmp.c", &["tasks"][..]),
        ("clang -fopenmp $WORKLOADS/openmp.c", &["tasks"]),
        ("c++ $WORKLOADS/tbb.cpp -ltbb", &["Leaf", "Branch"]),
    ] {
        scene.shell(&format!("{build} -O2"));
        let (truth, report) =
            scene.trace(Start::Launched, &["--shadow-stack"], &["./a.out", "plain"]);
        let tasks: u64 = tasks.iter().map(|kind| truth[kind].as_u64().unwrap()).sum();
        assert_eq!(
            (&report["tasks"], report.measured("execution")),
            (&tasks.into(), tasks),
            "{build}"
        );
        for site in report
            .probes()
            .iter()
            .flat_map(|probes| probes["sites"].as_array().unwrap())
        {
            assert!(
                !site["instruction"].as_str().unwrap().contains("call"),
                "{site}"
            );
        }
    }
}
