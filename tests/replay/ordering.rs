//! The rings become one stream in time order, and probes count from the time that the trace states.

use crate::story::{PID, Story};

#[test]
fn hits_of_several_rings_come_out_by_time() {
    let mut story = Story::new();
    for (number, tid) in (0..).zip([103, 101, 102, 101, 100]) {
        story.hit(tid, "mark", &[number]);
    }
    let trace = story.stop_and_read();
    assert_eq!(
        trace.texts(),
        ["mark 0", "mark 1", "mark 2", "mark 3", "mark 4"]
    );
}

#[test]
fn a_record_that_is_still_being_written_holds_back_all_later_ones() {
    let mut story = Story::new();
    story.hit(101, "mark", &[1]);
    story.round();
    let preempted_ns = story.wait(10);
    story.begin_hit(preempted_ns, 101, "mark", &[2]);
    story.hit(102, "mark", &[3]);
    story.round();
    story.round();
    assert_eq!(story.written(), 1);

    story.drain.engine.commit(101);
    story.round();
    assert_eq!(story.written(), 3);
    assert_eq!(
        story.stop_and_read().texts(),
        ["mark 1", "mark 2", "mark 3"]
    );
}

#[test]
fn a_probe_that_read_the_clock_before_a_round_and_wrote_after_it_takes_the_rounds_time() {
    let mut story = Story::new();
    let stamped_ns = story.wait(10);
    story.hit(102, "mark", &[1]);
    story.round();
    let round_ns = story.wait(0);
    story.begin_hit(stamped_ns, 101, "mark", &[2]);
    story.drain.engine.commit(101);

    let trace = story.stop_and_read();
    assert_eq!(trace.texts(), ["mark 1", "mark 2"]);
    assert_eq!(trace.events[1].time_ns, round_ns);
}

#[test]
fn hits_count_only_once_every_probe_is_in() {
    let mut story = Story::new();
    let live = story.attach(200);
    story.hit(200, "mark", &[1]);
    story.send(live);
    story.hit(200, "mark", &[2]);
    assert_eq!(story.stop_and_read().texts(), ["mark 2"]);
}

#[test]
fn a_session_that_is_slow_to_tell_the_drain_claims_no_hit_that_was_passed_over() {
    let mut story = Story::new();
    let live = story.attach(200);
    let clock_read_ns = story.wait(10);
    story.hit(200, "mark", &[1]);
    let passed_over_ns = story.wait(0);
    story.round();
    story.send_at(clock_read_ns, live);
    story.hit(200, "mark", &[2]);

    let trace = story.stop_and_read();
    assert_eq!(trace.texts(), ["mark 2"]);
    let live_ns = defined!(trace, Probes)[1].1.live_ns;
    assert!(passed_over_ns < live_ns && live_ns <= trace.events[0].time_ns);
}

#[test]
fn while_probes_move_to_another_thread_each_call_counts_once() {
    let mut story = Story::new();
    let old = story.first_site;
    let live = story.attach(PID);
    let new = story.first_site;
    let call = |story: &mut Story, number| {
        for sites in [old, new] {
            story.first_site = sites;
            story.hit(PID, "mark", &[number]);
        }
    };
    call(&mut story, 1);
    story.send(live);
    call(&mut story, 2);
    assert_eq!(story.stop_and_read().texts(), ["mark 1", "mark 2"]);
}
