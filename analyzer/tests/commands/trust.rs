//! Losses, blind spots and limits: no number may look better than it is.

use serde_json::json;
use trace_format::definition::{Overhead, PeakOverhead, Probes, Site};
use trace_format::{Definition, Kind};

use crate::builder::{Trace, assert_has, columns};

fn lossy() -> Trace {
    let site = |id, purpose: &str, refused: Option<&str>| Site {
        id,
        purpose: purpose.into(),
        location: "f+0x4".into(),
        refused: refused.map(String::from),
        ..Site::default()
    };
    let mut trace = Trace::starpu();
    trace.define(Definition::Probes(Probes {
        pid: 42,
        path: "libstarpu.so".into(),
        build_id: Some("ab12".into()),
        sites: vec![
            site(7, "task start", None),
            site(8, "steal", Some("locked")),
        ],
        ..Probes::default()
    }));
    trace
        .lose([100, 200], Some(7), Some(5))
        .lose([150, 250], Some(7), Some(6));
    trace
        .task("before", 0, [0, 10, 20])
        .task("across", 0, [30, 40, 300]);
    trace.thread(2).task("waited", 1, [240, 260, 270]);
    trace
}

#[test]
fn intervals_that_overlap_a_gap_stay_out() {
    let report = lossy().report();
    assert_eq!(
        report["events"],
        json!({"recorded": 9, "lost": 11, "lost_at_least": 11})
    );
    assert_eq!(
        columns(&report["latency"], "metric name"),
        json!([
            ["execution", "before"],
            ["execution", "waited"],
            ["queue_wait", "across"],
            ["queue_wait", "before"]
        ])
    );
    assert_eq!(report["set_aside"]["in_gap"], 2);
    let trace = &report["traces"][0];
    assert_eq!(trace["gaps"], json!([{"from_ns": 100, "until_ns": 250}]));
    assert_eq!(
        columns(&trace["lost_by_site"], "purpose lost"),
        json!([["task start", 11]])
    );
    assert_eq!(trace["probes"][0]["build_id"], "ab12");
}

#[test]
fn an_uncounted_loss_is_not_zero() {
    let mut trace = Trace::starpu();
    trace.lose([1, 2], None, None);
    assert_eq!(trace.report()["events"]["lost"], json!(null));
    assert_has(&trace.run("report").stdout, "an unknown number lost");
}

#[test]
fn every_output_states_what_is_missing() {
    let trace = lossy();
    let texts = ["report", "latency", "steals", "copies"].map(|it| trace.run(it).stdout);
    let asides =
        ["steals --format csv", "dump", "dump --format json"].map(|it| trace.run(it).stderr);
    for notes in texts.iter().chain(&asides) {
        assert_has(notes, "9 events recorded, 11 lost");
        assert_has(notes, "Lost: 11 at task start");
        assert_has(notes, "1 gap: 150 ns at 100 ns into the run");
        assert_has(notes, "messages: not observable: it sends none");
        assert_has(notes, "steal at f+0x4 (locked)");
        assert_has(notes, "early events may be missing: libstarpu.so in pid 42");
    }
    for command in ["latency", "steals", "copies"] {
        let part = trace.run(&format!("{command} --format json")).json();
        assert_eq!(part["events"]["lost"], 11);
        assert_eq!(part["not_observable"][0]["subject"], "messages");
    }
}

#[test]
fn observed_and_absent_is_zero_but_unobserved_is_null() {
    let (quiet, blind) = (Trace::starpu().report(), Trace::bare("n1").report());
    assert_eq!(quiet["tasks"], 0);
    assert_eq!(quiet["steals"], json!({"total": 0, "matrix": []}));
    for key in ["tasks", "task_counts", "steals", "copies", "messages"] {
        assert_eq!(blind.get(key), Some(&json!(null)), "{key}");
    }
}

#[test]
fn a_blind_runtime_is_named_and_adds_nothing() {
    let mut trace = Trace::starpu();
    trace
        .steal(0, 1)
        .runtime(43, "omp")
        .steal(0, 1)
        .task("t", 0, [0, 1, 3]);
    trace
        .coverage("steals", Some("inlined"))
        .coverage("queue_wait", Some("inlined"));
    let report = trace.report();
    assert_eq!(report["steals"]["total"], 1);
    assert_eq!(
        columns(&report["latency"], "metric"),
        json!([["execution"]])
    );
    assert_has(
        &trace.run("steals").stdout,
        "queue wait, steals in omp pid 43 on n1: not observable: inlined",
    );
}

#[test]
fn names_beyond_the_limit_are_pooled_and_counted() {
    let mut trace = Trace::bare("n1");
    for number in 0..65_540 {
        let name = number.to_string().leak();
        trace.at(0, Kind::Instant { name, args: &[] });
    }
    // Two of the 65,536 places go to "(unnamed)" and "(other names)".
    let report = trace.report();
    assert_eq!(
        report["instants"][0],
        json!({"name": "(other names)", "count": 6})
    );
    assert_eq!(report["over_limit"], json!({"names": 6}));
}

#[test]
fn the_report_gives_the_overhead_that_the_tracer_warned_of() {
    let mut trace = Trace::starpu();
    trace.workers(1).job(1, "long", 0, [0, 0, 1_000_000_000]);
    let (pid, hits, estimated_ns) = (42, 1000, 1_000_000);
    trace.define(Definition::Overhead(Overhead {
        pid,
        hits,
        estimated_ns,
    }));
    for (time_ns, share) in [(100, 0.415), (900, 0.2)] {
        trace.define(Definition::PeakOverhead(PeakOverhead {
            pid,
            time_ns,
            share,
        }));
    }
    assert_eq!(trace.report()["overhead"]["peak_share"], 0.415);
    assert_eq!(
        trace.json("report --from 500ns")["overhead"]["peak_share"],
        json!(null)
    );
    assert_has(&trace.run("report").stdout, "41.5%");
}
