//! What the kernel's view costs the traced program, and every other one.

use crate::harness::{Scene, TRACER};
use crate::{compare, limit_row, met};

const MOST_FOR_OTHERS_US: f64 = 0.3;

pub fn run(scene: &Scene) {
    scene.shell("cc -O2 -pthread $WORKLOADS/../benchmarks/switches.c -o switches");
    let traced = |workload: &str| format!("{TRACER} run --profile threads {workload}");
    // The traced `cat` sleeps until the workload prints its result.
    let beside = |workload: &str| format!("(sleep 1; exec {workload}) | {}", traced("cat"));

    let compute = "./switches compute";
    let [plain, ours] = compare(scene, [compute, &traced(compute)]);
    let slowdown = 100.0 * (ours / plain - 1.0);
    limit_row("Slowdown of a compute-bound program", slowdown, "%", 1.0);

    for (way, words) in [("yield", "yields"), ("futex", "sleeps and is woken")] {
        let workload = format!("./switches {way}");
        let [plain, other, own] =
            compare(scene, [&workload, &beside(&workload), &traced(&workload)]);
        let (to_other, to_own) = (other - plain, own - plain);
        println!(
            "| Added to a switch of another process that {words} | {to_other:.2} µs | | | at most {MOST_FOR_OTHERS_US} µs | {} |",
            met(to_other <= MOST_FOR_OTHERS_US)
        );
        println!("| The same, of a traced process | {to_own:.2} µs | | | | |");
    }
}
