//! The analysis behind `top` may fall behind, and the drain does not wait for it.

use std::time::Duration;

use tracer::sink::live::{self, LiveSink};

use crate::story::Story;

/// Plays three rounds of 100 events while the analysis does nothing, and returns the numbers of
/// recorded and of lost events that it then shows.
fn shown_with_room_for(max_backlog: u64) -> (u64, u64) {
    let (feed, analysis) = live::channel(max_backlog);
    let mut story = Story::with(None, None, |_| LiveSink::new(feed).unwrap());
    for _ in 0..3 {
        story.hits(100, 101, "mark");
        story.round();
    }
    story.stop();
    story.close();
    let report = analysis.run(Duration::MAX, drop).unwrap();
    let events = &serde_json::to_value(report.quality).unwrap()["events"];
    let count = |key: &str| events[key].as_u64().unwrap();
    (count("recorded"), count("lost"))
}

#[test]
fn what_the_analysis_has_no_room_for_is_shown_as_lost() {
    assert_eq!(shown_with_room_for(1000), (300, 0));
    assert_eq!(shown_with_room_for(150), (200, 100));
}
