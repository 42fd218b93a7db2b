//! One run, as each release of StarPU would have recorded it.

#![allow(
    clippy::match_overlapping_arm,
    reason = "each arm is for the releases that are left"
)]

use serde_json::{Value, json};

use crate::builder::{columns, dumped, run};
use crate::fxt::Fxt;

/// 1207 is 1.2.7, and 400 is 0.4.
type Release = u32;

const TID: u64 = 70;

/// Under SimGrid.
const THREAD_ADDRESS: u64 = 0x559f_cfba_2360;

/// These are recycled from one task to the next.
const TASK_ADDRESS: u64 = 0x1c3_a010;
const JOB_ADDRESS: u64 = 0x1c3_b020;

const NAMES: [&str; 2] = ["lu", "a name of three words"];

/// Job 2 depends on job 1. Each waits 10 ns and runs for 30, after 7 ns of polling.
fn recorded_by(release: Release, tid: u64) -> Fxt {
    let mut file = Fxt::default();
    match release {
        ..1100 => file.at(1, 0x5100, &[0x101, 0, 0, tid]),
        ..1200 => file.at(1, 0x5100, &[0x101, 0, 0, 0, tid]),
        ..1400 => file.at(1, 0x5100, &[0x101, 0, 0, 0, 0, 1, tid]),
        _ => file.at(1, 0x5100, &[0x100, 0, 0, 0, 0, 1, tid]),
    }
    .at(2, 0x5101, &[tid]);
    let progress = if release < 1000 { 0x5135 } else { 0x5137 };
    file.at(3, progress, &[0, tid])
        .at(10, progress + 1, &[0, tid]);
    for job in [1, 2] {
        match release {
            ..1200 => &mut file,
            1200 => file.at(20, 0x511a, &[job, tid]),
            ..1300 => file.at(20, 0x511a, &[job, 0, 0, 3, tid]),
            _ => file.at(20, 0x511a, &[job, 0, 0, job, 5, 3, tid]),
        };
    }
    match release {
        ..1300 => file.at(21, 0x5113, &[1, 2]),
        _ => file.named(21, 0x5113, &[1, 2, 0, 1], "task"),
    };
    for (job, name) in (1..).zip(NAMES) {
        run_job(&mut file, release, tid, job, name);
    }
    file
}

fn run_job(file: &mut Fxt, release: Release, tid: u64, job: u64, name: &str) {
    let (at, queued) = (100 * job, if release < 1207 { TASK_ADDRESS } else { job });
    let priority = if release < 1400 { 1 } else { 5 };
    file.at(at, 0x5104, &[queued, priority, tid])
        .at(at + 5, 0x5105, &[queued, priority, tid]);
    match release {
        ..1306 => &mut *file,
        ..1400 => file.named(at + 9, 0x512b, &[job], name),
        _ => file.named(at + 9, 0x512b, &[job, tid], name),
    };
    match release {
        ..1100 => file.named(at + 10, 0x5102, &[JOB_ADDRESS, tid, 1], name),
        ..1200 => file.named(at + 10, 0x5102, &[JOB_ADDRESS, 0, tid, 1], name),
        ..1400 => file.named(at + 10, 0x5102, &[job, 0, 0, 0, 1], name),
        ..1500 => file.at(at + 10, 0x5102, &[job, 0, 0, 0]),
        _ => file.at(at + 10, 0x5102, &[job, 0, 0, 0, tid, 0]),
    };
    match release {
        ..900 => file.at(at + 40, 0x5103, &[JOB_ADDRESS, tid]),
        ..1200 => file.at(at + 40, 0x5103, &[JOB_ADDRESS, 8, 9, 0, tid]),
        ..1203 => file.named(at + 40, 0x5103, &[job, 8, 9, 0], "cpu0"),
        ..1500 => file.named(at + 40, 0x5103, &[job, 8, 9, 0, tid], "cpu0"),
        _ => file.named(at + 40, 0x5103, &[job, 8, 9, 0, tid, 0], "cpu0"),
    };
    if (1203..1306).contains(&release) {
        file.named(at + 41, 0x512b, &[job, tid, job - 1, 1], name);
    }
    match release {
        ..1203 => file.named(at + 42, 0x5125, &[job, tid, 0, 1], name),
        _ => file.at(at + 42, 0x5125, &[job, tid]),
    };
}

const RELEASES: [(Release, &str); 11] = [
    (400, "2009-2010"),
    (900, "2009-2010"),
    (1000, "1.0"),
    (1100, "1.1"),
    (1200, "1.2"),
    (1204, "1.2"),
    (1207, "1.2"),
    (1300, "1.3"),
    (1306, "1.3"),
    (1400, "1.4"),
    (1500, "1.5"),
];

#[test]
fn every_release_gives_the_same_run() {
    for (release, layout) in RELEASES {
        for tid in [TID, THREAD_ADDRESS] {
            let report = recorded_by(release, tid).report();
            assert_eq!(
                columns(&report["latency"], "metric name total_ns")
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|row| row[0] != "submit_to_start")
                    .collect::<Vec<_>>(),
                Vec::from_iter(&[
                    json!(["execution", NAMES[1], 30]),
                    json!(["execution", NAMES[0], 30]),
                    json!(["queue_wait", NAMES[1], 10]),
                    json!(["queue_wait", NAMES[0], 10]),
                    json!(["span", "progress", 7]),
                    json!(["span", "init", 1]),
                ]),
                "{release:?}"
            );
            assert_eq!(
                columns(&report["workers"], "name tasks"),
                json!([["CPU 0", 2]])
            );
            assert_eq!(report["critical_path"]["span_ns"], 60, "{release:?}");
            assert_eq!(report["complete"], true, "{release:?}");
            let recorder = format!("FxT, in the layout of StarPU {layout}");
            assert_eq!(report["traces"][0]["recorder"], recorder);
        }
    }
}

#[test]
fn a_priority_is_given_only_where_it_was_recorded() {
    for (release, submitted, ready) in [
        (1207, None, None),
        (1300, Some(5), None),
        (1400, Some(5), Some(5)),
    ] {
        let dump = run(&[&recorded_by(release, TID).bytes()], "dump --format json").stdout;
        assert_eq!(
            dumped(&dump, "task_submit", "priority")[0][0],
            json!(submitted)
        );
        assert_eq!(dumped(&dump, "task_ready", "priority")[0][0], json!(ready));
    }
}

#[test]
fn an_old_steal_names_a_queue_and_then_the_thief() {
    for (release, thief) in [(1000, None), (1100, Some(0))] {
        let mut file = recorded_by(release, TID);
        let report = file.at(300, 0x5115, &[TASK_ADDRESS, 0]).report();
        assert_eq!(
            columns(&report["steals"]["matrix"], "thief victim"),
            json!([[thief, null]])
        );
    }
}

fn is_blind_to_waits(report: &Value) -> bool {
    let spots = report["not_observable"].as_array().unwrap();
    spots.iter().any(|spot| spot["subject"] == "queue_wait")
}

#[test]
fn waits_that_cannot_be_tied_to_their_tasks_are_not_observable() {
    let mut file = recorded_by(1200, TID);
    assert!(!is_blind_to_waits(&file.report()));
    for address in [TASK_ADDRESS, TASK_ADDRESS + 0x100] {
        file.at(300, 0x5104, &[address, 0, TID])
            .at(300, 0x5105, &[address, 0, TID]);
    }
    let report = file.named(310, 0x5102, &[3, 0, 0, 0, 1], "lu").report();
    assert!(is_blind_to_waits(&report));
    assert_eq!(report["tasks"], 3);
}

#[test]
fn a_body_that_is_never_given_its_job_id_leaves_no_critical_path() {
    let mut file = recorded_by(1100, TID);
    let report = file
        .named(310, 0x5102, &[JOB_ADDRESS, 0, TID, 1], "lu")
        .report();
    assert_eq!(report["critical_path"]["span_ns"], json!(null));
}
