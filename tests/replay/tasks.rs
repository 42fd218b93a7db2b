//! A runtime uses its addresses again, and each task still gets an id of its own.

use crate::story::{Story, UNMAPPED};

const A: u64 = 0xa000;

/// Each step is a thread and the function that it calls on the task at [`A`].
#[track_caller]
fn assert_events(steps: &[(u32, &str)], expected: &[&str]) {
    let mut story = Story::new();
    for (tid, function) in steps {
        story.hit(*tid, function, &[A]);
    }
    assert_eq!(story.stop_and_read().texts(), expected);
}

#[test]
fn a_recycled_address_is_a_new_task_and_a_second_push_is_not() {
    let life = ["ready", "ready", "start", "end", "done"].map(|function| (7, function));
    assert_events(
        &[life, life].concat(),
        &[
            "task_ready 1",
            "task_ready 1",
            "task_start 1 on 0",
            "task_end 1",
            "task_done 1",
            "task_ready 2",
            "task_ready 2",
            "task_start 2 on 0",
            "task_end 2",
            "task_done 2",
        ],
    );
}

#[test]
fn a_task_whose_address_is_reused_while_it_runs_keeps_its_end() {
    assert_events(
        &[(7, "start"), (7, "ready"), (7, "end"), (8, "start")],
        &[
            "task_start 1 on 0",
            "task_ready 2",
            "task_end 1",
            "task_start 2 on 1",
        ],
    );
}

#[test]
fn an_end_after_a_late_attach_takes_no_other_tasks_id() {
    assert_events(
        &[(7, "ready"), (7, "end"), (7, "start")],
        &["task_ready 1", "task_end 2", "task_start 1 on 0"],
    );
}

#[test]
fn an_item_that_never_starts_does_not_lend_its_wait_to_the_next() {
    let mut story = Story::new();
    for function in ["ready", "dequeue", "ready", "dequeue", "start"] {
        story.hit(7, function, &[A]);
    }
    story.hit(7, "dequeue", &[UNMAPPED]);
    assert_eq!(
        story.stop_and_read().texts(),
        [
            "task_ready 1",
            "task_ready 2",
            "task_done 1",
            "task_start 2 on 0"
        ]
    );
}

#[test]
fn readers_wait_for_the_writer_and_the_next_writer_for_them() {
    const DATA: u64 = 0xd000;
    let (write, read) = (0, 1);
    let mut story = Story::new();
    for (task, group) in (A..).zip([write, read, read, write, write]) {
        story.hit(7, "access", &[task, DATA, group]);
    }
    story.hit(7, "unregister", &[DATA]);
    story.hit(7, "access", &[2 * A, DATA, read]);
    assert_eq!(
        story.stop_and_read().texts(),
        [
            "2 awaits 1",
            "3 awaits 1",
            "4 awaits 2",
            "4 awaits 3",
            "5 awaits 4"
        ]
    );
}
