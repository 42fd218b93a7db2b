//! Predictions, against real runs of the same graphs as they time themselves.

use serde_json::Value;

use crate::harness::{Scene, Start};
use crate::starpu::HEADERS;

const LIBOMP: &str = "/usr/lib/x86_64-linux-gnu/libomp.so.5";
const SHAPES: [&str; 3] = ["chain", "fork-join", "wavefront"];
const TOLERANCE: f64 = 0.15;

/// A busy machine only ever adds time, so each side is the least of up to this many runs.
const ATTEMPTS: usize = 5;

/// The program at one width, with its heavy tasks at one speed.
#[derive(Clone, Copy, Debug)]
struct Setup {
    workers: u32,
    factor: u32,
}

const fn on(workers: u32) -> Setup {
    Setup { workers, factor: 1 }
}

impl Scene {
    /// Builds `./sleepers` on StarPU, which may then have up to 8 workers on any machine.
    pub fn build_sleepers(&mut self) {
        self.shell("cc -O2 -w $WORKLOADS/sleepers.c -o sleepers ${STARPU_FLAGS:-$(pkg-config --cflags --libs starpu-1.3)}");
        let home = format!("STARPU_HOME={}", self.path("").display());
        self.set(&[
            &home,
            "STARPU_SILENT=1",
            "STARPU_WORKERS_NOBIND=1",
            "STARPU_NOPENCL=0",
            "HWLOC_SYNTHETIC=core:8 pu:1",
        ]);
    }
}

fn set_width(scene: &mut Scene, workers: u32) {
    let variables = ["STARPU_NCPU", "OMP_NUM_THREADS"].map(|name| format!("{name}={workers}"));
    scene.set(&[&variables[0], &variables[1]]);
}

fn predicted_ns(scene: &mut Scene, shape: &str, recorded_on: u32, setup: Setup) -> f64 {
    set_width(scene, recorded_on);
    scene.trace(
        Start::Launched,
        &["--detail", "full"],
        &["./sleepers", shape],
    );
    let mut question = format!("what-if --format json --workers {}", setup.workers);
    if setup.factor != 1 {
        question += &format!(" --speed-up heavy={}", setup.factor);
    }
    let answer = scene.analyzer(&Vec::from_iter(question.split(' ')));
    let answer: Value = serde_json::from_str(&answer.success().stdout).unwrap();
    answer["what_if"]["graph_ns"].as_f64().unwrap()
}

fn real_ns(scene: &mut Scene, shape: &str, setup: Setup) -> f64 {
    set_width(scene, setup.workers);
    let run = scene.run(&["./sleepers", shape, &setup.factor.to_string()]);
    run.success().last_json()["graph_ns"].as_f64().unwrap()
}

#[track_caller]
fn assert_predicts(scene: &mut Scene, shape: &str, recorded_on: u32, setup: Setup) {
    let (mut predicted, mut real) = (f64::MAX, f64::MAX);
    for _ in 0..ATTEMPTS {
        predicted = predicted.min(predicted_ns(scene, shape, recorded_on, setup));
        real = real.min(real_ns(scene, shape, setup));
        println!("{shape}, from {recorded_on} to {setup:?}: {predicted} ns for {real}");
        if (predicted / real - 1.0).abs() <= TOLERANCE {
            return;
        }
    }
    panic!("{shape}, from {recorded_on} to {setup:?}: {predicted} ns is not near {real}");
}

fn assert_predicts_each_shape(scene: &mut Scene) {
    for shape in SHAPES {
        assert_predicts(scene, shape, 1, on(4));
        assert_predicts(scene, shape, 4, on(1));
        assert_predicts(scene, shape, 2, on(6));
    }
}

#[test]
fn starpu_graphs_run_as_predicted() {
    let mut scene = scene!(HEADERS);
    scene.build_sleepers();
    let _machine = scene.take_the_machine();
    assert_predicts_each_shape(&mut scene);
    for shape in SHAPES {
        assert_predicts(&mut scene, shape, 3, Setup { factor: 4, ..on(3) });
    }
}

#[test]
fn openmp_graphs_run_as_predicted() {
    let mut scene = scene!("gcc", "clang", LIBOMP);
    scene.set(&["OMP_WAIT_POLICY=passive"]);
    let _machine = scene.take_the_machine();
    for compiler in ["gcc", "clang"] {
        scene.shell(&format!(
            "{compiler} -O2 -fopenmp $WORKLOADS/sleepers.c -o sleepers"
        ));
        assert_predicts_each_shape(&mut scene);
    }
}
