//! A flight recorder's window is a trace of its own, wherever it begins.

use std::time::Duration;

use tracer::drain::Message;
use tracer::engine::Lifecycle;
use tracer::sink::{FlightPlan, FlightRecorder};

use crate::story::{MILLISECOND, PID, SECOND, Story};

/// It keeps one second.
pub fn flight() -> Story<FlightRecorder> {
    let plan = FlightPlan {
        keep: Duration::from_secs(1),
        limits: Vec::new(),
        max_triggers: 1,
    };
    Story::with(None, None, |output| {
        FlightRecorder::new(output, &plan, 0).unwrap()
    })
}

/// Lets all that has happened leave the window.
pub fn forget(story: &mut Story<FlightRecorder>) {
    for _ in 0..25 {
        story.round();
        story.wait(100 * MILLISECOND);
    }
}

#[test]
fn a_window_that_begins_in_a_later_image_says_so() {
    let mut story = flight();
    for _ in 0..2 {
        story.hit(101, "start", &[0xa000]);
        story.happen(PID, Lifecycle::Exec);
        story.send(Message::Replaced { pid: PID });
        story.probe(PID);
    }
    forget(&mut story);
    story.hit(102, "start", &[0xa000]);

    let trace = story.stop_and_read();
    assert_eq!(trace.texts(), ["image_end 1", "task_start 1 on 0"]);
    let [(2, worker)] = &defined!(trace, Worker)[..] else {
        panic!()
    };
    assert_eq!(worker.tid, Some(102));
    assert!(matches!(defined!(trace, Probes)[..], [(2, _)]));
}

#[test]
fn a_process_that_ended_before_the_window_is_not_in_it() {
    let mut story = flight();
    story.hit(101, "start", &[0xa000]);
    story.exit(PID);
    forget(&mut story);
    let trace = story.stop_and_read();
    assert_eq!(trace.texts(), [""; 0]);
    assert!((trace.definitions.iter()).all(|(_, definition)| definition.pid().is_none()));
}

#[test]
fn a_window_holds_its_own_overhead_and_peaks() {
    let mut story = flight();
    story.hits(50, 101, "mark");
    forget(&mut story);
    story.hits(80, 101, "mark");
    let trace = story.stop_and_read();
    assert_eq!(defined!(trace, Overhead)[0].1.hits, 80);
    let [(_, peak)] = defined!(trace, PeakOverhead)[..] else {
        panic!()
    };
    assert_eq!(peak.share, 0.08);
}

#[test]
fn a_gap_that_reaches_into_the_window_is_stated_with_its_scope() {
    let mut story = flight();
    let (until_ns, site, count) = (10 * SECOND, None, Some(5));
    story.send(Message::Loss {
        pid: PID,
        until_ns,
        site,
        count,
    });
    forget(&mut story);
    assert_eq!(story.stop_and_read().texts(), ["gap in Process"]);
}

#[test]
fn a_burst_that_outgrows_the_size_limit_leaves_its_newest_events() {
    let plan = FlightPlan {
        keep: Duration::from_secs(30),
        limits: Vec::new(),
        max_triggers: 1,
    };
    let mut story = Story::with(None, Some(64 << 10), |output| {
        FlightRecorder::new(output, &plan, 0).unwrap()
    });
    let scattered = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes() >> 1;
    (0..50_000).for_each(|number| story.hit(101, "mark", &[scattered(number)]));
    let trace = story.stop_and_read();
    let texts = trace.texts();
    assert!((2000..50_000).contains(&texts.len()), "{}", texts.len());
    assert_eq!(
        texts[texts.len() - 1],
        format!("mark {}", scattered(49_999))
    );
}
