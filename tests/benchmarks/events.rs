//! The cost of one event and of one span.

use crate::harness::{Scene, TRACER};
use crate::{compare, comparison_row, ratio_row};

const SECONDS: &str = "0.4";

pub fn run(scene: &Scene) {
    for (function, first, most) in [
        ("with_push", "push", 1.0),
        ("with_endbr", "endbr64", 0.3),
        ("with_mov", "mov", 0.3),
    ] {
        let workload = format!("./hits {function} {SECONDS}");
        let event = format!("tracer_bench_{}:hit", std::process::id());
        scene.shell(&format!(
            "perf probe -q -x ./hits -a '{event}={function} a=%di:s64 b=%si:s64'"
        ));
        let [ours, perf, floor] = compare(
            scene,
            [
                &format!("{TRACER} run --call '{function}(i64, i64)' {workload}"),
                &format!("perf record -q -o perf.data -e {event} {workload}"),
                &format!("{workload} floor"),
            ],
        );
        scene.shell(&format!("perf probe -q -d {event}"));
        scene.report().assert_whole();
        let measure = format!("Event with two arguments, on `{first}`");
        ratio_row(&measure, ours, ("perf", perf), most);
        if first == "push" {
            ratio_row(&measure, ours, ("empty program", floor), 1.35);
        }
    }

    for (function, ends, most) in [
        ("cheap_ends", "both ends cheap", 0.3),
        ("dear_exit", "exit on `ret`", 0.7),
    ] {
        let workload = format!("./hits {function} {SECONDS}");
        let bpftrace = |entry: &str, exit: &str| {
            let script = format!(
                "uprobe:./hits:{function} {{ {entry} }} uretprobe:./hits:{function} {{ {exit} }}"
            );
            format!("bpftrace -o /dev/null -e '{script}' -c '{workload}'")
        };
        let record = r#"printf("%d %lld\n", tid, nsecs)"#;
        let [ours, recording, summing] = compare(
            scene,
            [
                &format!("{TRACER} run --span {function} {workload}"),
                &bpftrace(record, record),
                &bpftrace(
                    "@start[tid] = nsecs",
                    "@ns = hist(nsecs - @start[tid]); delete(@start[tid])",
                ),
            ],
        );
        let measure = format!("Span, {ends}");
        ratio_row(&measure, ours, ("bpftrace, each event", recording), most);
        comparison_row(&measure, ours, ("bpftrace, histogram only", summing));
    }
}
