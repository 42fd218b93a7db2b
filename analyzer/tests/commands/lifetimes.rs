//! Ids, names and idle time belong to one image or one thread, and end with it.

use serde_json::json;
use trace_format::definition::{Exit, Image, Process};
use trace_format::{Definition, Kind};

use crate::builder::{Trace, assert_has, columns};

/// Pid 42 runs a second program from time 1000, and each uses task 1 and worker 0. The first ends
/// in the middle of its task 2.
fn two_images(process: u32) -> Trace {
    let mut trace = Trace::starpu();
    trace
        .worker(0, "first")
        .job(1, "old", 0, [0, 0, 400])
        .start(400, 2, "cut");
    trace.at(1000, Kind::ImageEnd { image: 0 });
    let (pid, number) = (42, 1);
    trace.define(Definition::Image(Image {
        pid,
        number,
        process,
    }));
    trace.runtime(42, "starpu").worker(0, "second");
    trace.job(1, "new", 0, [2000, 2000, 2300]).end(2500, 2);
    trace
}

#[test]
fn nothing_pairs_across_an_exec() {
    let report = two_images(0).report();
    assert_eq!(
        columns(&report["workers"], "pid image local_id name tasks"),
        json!([[42, null, 0, "first", 2], [42, 1, 0, "second", 1]])
    );
    assert_eq!(
        columns(&report["latency"], "name total_ns")[0],
        json!(["old", 400])
    );
    assert_eq!(
        columns(&report["latency"], "name total_ns")[1],
        json!(["new", 300])
    );
    assert_eq!(
        [
            &report["set_aside"]["no_end"],
            &report["set_aside"]["no_start"]
        ],
        [1, 1]
    );
    assert_eq!(
        columns(&report["utilisation"]["workers"], "window_ns executing_ns"),
        json!([[1000, 1000], [500, 300]])
    );
    assert_eq!(
        report["traces"][0]["processes"].as_array().unwrap().len(),
        1
    );
}

#[test]
fn a_pid_that_is_used_again_is_another_process() {
    let mut trace = two_images(1);
    let (pid, command, launched) = (42, vec!["./other".into()], false);
    trace.define(Definition::Process(Process {
        pid,
        command,
        launched,
    }));
    let (time_ns, status, signal) = (2500, Some(3), None);
    trace.define(Definition::Exit(Exit {
        pid,
        time_ns,
        status,
        signal,
    }));
    let text = trace.run("report").stdout;
    assert_has(&text, "./app -n 4  (pid 42, launched, no exit recorded)");
    assert_has(&text, "./other  (pid 42, attached, exit status 3)");
}

#[test]
fn a_worker_is_idle_only_while_its_thread_lives() {
    let mut trace = Trace::starpu();
    trace.workers(3).job(1, "long", 0, [0, 0, 90_000_000]);
    trace
        .job(2, "early", 1, [0, 0, 20_000_000])
        .at(30_000_000, Kind::ThreadEnd {});
    trace.thread(102).at(60_000_000, Kind::ThreadBegin {});
    trace.job(3, "late", 2, [70_000_000, 75_000_000, 90_000_000]);
    let report = trace.report();
    assert_eq!(
        columns(
            &report["utilisation"]["workers"],
            "window_ns idle_ns idle_with_ready_ns"
        ),
        json!([
            [90_000_000, 0, 0],
            [30_000_000, 10_000_000, 0],
            [30_000_000, 15_000_000, 5_000_000]
        ])
    );
}

#[test]
fn a_thread_that_ends_when_its_small_share_is_done_shows_the_imbalance() {
    let mut trace = Trace::starpu();
    trace
        .coverage("queue_wait", Some("it has no queue"))
        .workers(2);
    trace.job(1, "much", 0, [0, 0, 95_000_000]);
    trace
        .job(2, "little", 1, [0, 0, 5_000_000])
        .at(5_000_000, Kind::ThreadEnd {});
    let report = trace.report();
    assert_eq!(report["utilisation"]["imbalance"], 1.9);
    assert_eq!(report["findings"][0]["kind"], "overloaded_worker");
}

#[test]
fn threads_that_take_turns_are_one_worker_at_a_time() {
    let mut trace = Trace::starpu();
    trace
        .coverage("queue_wait", Some("it has no queue"))
        .workers(11);
    trace.job(0, "long", 0, [0, 0, 100_000_000]);
    for turn in 1..=10 {
        let [begin_ns, end_ns] = [turn - 1, turn].map(|turn| turn * 10_000_000);
        trace
            .thread(100 + turn as u32)
            .at(begin_ns, Kind::ThreadBegin {});
        trace
            .job(turn, "short", turn as u32, [begin_ns, begin_ns, end_ns])
            .at(end_ns, Kind::ThreadEnd {});
    }
    let report = trace.report();
    assert_eq!(
        [
            &report["utilisation"]["imbalance"],
            &report["utilisation"]["share"]
        ],
        [1.0, 1.0]
    );
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn many_images_end_beside_many_open_spans() {
    let mut trace = Trace::bare("n1");
    (0..100_000).for_each(|span| _ = trace.begin(0, span, "open"));
    trace.process(43);
    for image in 0..10_000 {
        trace.begin(1, 0, "cut").at(1, Kind::ImageEnd { image });
    }
    assert_eq!(trace.report()["set_aside"]["no_end"], 110_000);
}

#[test]
fn the_workers_of_a_process_end_with_it() {
    let mut trace = Trace::starpu();
    trace
        .workers(1)
        .job(1, "short", 0, [0, 0, 100])
        .at(150, Kind::ImageEnd { image: 0 });
    trace
        .runtime(43, "starpu")
        .workers(1)
        .job(1, "long", 0, [0, 0, 1000]);
    assert_eq!(
        columns(
            &trace.report()["utilisation"]["workers"],
            "window_ns idle_ns"
        ),
        json!([[150, 50], [1000, 0]])
    );
}

#[test]
fn lifetimes_are_in_no_count_and_dumped_only_on_request() {
    let trace = two_images(0);
    assert_eq!(trace.report()["events"]["recorded"], 8);
    assert_eq!(trace.run("dump").stdout.lines().count(), 8);
    assert_has(&trace.run("dump --lifetimes").stdout, "image_end image=0");
}
