//! The flight recorder's trigger.

use std::time::Duration;

use trace_analysis::analyses::stopwatch::{LatencyLimit, Stopwatch};
use trace_format::{Event, Kind, Source};

fn stopwatch(name: Option<&str>) -> Stopwatch {
    let limit = LatencyLimit {
        name: name.map(str::to_owned),
        most: Duration::from_nanos(100),
    };
    Stopwatch::new(&[limit], 1000)
}

fn causes(stopwatch: &mut Stopwatch, events: &[(u64, Kind<'_>)]) -> Vec<String> {
    let event = |&(time_ns, kind)| Event {
        time_ns,
        source: Source::default(),
        kind,
    };
    let slow = events
        .iter()
        .filter_map(|timed| stopwatch.see(&event(timed)));
    slow.map(|slow| slow.cause).collect()
}

fn start(task: u64, name: Option<&str>) -> Kind<'_> {
    let worker = None;
    Kind::TaskStart { task, name, worker }
}

#[test]
fn a_task_is_timed_by_its_name_and_not_while_it_is_suspended() {
    let (task, name, priority, worker) = (1, Some("gemm"), None, None);
    let events = [
        (
            1,
            Kind::TaskSubmit {
                task,
                name,
                priority,
            },
        ),
        (10, start(1, None)),
        (70, Kind::TaskSuspend { task }),
        (80, start(2, Some("potrf"))),
        (500, Kind::TaskEnd { task: 2 }),
        (510, Kind::TaskResume { task, worker }),
        (560, Kind::TaskEnd { task }),
    ];
    assert_eq!(
        causes(&mut stopwatch(Some("ge*")), &events),
        ["`gemm` took 110.0ns"]
    );
    assert_eq!(causes(&mut stopwatch(None), &events).len(), 2);
}

#[test]
fn neither_idling_nor_a_gap_is_slowness() {
    let (span, state, name) = (1, "idle", "idle");
    let (until_ns, site, count) = (620, None, None);
    let events = [
        (10, Kind::SpanBegin { span, state, name }),
        (500, Kind::SpanEnd { span }),
        (600, start(1, None)),
        (
            610,
            Kind::Loss {
                until_ns,
                site,
                count,
            },
        ),
        (900, Kind::TaskEnd { task: 1 }),
    ];
    assert_eq!(causes(&mut stopwatch(None), &events), [""; 0]);
    assert_eq!(causes(&mut stopwatch(Some("idle")), &events).len(), 1);
}

#[test]
fn a_task_that_never_ends_is_reported_once() {
    let mut stopwatch = stopwatch(None);
    causes(&mut stopwatch, &[(10, start(1, Some("stuck")))]);
    let causes = [900, 1010, 1100].map(|now_ns| stopwatch.overdue(now_ns).map(|slow| slow.cause));
    assert_eq!(
        causes,
        [None, Some("`stuck` has not ended after 1.0µs".into()), None]
    );
}

#[test]
fn a_task_that_ends_with_its_process_is_not_stuck() {
    let mut stopwatch = stopwatch(None);
    let events = [
        (10, start(1, Some("cut"))),
        (500, Kind::ImageEnd { image: 0 }),
    ];
    assert_eq!(causes(&mut stopwatch, &events), [""; 0]);
    assert!(stopwatch.overdue(2000).is_none());
}
