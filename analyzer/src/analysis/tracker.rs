//! The second half of the hot path: follows each task and span of one file through its steps.

use super::Options;
use super::followers::Followers;
use super::graph::Tie;
use super::intervals::{Interval, IntervalId, Intervals};
use super::report::Metric;
use super::roster::RawId;
use super::step::{Action, Start, Step, TaskName};
use super::tally::{Links, count};
use crate::model::limits::{Bounded, TABLE_ROWS, WAITING_TASKS};
use crate::model::{Name, Names, Scope, SourceId};

#[derive(Clone, Copy, Debug, Default)]
pub struct Starts {
    pub all: u64,
    pub stolen: u64,
}

#[derive(Clone, Copy, Debug)]
struct Steal {
    time_ns: u64,
    thief: RawId,
    victim: RawId,
}

/// The steals of a task that has not started.
#[derive(Clone, Debug, Default)]
pub struct Theft {
    last_ns: u64,
    /// Those that count only if the task turns out to have a selected name.
    undecided: Vec<Steal>,
}

#[derive(Clone, Debug)]
pub struct Tracker {
    scope: Scope,
    unnamed: TaskName,
    pub intervals: Intervals,
    pub starts: Bounded<(SourceId, Name, RawId), Starts>,
    pub thefts: Bounded<(SourceId, u64), Theft>,
    /// Whether some steal did not say which task it took.
    pub has_anonymous_steals: bool,
    pub steals: Links,
}

impl Tracker {
    /// For one of `files` files.
    pub fn new(options: &Options, scope: Scope, names: &Names, files: usize) -> Self {
        Self {
            unnamed: TaskName::new(Name::UNNAMED, names),
            intervals: Intervals::new(options, Followers::new(options, &scope, files)),
            starts: Bounded::new(TABLE_ROWS),
            thefts: Bounded::new(WAITING_TASKS),
            has_anonymous_steals: false,
            steals: Bounded::new(TABLE_ROWS),
            scope,
        }
    }

    /// Leaves `steps` empty.
    pub fn take_all(&mut self, steps: &mut Vec<Step>) {
        for step in &*steps {
            self.take(step);
        }
        steps.clear();
    }

    #[inline(always)]
    fn take(&mut self, step: &Step) {
        let (intervals, now_ns) = (&mut self.intervals, step.time_ns);
        if let Action::Loss(loss) = step.action {
            intervals.interrupt(now_ns, loss);
        }
        intervals.followers.activity.advance(now_ns);
        match step.action {
            Action::Nothing | Action::Loss(_) => {}

            Action::Submit { task, name } => {
                intervals.submit(task, name);
                self.see(task);
            }
            Action::Ready(task) => intervals.ready(task, now_ns),
            Action::Start(ref start) => self.start(start, now_ns),
            Action::Suspend(task) => intervals.suspend(task, now_ns),
            Action::Resume {
                task,
                thread,
                worker,
            } => intervals.resume(task, thread, worker, now_ns),
            Action::Done(task) => {
                intervals.dequeue(task);
                self.thefts.remove(&(task.source, task.number));
                self.see(task);
            }

            Action::Begin {
                span,
                thread,
                name,
                state,
                usage,
                is_chosen,
            } => intervals.begin(Interval {
                state: Some(state),
                usage,
                is_chosen,
                is_counted: is_chosen && self.scope.has_time(now_ns),
                ..Interval::new(span, name, thread, None, now_ns)
            }),
            Action::End { id, is_selected } => intervals.end(id, now_ns, is_selected),
            Action::Unwind { span, is_selected } => intervals.unwind(span, now_ns, is_selected),

            Action::Tie(source, tie) => self.tie(source, tie),
            Action::Steal {
                source,
                thief,
                victim,
                task,
            } => {
                let steal = Steal {
                    time_ns: now_ns,
                    thief,
                    victim,
                };
                self.steal(source, steal, task);
            }
            Action::Copied(source, copy) => intervals.outcomes.copy(source, copy, now_ns),
        }
    }

    #[inline(always)]
    fn see(&mut self, task: IntervalId) {
        self.tie(task.source, Tie::Seen { task: task.number });
    }

    #[inline(always)]
    fn tie(&mut self, source: SourceId, tie: Tie) {
        if let Some(graph) = &mut self.intervals.followers.graph {
            graph.add(source, tie);
        }
    }

    #[inline(always)]
    fn start(&mut self, start: &Start, now_ns: u64) {
        let (id, worker) = (start.task, start.worker);
        self.see(id);
        let waiting = self.intervals.dequeue(id);
        let TaskName { name, is_selected } = start.name.or(waiting.name).unwrap_or(self.unnamed);
        let is_chosen = is_selected && start.is_in_place;
        let task = Interval {
            is_chosen,
            is_counted: is_chosen && self.scope.has_time(now_ns),
            ..Interval::new(id, name, start.thread, worker, now_ns)
        };
        let theft = self.thefts.remove(&(id.source, id.number));
        if task.is_counted {
            let spill = (id.source, Name::OTHER, None);
            let starts = self.starts.value_or_spill((id.source, name, worker), spill);
            starts.all += 1;
            (self.intervals).wait(&task, Metric::QueueWait, waiting.ready_ns);
            if let Some(theft) = &theft {
                starts.stolen += 1;
                (self.intervals).wait(&task, Metric::StealToStart, Some(theft.last_ns));
            }
        }
        if let Some(theft) = theft.filter(|_| is_selected) {
            (theft.undecided.into_iter()).for_each(|it| self.count_steal(id.source, it));
        }
        self.intervals.begin(task);
    }

    fn steal(&mut self, source: SourceId, steal: Steal, task: Option<u64>) {
        self.has_anonymous_steals |= task.is_none();
        let needs_name = !self.scope.filter.names.is_empty();
        if let Some(entry) = task.and_then(|task| self.thefts.entry((source, task))) {
            let theft = entry.or_default();
            theft.last_ns = steal.time_ns;
            theft.undecided.extend(needs_name.then_some(steal));
        }
        if !needs_name {
            self.count_steal(source, steal);
        }
    }

    fn count_steal(&mut self, source: SourceId, steal: Steal) {
        let link = (source, steal.thief, steal.victim);
        if self.scope.has_time(steal.time_ns) && self.scope.has_either(steal.thief, steal.victim) {
            count(&mut self.steals, link, None);
            if let Some(sketch) = &mut self.intervals.followers.sketch {
                sketch.steal(link, steal.time_ns);
            }
        }
    }
}
