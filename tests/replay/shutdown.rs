//! A recording ends with all that came before its end, and nothing after.

use std::sync::mpsc::{self, TryRecvError};

use tracer::drain::Message;
use tracer::engine::Lifecycle;
use tracer::sink::TraceFile;

use crate::story::{PID, Story};

#[test]
fn a_stop_keeps_what_is_still_in_the_rings_and_nothing_later() {
    let mut story = Story::new();
    story.hit(101, "mark", &[1]);
    story.stop();
    let stop_ns = story.wait(0);
    story.hit(101, "mark", &[2]);
    story.happen(PID, Lifecycle::ThreadEnd { tid: 101 });
    let trace = story.read();
    assert_eq!(trace.texts(), ["mark 1"]);
    assert_eq!((trace.end.time_ns, &*trace.end.reason), (stop_ns, "signal"));
}

#[test]
fn a_stop_waits_for_a_record_that_was_begun_before_it() {
    let mut story = Story::new();
    let preempted_ns = story.wait(10);
    story.begin_hit(preempted_ns, 101, "mark", &[1]);
    story.stop();
    assert_eq!(story.round(), None);
    story.drain.engine.commit(101);
    assert_eq!(story.read().texts(), ["mark 1"]);
}

#[test]
fn a_loss_that_is_counted_with_the_last_round_is_kept() {
    let mut story = Story::new();
    story.stop();
    story.lose(2, "mark");
    assert_eq!(story.read().texts(), ["2 lost in Process"]);
}

#[test]
fn an_exiting_process_is_held_until_the_drain_has_caught_up_with_it() {
    let mut story = Story::new();
    let preempted_ns = story.wait(10);
    story.begin_hit(preempted_ns, 101, "mark", &[1]);
    let (done, held) = mpsc::channel();
    story.send(Message::LastLook {
        pid: PID,
        tables: Vec::new(),
        done,
    });
    story.round();
    assert_eq!(held.try_recv(), Err(TryRecvError::Empty));
    story.drain.engine.commit(101);
    story.round();
    assert_eq!(held.try_recv(), Err(TryRecvError::Disconnected));
}

#[test]
fn a_size_limit_ends_the_recording_after_an_unbroken_start() {
    const LIMIT: u64 = 64 << 10;
    let mut story = Story::with(None, Some(LIMIT), |output| TraceFile::new(&output).unwrap());
    let noise = |number: u64| number.pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..20_000).for_each(|number| story.hit(101, "mark", &[noise(number)]));
    let (directory, _) = story.close();

    let path = directory.path().join("t");
    let trace = crate::trace::Trace::read(&path);
    assert!((LIMIT / 2..=LIMIT).contains(&path.metadata().unwrap().len()));
    assert_eq!(trace.end.reason, "max_size");
    let expected = (0..trace.events.len() as u64).map(|number| format!("mark {}", noise(number)));
    assert_eq!(trace.texts(), Vec::from_iter(expected));
}
