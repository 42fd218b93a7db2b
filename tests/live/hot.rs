//! Hot functions and sleeps, against the program's own clocks.

use serde_json::Value;

use crate::harness::Start;

#[track_caller]
fn assert_near(measured_ns: u64, truth: &Value) {
    let ratio = measured_ns as f64 / truth.as_f64().unwrap();
    assert!((0.8..1.2).contains(&ratio), "{measured_ns} is not {truth}");
}

#[test]
fn each_kind_has_the_time_of_its_own_functions() {
    let scene = scene!("gcc");
    scene.shell("gcc -O2 -g -fopenmp $WORKLOADS/hot.c -o hot");
    let (truth, _) = scene.trace(Start::Launched, &["--sample-rate", "499"], &["./hot"]);
    let hot = scene.analyzer(&["hot", "--format", "json"]).success();
    let hot: Value = hot.stdout.parse().unwrap();
    let kind = |function: &str| {
        let mut kinds = hot["hot"]["kinds"].as_array().unwrap().iter();
        (kinds.find(|kind| kind["where"]["function"] == function)).expect(function)
    };
    let folded = ["export", "--to", "folded", "-o", "/dev/stdout"];
    let folded = scene.analyzer(&folded).success().stdout;
    for function in ["heavy", "light"] {
        let rows = kind("compute")["on_cpu"]["functions"].as_array().unwrap();
        let rows = rows.iter().filter(|row| row["function"] == function);
        let total_ns = rows.map(|row| row["total_ns"].as_u64().unwrap()).sum();
        assert_near(total_ns, &truth[function]);

        let lines =
            (folded.lines().filter_map(|line| line.rsplit_once(' '))).filter(|(stack, _)| {
                stack.starts_with("on CPU;") && stack.split(';').any(|frame| frame == function)
            });
        let total_us: u64 = lines.map(|(_, us)| us.parse::<u64>().unwrap()).sum();
        assert_near(total_us * 1000, &truth[function]);
    }

    // The program's clock also runs while a thread that has woken waits for a CPU.
    let off_cpu = &kind("rest")["off_cpu"];
    let times_ns = ["blocked_ns", "runnable_ns"].map(|key| off_cpu[key].as_u64().unwrap());
    assert_near(times_ns.iter().sum(), &truth["nap"]);
    let sleeps = off_cpu["sleeps"].as_array().unwrap().iter();
    let naps = sleeps.filter(|it| it["cause"] == "sleep" && it["where"]["function"] == "nap");
    assert_eq!(naps.map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), 4);
}
