//! The live view, in a real terminal.

use std::time::Duration;

use crate::harness::{Scene, TRACER};
use crate::starpu::{HEADERS, prepare};

/// A tmux server of the test's own, which ends with it.
pub struct Terminal<'s>(pub &'s Scene);

impl Terminal<'_> {
    pub fn tmux(&self, command: &str) -> String {
        self.0
            .shell(&format!("tmux -u -f /dev/null -S tmux.socket {command}"))
    }

    /// Returns the screen once it shows all of `texts`.
    pub fn await_screen(&self, texts: &[&str]) -> String {
        let mut screen = String::new();
        for _ in 0..1200 {
            screen = self.tmux("capture-pane -p");
            if texts.iter().all(|it| screen.contains(it)) {
                return screen;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        panic!("no {texts:?} in:\n{screen}");
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.run(&["tmux", "-S", "tmux.socket", "kill-server"]);
    }
}

#[test]
fn top_shows_the_programs_own_counts() {
    let mut scene = scene!(HEADERS, "tmux");
    prepare(&mut scene);
    scene.set(&["STARPU_SCHED=lws", "STAY=1"]);
    let mut workload = scene.spawn(&["./starpu", "fan"]);
    workload.await_stdout("ready");

    let terminal = Terminal(&scene);
    let top = format!(
        "{TRACER} top --interval 100ms --pid {}; echo status $?; sleep 600",
        workload.pid()
    );
    terminal.tmux(&format!("new-session -d -x 100 -y 60 '{top}'"));
    terminal.await_screen(&["./starpu fan", "Workers: 3", "CPU 2"]);
    workload.release();
    let truth: serde_json::Value = serde_json::from_str(&workload.await_stdout("tasks")).unwrap();
    let steals: u64 = truth["moved"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["count"].as_u64().unwrap())
        .sum();

    // A ready, a start and an end for each task.
    let events =
        trace_analysis::text::units::number(3 * 1203 + steals) + " events recorded, 0 lost";
    let steals = format!("Steals: {} ", trace_analysis::text::units::number(steals));
    let screen = terminal.await_screen(&[&events, &steals, "Copies: 0 ", "Tasks: 0/s"]);
    let row = screen.lines().find_map(|it| it.split_once("(by_model)"));
    let cells = row.unwrap().1.split_whitespace();
    assert_eq!(Vec::from_iter(cells.take(2)), ["0", "300"]);

    terminal.tmux("send-keys q");
    terminal.await_screen(&["status 0", "Queue wait"]);
}

#[test]
fn top_needs_a_terminal() {
    let scene = scene!();
    let workload = crate::lifecycle::waiting_ticks(&scene, "0");
    scene
        .run(&[TRACER, "top", "--pid", &workload.pid().to_string()])
        .failure(1, &["needs a terminal", "attach"]);
}

#[test]
fn top_shows_the_budget_of_a_program_with_no_runtime() {
    let scene = scene!("tmux");
    scene.shell("cc -O2 -g -pthread $WORKLOADS/planted/threads.c -o planted");
    let workload = scene.spawn(&["./planted", "sleep", "sick", "forever"]);
    let terminal = Terminal(&scene);
    let top = format!(
        "{TRACER} top --profile threads --interval 500ms --pid {}",
        workload.pid()
    );
    terminal.tmux(&format!("new-session -d -x 160 -y 40 '{top}'"));
    let screen = terminal.await_screen(&["Since the start: Workers sleep in their work"]);
    let legend = screen.lines().find(|line| line.starts_with("Budget: "));
    assert!(legend.unwrap().contains("▓\u{a0}blocked"), "{screen}");
}
