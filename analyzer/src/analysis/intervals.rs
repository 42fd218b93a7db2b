//! Pairs the events of tasks and spans into durations, and sets aside those in doubt.

use super::Options;
use super::activity::Use;
use super::followers::{Followers, Stint};
use super::latencies::Outcomes;
use super::nesting::Thread;
use super::report::{Metric, Reason};
use super::roster::RawId;
use super::step::TaskName;
use super::tree::BranchId;
use crate::model::limits::{self, Bounded, Excess};
use crate::model::{LatestLoss, Name, Recording, SourceId};

/// A task's body or a span. The two are numbered apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntervalId {
    pub source: SourceId,
    pub metric: Metric,
    pub number: u64,
}

/// What is known of an interval when it begins.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub id: IntervalId,
    pub name: Name,
    /// Of a span.
    pub state: Option<Name>,
    /// `None` for a span that says nothing of how its worker is used.
    pub usage: Option<Use>,
    pub start_ns: u64,
    pub thread: Thread,
    pub worker: RawId,
    /// Whether its name and its worker pass the filter.
    pub is_chosen: bool,
    /// Whether its start does too.
    pub is_counted: bool,
}

impl Interval {
    /// A task that passes the filter.
    pub fn new(id: IntervalId, name: Name, thread: Thread, worker: RawId, start_ns: u64) -> Self {
        Self {
            id,
            name,
            state: None,
            usage: Some(Use::Executing),
            start_ns,
            thread,
            worker,
            is_chosen: true,
            is_counted: true,
        }
    }
}

/// How long an interval ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub running_ns: u64,
    pub self_ns: u64,
    /// Less the tasks and the waits inside it.
    pub work_ns: u64,
}

/// A task that has not started.
#[derive(Clone, Debug, Default)]
pub struct Waiting {
    pub name: Option<TaskName>,
    pub ready_ns: Option<u64>,
}

#[derive(Clone, Debug)]
struct Open {
    interval: Interval,
    /// When it last began, was suspended or was resumed.
    changed_ns: u64,
    /// `None` while suspended.
    stint: Option<Stint>,
    branch: Option<BranchId>,
    times: Times,
    out_of_order: bool,
}

impl Open {
    /// Ends the current segment, whether it ran or was suspended.
    #[inline(always)]
    fn pause(&mut self, now_ns: u64, loss: LatestLoss, followers: &mut Followers) {
        self.out_of_order |= now_ns < self.changed_ns;
        if let Some(stint) = self.stint.take() {
            let more = followers.leave(&self.interval, stint, self.changed_ns..now_ns, loss);
            let times = &mut self.times;
            times.running_ns = times.running_ns.saturating_add(more.running_ns);
            times.self_ns = times.self_ns.saturating_add(more.self_ns);
            times.work_ns = times.work_ns.saturating_add(more.work_ns);
        }
        self.changed_ns = now_ns;
    }

    #[inline(always)]
    fn conclude(
        &self,
        verdict: Result<Times, Reason>,
        outcomes: &mut Outcomes,
        followers: &mut Followers,
    ) {
        let interval = &self.interval;
        if interval.is_counted {
            match verdict {
                Ok(times) => outcomes.run(interval, times),
                Err(reason) => outcomes.reject(interval.id.source, interval.id.metric, reason),
            }
            followers.conclude(interval, self.branch, verdict.ok());
        }
    }
}

#[derive(Clone, Debug)]
pub struct Intervals {
    waiting: Bounded<IntervalId, Waiting>,
    open: Bounded<IntervalId, Open>,
    loss: LatestLoss,
    pub followers: Followers,
    pub outcomes: Outcomes,
}

impl Intervals {
    pub fn new(options: &Options, followers: Followers) -> Self {
        Self {
            waiting: Bounded::new(limits::WAITING_TASKS),
            open: Bounded::new(limits::OPEN_INTERVALS),
            loss: LatestLoss::default(),
            followers,
            outcomes: Outcomes::new(options.group_by),
        }
    }

    #[cold]
    pub fn interrupt(&mut self, now_ns: u64, loss: LatestLoss) {
        self.loss = loss;
        self.followers.activity.interrupt(now_ns, loss.0);
    }

    pub fn submit(&mut self, task: IntervalId, name: Option<TaskName>) {
        let before = self.waiting.count();
        if let Some(entry) = self.waiting.entry(task) {
            entry.or_default().name = name;
            if self.waiting.count() > before {
                self.followers.activity.submit();
            }
        }
    }

    #[inline]
    pub fn ready(&mut self, task: IntervalId, now_ns: u64) {
        let before = self.waiting.count();
        // A suspended task may pass through a queue again.
        if self.open.get(&task).is_none()
            && let Some(entry) = self.waiting.entry(task)
            && let first @ None = &mut entry.or_default().ready_ns
        {
            *first = Some(now_ns);
            let was_submitted = self.waiting.count() == before;
            self.followers.activity.enqueue(task.source, was_submitted);
        }
    }

    /// Ends the wait of a task that starts, or that had no body to start.
    #[inline(always)]
    pub fn dequeue(&mut self, task: IntervalId) -> Waiting {
        let waiting = self.waiting.remove(&task);
        if let Some(waiting) = &waiting {
            (self.followers.activity).dequeue(task.source, waiting.ready_ns.is_some());
        }
        waiting.unwrap_or_default()
    }

    /// Measures the time from `since_ns` to a task's start.
    #[inline(always)]
    pub fn wait(&mut self, task: &Interval, metric: Metric, since_ns: Option<u64>) {
        self.outcomes.wait(task, metric, since_ns, self.loss);
    }

    #[inline(always)]
    pub fn begin(&mut self, interval: Interval) {
        let now_ns = interval.start_ns;
        if self.open.get(&interval.id).is_some() {
            self.abandon(interval.id, Reason::NoEnd, now_ns);
        }
        if let Some(entry) = self.open.entry(interval.id) {
            let mut branch = None;
            let stint = self.followers.enter(
                &interval,
                interval.thread,
                interval.worker,
                now_ns,
                &mut branch,
            );
            entry.set(Open {
                interval,
                changed_ns: now_ns,
                stint: Some(stint),
                branch,
                times: Times::default(),
                out_of_order: false,
            });
        }
    }

    pub fn suspend(&mut self, task: IntervalId, now_ns: u64) {
        if let Some(open) = self.open.get_mut(&task) {
            open.out_of_order |= open.stint.is_none();
            open.pause(now_ns, self.loss, &mut self.followers);
        }
    }

    pub fn resume(&mut self, task: IntervalId, thread: Thread, worker: RawId, now_ns: u64) {
        if let Some(open) = self.open.get_mut(&task) {
            open.out_of_order |= open.stint.is_some();
            open.pause(now_ns, self.loss, &mut self.followers);
            open.stint = Some((self.followers).enter(
                &open.interval,
                thread,
                worker,
                now_ns,
                &mut open.branch,
            ));
        }
    }

    /// `is_stray_counted` says whether the event passes the filter, should it have no beginning.
    #[inline(always)]
    pub fn end(&mut self, id: IntervalId, now_ns: u64, is_stray_counted: bool) {
        let Some(open) = self.open.get_mut(&id) else {
            if is_stray_counted {
                self.outcomes.reject(id.source, id.metric, Reason::NoStart);
            }
            return;
        };
        open.pause(now_ns, self.loss, &mut self.followers);
        let verdict = if self.loss.spoils(open.interval.start_ns) {
            Err(Reason::InGap)
        } else if open.out_of_order {
            Err(Reason::OutOfOrder)
        } else {
            Ok(open.times)
        };
        open.conclude(verdict, &mut self.outcomes, &mut self.followers);
        self.open.remove(&id);
    }

    pub fn unwind(&mut self, span: IntervalId, now_ns: u64, is_stray_counted: bool) {
        if self.open.get(&span).is_some() {
            self.abandon(span, Reason::Unwound, now_ns);
        } else if is_stray_counted {
            (self.outcomes).reject(span.source, span.metric, Reason::Unwound);
        }
    }

    #[cold]
    fn abandon(&mut self, id: IntervalId, reason: Reason, now_ns: u64) {
        let Some(mut open) = self.open.remove(&id) else {
            return;
        };
        if let Some(stint) = open.stint.take() {
            self.followers.abandon(&open.interval, stint, now_ns);
        }
        open.conclude(Err(reason), &mut self.outcomes, &mut self.followers);
    }

    /// What was still running has kept its worker busy until the end, but has no duration.
    pub fn finish(mut self, recording: &Recording, excess: &mut Excess) -> (Outcomes, Followers) {
        excess.add(self.waiting.excess());
        let (end_ns, loss) = (recording.end_ns(), recording.losses.latest());
        if loss != self.loss {
            self.interrupt(end_ns, loss);
        }
        self.followers.activity.advance(end_ns);
        let unended = std::mem::replace(&mut self.open, Bounded::new(limits::OPEN_INTERVALS));
        for (_, mut open) in unended.finish(excess) {
            open.pause(end_ns, self.loss, &mut self.followers);
            open.conclude(Err(Reason::NoEnd), &mut self.outcomes, &mut self.followers);
        }
        (self.outcomes, self.followers)
    }
}
