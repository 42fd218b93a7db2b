//! Several processes in one trace, and the names of trace files.

use std::collections::BTreeSet;

use serde_json::json;

use crate::harness::{Scene, Start, TRACER, attach_methods};
use crate::targets::WORK;

const MPIRUN: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe --host localhost:2 -n 2 \
    --mca oob_tcp_if_include lo --mca btl self";

fn build(scene: &Scene) {
    scene.shell("cc -O2 -pthread $WORKLOADS/calls.c -o calls");
}

fn pids(scene: &Scene) -> BTreeSet<u64> {
    scene
        .events()
        .iter()
        .map(|it| it["pid"].as_u64().unwrap())
        .collect()
}

#[test]
fn several_pids_share_a_trace() {
    let scene = scene!();
    build(&scene);
    let [first, second] = [
        scene.ready(&["./calls"]),
        scene.ready(&["./calls", "threads"]),
    ];
    let both = BTreeSet::from([first.pid().into(), second.pid().into()]);
    let tracer = scene.attach(
        first.pid(),
        &["--pid", &second.pid().to_string(), "--span", "work"],
    );
    let calls =
        [first, second].map(|it| it.finish().success().last_json()["work"].as_u64().unwrap());
    tracer.finish().success();
    assert_eq!(
        scene.report().counts(),
        json!({"work": calls[0] + calls[1]})
    );
    assert_eq!(pids(&scene), both);
}

#[test]
fn run_follows_wrappers_and_forks() {
    let scene = scene!();
    build(&scene);
    for method in attach_methods() {
        for (command, copies) in [
            (&["env", "A=1", "./calls"][..], 1),
            (&["sh", "-c", "./calls >/dev/null & env ./calls; wait"], 2),
            (&["./calls", "fork-all"], 1),
        ] {
            let (truth, report) =
                scene.trace(Start::Launched, &[&WORK[..], &[method]].concat(), command);
            let calls = truth["work"].as_u64().unwrap() * copies;
            assert_eq!(
                report.counts(),
                json!({"work": calls}),
                "{method} {command:?}"
            );
        }
    }
}

#[test]
fn run_follows_mpirun_to_its_ranks() {
    let scene = scene!("mpirun.openmpi");
    build(&scene);
    scene.shell(&format!(
        "{TRACER} run --span calls:work -- {MPIRUN} ./calls"
    ));
    assert_eq!(
        (scene.report().counts(), pids(&scene).len()),
        (json!({"work": 200}), 2)
    );
}

#[test]
fn each_rank_can_write_its_own_file() {
    let scene = scene!("mpirun.openmpi");
    build(&scene);
    let rank = "sh -c 'echo $$ >pid-$OMPI_COMM_WORLD_RANK; exec ./calls'";
    scene.shell(&format!(
        "{MPIRUN} {TRACER} run -o %h.%r.%p.trace --span work -- {rank}"
    ));
    for rank in 0..2 {
        scene.shell(&format!(
            "mv $(uname -n).{rank}.$(cat pid-{rank}).trace tracer.trace"
        ));
        assert_eq!(scene.report().counts(), json!({"work": 100}));
    }
}

#[test]
fn the_tracer_is_never_taken_for_its_command() {
    let scene = scene!();
    build(&scene);
    // A search along a long path keeps the command from beginning at once.
    let path = format!("PATH={}.", "/x:".repeat(30_000));
    let run = scene.run(&["env", &path, TRACER, "run", "--span", "wrok", "calls"]);
    assert_eq!(run.failure(125, &["searched: calls"]).stdout, "");
}
