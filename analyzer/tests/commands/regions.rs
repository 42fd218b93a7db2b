//! Regions and loops, whose calls were worked out on paper.

use serde_json::{Value, json};
use trace_format::Kind;

use crate::builder::{Trace, assert_has, columns};

const FIGURES: &str = "name calls wall_ns min_team max_team imbalance waiting_share";

impl Trace {
    /// A span on thread `100 + worker`. Spans of one thread must begin at different times.
    fn share(
        &mut self,
        worker: u32,
        (state, name): (&'static str, &'static str),
        [from_ns, until_ns]: [u64; 2],
    ) -> &mut Self {
        let span = 1 << 32 | from_ns << 8 | u64::from(worker);
        (self.thread(100 + worker))
            .at(from_ns, Kind::SpanBegin { span, state, name })
            .at(until_ns, Kind::SpanEnd { span })
    }

    /// Each worker's share of one call of a region.
    fn call(&mut self, name: &'static str, shares: &[[u64; 2]]) -> &mut Self {
        for (worker, &times) in (0..).zip(shares) {
            self.share(worker, ("region", name), times);
        }
        self
    }

    fn regions(&self, keys: &str) -> Value {
        columns(&self.report()["regions"], keys)
    }
}

fn openmp() -> Trace {
    let mut trace = Trace::bare("n1");
    trace.runtime(42, "libgomp").workers(4);
    trace
}

#[test]
fn a_call_lasts_from_its_first_thread_to_its_last() {
    let mut trace = openmp();
    trace.code("solve", "solve@lu.c:88");
    // The slow thread is a different one each time, so the threads' totals are even.
    trace.call("solve", &[[0, 300], [0, 100]]);
    trace.call("init", &[[310, 350], [310, 350]]);
    trace.call("solve", &[[400, 500], [400, 700]]);
    assert_eq!(
        trace.regions(FIGURES),
        json!([
            ["solve", 2, 600, 2, 2, 1.5, 400.0 / 1200.0],
            ["init", 1, 40, 2, 2, 1.0, 0.0]
        ])
    );
    let text = trace.run("report").stdout;
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert_has(
        &words,
        "solve (lu.c:88) [region] 2 600 ns 300 ns 2 1.50× 33%",
    );
    let part = trace.json("report --from 390ns")["regions"].take();
    assert_eq!(columns(&part, "name calls"), json!([["solve", 1]]));
}

#[test]
fn threads_that_take_turns_on_one_cpu_are_one_team() {
    let mut trace = openmp();
    trace.call("r", &[[0, 10], [20, 30], [40, 50]]);
    trace.call("r", &[[100, 110], [80, 90], [60, 70]]);
    assert_eq!(
        trace.regions("calls wall_ns min_team max_team"),
        json!([[2, 100, 3, 3]])
    );
}

#[test]
fn a_thread_that_comes_early_to_a_larger_team_belongs_to_that() {
    let mut trace = openmp();
    trace.call("r", &[[0, 100], [0, 100]]);
    trace.call("r", &[[210, 300], [210, 300], [200, 300]]);
    trace.call("other", &[[310, 320]]);
    trace.call("r", &[[410, 500], [410, 500], [410, 500], [400, 405]]);
    assert_eq!(
        trace.regions("calls wall_ns min_team max_team")[0],
        json!([3, 300, 2, 4])
    );
}

#[test]
fn barriers_and_locks_are_no_work_and_loops_have_their_own_rows() {
    let mut trace = openmp();
    trace.call("r", &[[0, 400], [0, 400]]);
    for (from_ns, slow) in [(10, 0), (210, 1)] {
        trace.share(slow, ("loop", "l"), [from_ns, from_ns + 150]);
        trace.share(1 - slow, ("loop", "l"), [from_ns, from_ns + 100]);
        trace.state("lock", [from_ns + 10, from_ns + 60]);
        trace.state("wait", [from_ns + 100, from_ns + 150]);
    }
    assert_eq!(
        trace.regions(&format!("state {FIGURES}")),
        json!([
            ["region", "r", 1, 400, 2, 2, 1.0, 0.25],
            ["loop", "l", 2, 300, 2, 2, 1.5, 200.0 / 600.0]
        ])
    );
    trace.coverage("barriers", Some("switched off"));
    assert_eq!(
        trace.regions("wall_ns imbalance waiting_share")[0],
        json!([400, null, null])
    );
}

#[test]
fn queued_tasks_at_the_closing_barrier_belong_to_the_region() {
    let mut trace = openmp();
    trace.call("r", &[[0, 20], [0, 10]]);
    trace.job(1, "t", 0, [5, 20, 100]);
    trace.job(2, "t", 1, [6, 10, 100]);
    // This one is the serial code's own.
    trace.thread(100).start(500, 3, "t").end(600, 3);
    assert_eq!(
        trace.regions(FIGURES),
        json!([["r", 1, 100, 2, 2, 1.0, 0.0]])
    );
}

#[test]
fn a_region_within_another_is_a_team_of_one_unless_others_join() {
    let mut trace = openmp();
    trace.call("outer", &[[0, 100], [0, 100]]);
    trace.call("inner", &[[10, 50], [20, 60]]);
    assert_eq!(
        trace.regions("name calls wall_ns max_team"),
        json!([["outer", 1, 100, 2], ["inner", 2, 80, 1]])
    );
    trace.share(2, ("region", "inner"), [10, 50]);
    assert_eq!(trace.regions("calls wall_ns")[1], json!([null, null]));
    assert_has(&trace.run("report").stdout, "! Calls that overlap cannot");
}

#[test]
fn a_loop_that_a_thread_repeats_ahead_of_the_others_has_no_figures() {
    for late in [[[15, 50], [60, 70]], [[50, 60], [70, 80]]] {
        let mut trace = openmp();
        trace.call("r", &[[0, 100], [0, 100]]);
        for (worker, shares) in (0..).zip([[[10, 20], [30, 40]], late]) {
            for times in shares {
                trace.share(worker, ("loop", "l"), times);
            }
        }
        assert_eq!(
            trace.regions("name calls wall_ns"),
            json!([["r", 1, 100], ["l", null, null]])
        );
    }
}

#[test]
fn calls_at_a_gap_or_at_the_attach_are_left_out_and_counted() {
    let mut trace = openmp();
    trace.call("r", &[[0, 50]]);
    trace.thread(101).at(60, Kind::SpanEnd { span: 7 });
    for from_ns in [100, 200, 300] {
        trace.call("r", &[[from_ns, from_ns + 50]; 2]);
    }
    trace.lose([220, 230], Some(0), Some(1));
    assert_eq!(
        trace.regions("calls left_out wall_ns min_team"),
        json!([[2, 2, 100, 2]])
    );
    assert_has(&trace.run("report").stdout, "the recording: 2 calls");
}

#[test]
fn a_loop_whose_probes_go_off_leaves_its_region_whole() {
    let mut trace = openmp();
    trace.call("r", &[[0, 100]]);
    trace.share(0, ("loop", "l"), [10, 20]);
    let (span, state, name) = (7, "loop", "l");
    trace.at(30, Kind::SpanBegin { span, state, name });
    trace.at(40, Kind::SpanAbandoned { span });
    assert_eq!(
        trace.regions("name calls left_out wall_ns"),
        json!([["r", 1, 0, 100], ["l", 1, 1, 10]])
    );
}
