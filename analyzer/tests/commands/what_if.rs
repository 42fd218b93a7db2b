//! Replays of small programs, whose schedules were worked out on paper.

use serde_json::{Value, json};
use trace_format::definition::{KernelView, Process};
use trace_format::{Definition, Kind};

use crate::builder::{Trace, assert_has, columns};

const MAIN: u32 = 1;

fn program(workers: u32) -> Trace {
    let mut trace = Trace::starpu();
    trace.workers(workers).coverage("dependencies", None);
    trace
}

impl Trace {
    /// The present thread submits tasks.
    fn submit(&mut self, time_ns: u64, tasks: impl IntoIterator<Item = u64>) -> &mut Self {
        for task in tasks {
            self.submit_urgent(time_ns, task, 0);
        }
        self
    }

    fn submit_urgent(&mut self, time_ns: u64, task: u64, priority: i64) -> &mut Self {
        let (name, priority) = (None, Some(priority));
        let submit = Kind::TaskSubmit {
            task,
            name,
            priority,
        };
        self.at(time_ns, submit)
    }

    fn end_image(&mut self, time_ns: u64) -> &mut Self {
        self.at(time_ns, Kind::ImageEnd { image: 0 })
    }

    /// The present thread is off its CPU for a while: asleep on something, or else preempted.
    fn off_cpu(&mut self, cause: Option<&'static str>, times: [u64; 2]) -> &mut Self {
        let (state, stack) = (None, None);
        let off = match cause {
            Some(_) => Kind::ThreadSleep {
                cause,
                state,
                stack,
            },
            None => Kind::ThreadPreempt {},
        };
        self.define(Definition::KernelView(KernelView::default()))
            .at(times[0], off)
            .at(times[1], Kind::ThreadRun { cpu: None })
    }

    fn what_if(&self, question: &str) -> Value {
        self.json(format!("what-if {question}").trim_end())["what_if"].take()
    }

    /// The elapsed times on 1, 2, 4 and 8 workers.
    fn on_widths(&self) -> [u64; 4] {
        let elapsed =
            |workers| self.what_if(&format!("--workers {workers}"))["elapsed_ns"].as_u64();
        [1, 2, 4, 8].map(|workers| elapsed(workers).unwrap())
    }
}

/// On one worker, between 100 ns of serial start and 50 of serial end, task 1 forks into four,
/// which join in task 6 through the bodiless task 9.
fn fork_join() -> Trace {
    let mut trace = program(1);
    trace.thread(MAIN).submit(100, [1, 2, 3, 4, 5, 9, 6]);
    trace.job(1, "potrf", 0, [100, 100, 130]);
    for (task, start_ns) in (2..6).zip((130..).step_by(100)) {
        trace.edge(100, 1, task).edge(100, task, 9);
        trace.job(task, "gemm", 0, [130, start_ns, start_ns + 100]);
    }
    trace.edge(100, 9, 6).at(530, Kind::TaskDone { task: 9 });
    trace.job(6, "potrf", 0, [530, 530, 550]).end_image(600);
    trace
}

#[test]
fn the_serial_start_and_end_stay_while_the_graph_shrinks() {
    let run = |workers: Value, graph_ns: u64| {
        json!({"workers": workers, "elapsed_ns": graph_ns + 150, "graph_ns": graph_ns,
               "outside_ns": 150, "speedup": 600.0 / (graph_ns + 150) as f64})
    };
    assert_eq!(
        fork_join().what_if("--workers 2"),
        json!({"workers": 2, "elapsed_ns": 400, "graph_ns": 250, "outside_ns": 150, "speedup": 1.5,
               "faster": [], "recorded": run(json!(1), 450), "replayed": run(json!(1), 450),
               "model_error": 0.0, "unlimited": run(Value::Null, 150), "work_ns": 450,
               "scheduling_ns": 0, "preempted_ns": null, "scaling": [],
               "doubts": [{"kind": "part_of_run"}]})
    );
    assert_has(
        &fork_join().run("what-if --workers 3").stdout,
        "On 3 workers, the run would take 400 ns in place of 600 ns: 1.50× as fast.",
    );
    assert_eq!(
        columns(&fork_join().what_if("")["scaling"], "workers elapsed_ns"),
        json!([[1, 600], [2, 400], [4, 300]])
    );
}

#[test]
fn kinds_are_made_faster_by_pattern() {
    let elapsed = |question| fork_join().what_if(question)["elapsed_ns"].take();
    assert_eq!(elapsed("--speed-up gemm=4"), 300);
    assert_eq!(elapsed("--speed-up ge*=2x --workers 4"), 250);
    assert_eq!(elapsed("--speed-up *=2 --speed-up potrf=0.5"), 450);

    let unknown = fork_join().run("what-if --speed-up trsm=2");
    assert_eq!(unknown.status, 1);
    assert_has(&unknown.stderr, "`trsm`. The kinds are: gemm, potrf\n");
    for wrong in [
        "--speed-up gemm",
        "--speed-up gemm=0",
        "--workers 0",
        "--worker 2",
        "--name gemm",
    ] {
        let status = fork_join().run(&format!("what-if {wrong}")).status;
        assert_eq!(status, 2, "{wrong}");
    }
}

/// Two phases of four tasks on `workers`, with no edge, and 30 ns of serial code between them.
fn phases(workers: u32) -> Trace {
    let (mut trace, phase_ns) = (program(workers), 400 / u64::from(workers));
    for (first, from_ns) in [(0, 0), (4, phase_ns + 30)] {
        trace.thread(MAIN).submit(from_ns, first..first + 4);
        for index in 0..4 {
            let start_ns = from_ns + u64::from(index / workers) * 100;
            let times = [from_ns, start_ns, start_ns + 100];
            trace.job(first + u64::from(index), "t", index % workers, times);
        }
    }
    trace
}

#[test]
fn phases_do_not_overlap_whatever_the_recorded_width() {
    for workers in [1, 2, 4] {
        assert_eq!(phases(workers).on_widths(), [830, 430, 230, 230]);
    }
}

/// The main thread submits a task every 100 ns, and each takes 60.
fn slow_submitter() -> Trace {
    let mut trace = program(1);
    for task in 0..3 {
        let now = task * 100;
        trace.thread(MAIN).submit(now, [task]);
        trace.job(task, "t", 0, [now, now, now + 60]);
    }
    trace
}

#[test]
fn the_kernel_tells_a_slow_submitter_from_one_that_waits() {
    let elapsed = |trace: &Trace| trace.what_if("--speed-up t=2")["elapsed_ns"].take();
    let (mut reading, mut waiting) = (slow_submitter(), slow_submitter());
    for from_ns in [0, 100] {
        (reading.thread(MAIN)).off_cpu(Some("io"), [from_ns, from_ns + 90]);
        (waiting.thread(MAIN)).off_cpu(Some("futex"), [from_ns, from_ns + 60]);
    }
    // The main thread then runs on beside the last task, to the end.
    assert_eq!(elapsed(&reading), 260);
    assert_eq!(elapsed(&waiting), 200);
    assert_eq!(elapsed(&slow_submitter()), 170);
}

#[test]
fn a_wait_for_one_task_leaves_the_others_running() {
    let mut trace = program(2);
    (trace.thread(MAIN).submit(0, [1, 2]))
        .state("wait", [0, 101])
        .submit(110, [3]);
    trace.job(1, "short", 0, [0, 0, 100]);
    trace.job(2, "long", 1, [0, 0, 300]);
    trace.job(3, "last", 0, [110, 110, 510]);
    assert_eq!(trace.what_if("--speed-up short=2")["elapsed_ns"], 460);
}

#[test]
fn a_task_creates_others_and_lends_its_worker_while_it_waits() {
    let mut trace = program(1);
    trace.thread(MAIN).submit(0, [1]);
    trace.job(1, "parent", 0, [0, 0, 250]);
    trace
        .submit(10, [2])
        .submit(20, [3])
        .state("wait", [30, 230]);
    trace.job(2, "child", 0, [30, 30, 130]);
    trace.job(3, "child", 0, [30, 130, 230]);
    assert_eq!(trace.on_widths(), [250, 150, 140, 140]);
}

#[test]
fn a_callback_submits_only_after_its_task() {
    let mut trace = program(1);
    trace.thread(MAIN).submit(0, [1]);
    trace.job(1, "t", 0, [0, 0, 100]).submit(100, [2, 3]);
    trace.job(2, "t", 0, [100, 100, 200]);
    trace.job(3, "t", 0, [100, 200, 300]);
    assert_eq!(trace.on_widths(), [300, 200, 200, 200]);
}

#[test]
fn a_team_s_creator_takes_a_worker_and_its_undeferred_tasks_may_run_elsewhere() {
    let mut trace = program(1);
    trace.thread(100).state("region", [0, 460]);
    for (task, start_ns) in [(1, 10), (2, 120), (3, 230), (4, 340)] {
        trace.start(start_ns, task, "t").end(start_ns + 100, task);
    }
    trace.end_image(500);
    // The creator keeps one worker until 60 ns, and the region ends with its last task.
    assert_eq!(trace.on_widths(), [500, 300, 200, 180]);

    let has_loops = |trace: &Trace| trace.run("what-if").stdout.contains("Other threads spent");
    assert!(!has_loops(&trace));
    assert!(has_loops(trace.thread(101).state("region", [0, 300])));
}

#[test]
fn tags_hold_tasks_until_the_application_releases_them() {
    let mut trace = program(1);
    trace.thread(MAIN).submit(0, [1, 2]);
    trace.at(0, Kind::Tag { tag: 8, task: 2 });
    let (before, after) = (7, 8);
    trace.at(0, Kind::TagDependency { before, after });
    trace.at(70, Kind::TagDone { tag: 7 });
    trace.job(1, "t", 0, [0, 0, 100]);
    trace.job(2, "t", 0, [70, 100, 200]);
    assert_eq!(trace.on_widths(), [200, 170, 170, 170]);
}

/// Two short tasks, and a long one that has a high priority.
fn urgent(workers: u32, runs: [(u32, u64); 3]) -> Trace {
    let mut trace = program(workers);
    trace.thread(MAIN).submit(0, [0, 1]).submit_urgent(0, 2, 5);
    for (task, (worker, start_ns)) in (0..).zip(runs) {
        let end_ns = start_ns + if task == 2 { 200 } else { 100 };
        trace.job(task, "t", worker, [0, start_ns, end_ns]);
    }
    trace
}

#[test]
fn priorities_count_unless_the_run_ignored_them() {
    let side_by_side = urgent(3, [(0, 0), (1, 0), (2, 0)]);
    assert_eq!(side_by_side.on_widths()[1], 200);
    let in_turn = urgent(2, [(0, 0), (1, 0), (0, 100)]);
    assert_eq!(in_turn.on_widths()[1], 300);
}

#[test]
fn each_task_is_charged_the_usual_time_to_start() {
    let mut trace = program(1);
    trace.thread(MAIN).submit(0, 0..4);
    for (task, start_ns) in (0..).zip([10, 120, 230, 840]) {
        trace.job(task, "t", 0, [0, start_ns, start_ns + 100]);
    }
    assert_eq!(trace.on_widths(), [440, 220, 110, 110]);
    assert_has(
        &trace.run("what-if").stdout,
        "! The replay misses the recorded graph by 53%",
    );
}

#[test]
fn preemption_is_left_out_only_on_other_workers() {
    let mut trace = program(1);
    trace.thread(MAIN).submit(0, [1]);
    trace.job(1, "t", 0, [0, 0, 100]).off_cpu(None, [20, 60]);
    let answers = ["--workers 1", "--speed-up t=2"].map(|question| trace.what_if(question));
    assert_eq!(
        columns(&json!(answers), "elapsed_ns preempted_ns model_error"),
        json!([[60, 40, 0.0], [50, 0, 0.0]])
    );
}

#[test]
fn it_refuses_a_graph_that_may_lack_edges() {
    let refusal = |change: &dyn Fn(&mut Trace) -> &mut Trace| {
        let output = change(&mut fork_join()).run("what-if --workers 2 --format json");
        assert_eq!((output.status, &*output.stdout), (1, ""));
        output.stderr
    };
    assert_has(
        &refusal(&|trace| trace.coverage("dependencies", Some("basic detail"))),
        "not observed: basic detail. Record with `tracer run --detail full`",
    );
    assert_has(
        &refusal(&|trace| trace.lose([10, 20], Some(0), Some(3))),
        "events were lost, and edges may be among them. Record again with a larger --ring-size",
    );
    assert_has(&refusal(&|trace| trace.edge(100, 6, 1)), "a cycle");
    let attached = Definition::Process(Process {
        pid: 42,
        ..Process::default()
    });
    assert_has(
        &refusal(&|trace| (trace.define(attached.clone())).job(7, "t", 0, [0, 0, 90])),
        "submitted before recording began",
    );
    assert_has(
        &refusal(&|trace| trace.runtime(43, "starpu").job(1, "t", 0, [0, 0, 90])),
        "choose a process with --pid",
    );
    assert_has(
        &Trace::bare("n1").run("what-if").stderr,
        "no task was timed",
    );
}

#[test]
fn pid_chooses_one_graph_of_several() {
    let mut trace = fork_join();
    trace.runtime(43, "starpu").job(1, "t", 0, [0, 0, 90]);
    assert_eq!(trace.what_if("--pid 42 --workers 4")["elapsed_ns"], 300);
}
