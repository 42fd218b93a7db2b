//! FxT files of accelerators, whose drivers go on while their tasks run.

use serde_json::{Value, json};

use crate::builder::{columns, run};
use crate::fxt::Fxt;

const DRIVER: u64 = 71;

/// StarPU 1.4, with this many CUDA workers on one device and one thread.
fn with_streams(count: u64) -> Fxt {
    let mut file = Fxt::default();
    for worker in 0..count {
        file.at(0, 0x5100, &[0x101, worker, 0, 1, 0, 0, DRIVER]);
    }
    file.at(0, 0x5101, &[DRIVER, 0]);
    file
}

fn body(file: &mut Fxt, job: u64, worker: u64, [start_ns, end_ns]: [u64; 2]) {
    file.named(start_ns, 0x512b, &[job, DRIVER], "gemm");
    file.at(start_ns, 0x5102, &[job, 0, worker, 1]);
    file.at(end_ns, 0x5103, &[job, 0, 0, worker, DRIVER]);
}

fn tree(file: &Fxt) -> Value {
    let tree = run(&[&file.bytes()], "tree --format json").json();
    columns(&tree["tree"], "name depth count total_ns")
}

#[test]
fn a_driver_that_polls_sleeps_and_allocates_hides_no_task() {
    let mut file = with_streams(1);
    body(&mut file, 1, 0, [10, 110]);
    file.at(12, 0x5137, &[1, DRIVER]).at(14, 0x5118, &[DRIVER]);
    file.at(100, 0x5127, &[1, DRIVER, 8, 0, 0])
        .at(115, 0x5128, &[1, DRIVER, 0, 0]);
    file.at(109, 0x5138, &[1, DRIVER])
        .at(120, 0x5137, &[1, DRIVER]);
    file.at(150, 0x5119, &[DRIVER])
        .at(151, 0x5138, &[1, DRIVER]);
    body(&mut file, 2, 0, [160, 210]);
    assert_eq!(
        tree(&file),
        json!([
            ["gemm", 0, 2, 150],
            ["idle", 0, 1, 40],
            ["allocate", 0, 1, 15],
            ["init", 0, 1, 0]
        ])
    );
    assert_eq!(
        columns(
            &file.report()["utilisation"]["workers"],
            "executing_ns idle_ns"
        ),
        json!([[150, 50]])
    );
}

#[test]
fn a_device_runs_its_pipeline_in_turn() {
    let mut file = with_streams(1);
    body(&mut file, 1, 0, [10, 110]);
    body(&mut file, 2, 0, [20, 210]);
    body(&mut file, 3, 0, [115, 310]);
    assert_eq!(tree(&file), json!([["gemm", 0, 3, 300], ["init", 0, 1, 0]]));
    assert_eq!(file.report()["utilisation"]["share"], 1.0);
}

#[test]
fn the_workers_of_one_thread_run_side_by_side() {
    let mut file = with_streams(2);
    file.at(5, 0x517e, &[0, 0]).at(9, 0x5108, &[0, DRIVER]);
    body(&mut file, 1, 0, [10, 110]);
    file.at(12, 0x5118, &[DRIVER]).at(15, 0x517e, &[0, 1]);
    body(&mut file, 2, 1, [30, 400]);
    let report = file.report();
    assert_eq!(
        columns(&report["workers"], "name tasks"),
        json!([["CUDA 0.0", 1], ["CUDA 0.1", 1]])
    );
    assert_eq!(
        columns(
            &report["utilisation"]["workers"],
            "executing_ns fetching_ns"
        ),
        json!([[100, 0], [370, 15]])
    );
    assert_eq!(
        tree(&file),
        json!([["gemm", 0, 2, 470], ["fetch", 0, 2, 20], ["init", 0, 1, 0]])
    );
}

#[test]
fn a_state_that_outlasts_the_one_around_it_is_split() {
    let mut file = Fxt::default();
    file.at(10, 0x5123, &[0, 70]).at(12, 0x5120, &[70]);
    file.at(20, 0x5124, &[0, 70]).at(90, 0x5121, &[70]);
    assert_eq!(
        tree(&file),
        json!([
            ["user", 0, 1, 70],
            ["callback", 0, 1, 10],
            ["user", 1, 1, 8]
        ])
    );
}

/// Before each of 40 tasks, the data at `address` goes to the device. Afterwards it comes back.
fn bounces(address: fn(u64) -> u64, is_new_each_time: bool) -> bool {
    let mut file = with_streams(1);
    for job in 1..=40 {
        let at = 100 * job;
        if is_new_each_time {
            file.at(at, 0x517c, &[address(job), 8]);
        }
        file.at(at, 0x5133, &[0, 1, 8, 2 * job, 0, address(job)]);
        body(&mut file, job, 0, [at + 10, at + 20]);
        file.at(at + 30, 0x5133, &[1, 0, 8, 2 * job + 1, 0, address(job)]);
    }
    file.report()["findings"][0]["kind"] == "data_bouncing"
}

#[test]
fn data_bounces_only_if_the_same_data_goes_again() {
    assert!(bounces(|_| 0xa000, false));
    assert!(!bounces(|job| 0xa000 + 8 * job, false));
    assert!(!bounces(|_| 0xa000, true));
}
