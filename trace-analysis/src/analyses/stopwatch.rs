//! Catches a task or a span that takes too long, which is the flight recorder's trigger.

use std::time::Duration;

use trace_format::Event;
use wildmatch::WildMatch;

use crate::model::limits::Excess;
use crate::model::{Name, Names, Use};
use crate::pairing::{Consumer, Interval, Pipeline, Reason, Selection, Times};

/// A recorder may run for ever, and whatever loses its end is never let go. The stopwatch therefore
/// starts afresh when it follows this many tasks and spans, or one of its tables is full.
const MOST_FOLLOWED: usize = 1 << 21;

#[derive(Clone)]
pub struct LatencyLimit {
    /// `None` for every task, and every span but a worker's idling.
    pub name: Option<String>,
    pub most: Duration,
}

pub struct Slow {
    pub start_ns: u64,
    pub cause: String,
}

pub struct Stopwatch {
    limits: Limits,
    /// One that is still running after this long is reported as it stands.
    patience_ns: u64,
    pipeline: Pipeline<IsReported>,
}

type IsReported = bool;

struct Limits(Vec<(Option<WildMatch>, Duration)>);

impl Limits {
    fn judge(&self, interval: &Interval, ran_ns: u64, names: &Names, verb: &str) -> Option<Slow> {
        let (name, ran) = (&names[interval.name], Duration::from_nanos(ran_ns));
        let applies = |pattern: &Option<WildMatch>| match pattern {
            Some(pattern) => pattern.matches(name),
            None => interval.usage != Some(Use::Idle),
        };
        let is_slow = (self.0.iter()).any(|(pattern, most)| ran > *most && applies(pattern));
        is_slow.then(|| Slow {
            start_ns: interval.first.start_ns,
            cause: match interval.name {
                Name::UNNAMED => format!("a task {verb} {ran:.1?}"),
                _ => format!("`{name}` {verb} {ran:.1?}"),
            },
        })
    }
}

/// The interval that an event ended, and how long it ran.
struct Ended(Option<(Interval, u64)>);

impl Consumer for Ended {
    type Note = IsReported;

    fn end(&mut self, interval: &Interval, &is_reported: &bool, times: Result<Times, Reason>) {
        if let (Ok(times), false) = (times, is_reported) {
            self.0 = Some((*interval, times.running_ns));
        }
    }
}

impl Stopwatch {
    pub fn new(limits: &[LatencyLimit], patience_ns: u64) -> Self {
        let compile =
            |limit: &LatencyLimit| (limit.name.as_deref().map(WildMatch::new), limit.most);
        Self {
            limits: Limits(limits.iter().map(compile).collect()),
            patience_ns,
            pipeline: Pipeline::new(Selection::default()),
        }
    }

    /// Events must come in time order.
    pub fn see(&mut self, event: &Event<'_>) -> Option<Slow> {
        let mut ended = Ended(None);
        self.pipeline.event(event, None, &mut ended);
        let (interval, ran_ns) = ended.0?;
        (self.limits).judge(&interval, ran_ns, &self.pipeline.names, "took")
    }

    /// The oldest of those that are over their limit and show no sign of ending. None of them is
    /// reported again.
    pub fn overdue(&mut self, now_ns: u64) -> Option<Slow> {
        let old_ns = now_ns.checked_sub(self.patience_ns);
        let Pipeline {
            names,
            interner,
            pairer,
            ..
        } = &mut self.pipeline;
        let overdue = (pairer.under_way(now_ns))
            .filter(|(interval, _, is_reported)| {
                !**is_reported && Some(interval.first.start_ns) <= old_ns
            })
            .filter_map(|(interval, ran_ns, is_reported)| {
                let slow = (self.limits).judge(interval, ran_ns, names, "has not ended after");
                slow.inspect(|_| *is_reported = true)
            });
        let oldest = overdue.min_by_key(|slow| slow.start_ns);

        let mut excess = Excess::default();
        names.add_excess_to(&mut excess);
        interner.selection.directory.add_excess_to(&mut excess);
        pairer.add_excess_to(&mut excess);
        if pairer.count() > MOST_FOLLOWED || !excess.0.is_empty() {
            self.pipeline = Pipeline::new(Selection::default());
        }
        oldest
    }
}
