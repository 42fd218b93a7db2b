//! The table of regions, against a program that times its own teams.

use crate::harness::Start;

const LIBOMP: &str = "/usr/lib/x86_64-linux-gnu/libomp.so.5";

#[test]
fn regions_have_the_calls_and_times_that_the_program_saw() {
    let scene = scene!("gcc", "clang", LIBOMP);
    for compiler in ["gcc", "clang"] {
        scene.shell(&format!(
            "{compiler} -O2 -fopenmp $WORKLOADS/teams.c -o teams"
        ));
        let (truth, report) = scene.trace(Start::Attached, &[], &["./teams"]);
        assert_eq!(report.rows("regions").count(), 2, "{}", report["regions"]);
        for (name, truth) in truth.as_object().unwrap() {
            let is_it = |row: &&serde_json::Value| row["name"].as_str().unwrap().starts_with(name);
            let row = report.rows("regions").find(is_it).expect(name);
            assert_eq!(
                [&row["calls"], &row["min_team"], &row["max_team"]],
                [&truth["calls"], &truth["team"], &truth["team"]]
            );
            for key in ["wall_ns", "imbalance"] {
                let ratio = row[key].as_f64().unwrap() / truth[key].as_f64().unwrap();
                assert!((0.9..1.1).contains(&ratio), "{row} is not {truth}");
            }
        }
    }
}
