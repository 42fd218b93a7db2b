//! What the pairer tells those who use its results.

use super::interned::Interned;
use super::interval::{
    Departure, Interval, IntervalId, Queue, Reason, Segment, SegmentEnd, Times, Waits,
};

/// An analysis, an export, or anything else that needs to know what events mean.
///
/// Calls come in time order. A task goes through [`queue`](Self::queue) and [`start`](Self::start).
/// Then it, like a span, is [`enter`](Self::enter)ed and [`leave`](Self::leave)s once for each
/// segment, and has exactly one [`end`](Self::end). Intervals are shown whether or not they are
/// selected, since those that are left out still keep a worker busy.
#[expect(unused_variables, reason = "the names say what each call is given")]
pub trait Consumer {
    /// What it wants kept with each open interval and transfer, in place of a table of its own.
    type Note: Default;

    /// Shows every event, before anything that follows from it.
    fn event(&mut self, event: &Interned) {}

    /// A task that has not started moved on. It leaves the queues when it starts or is retired.
    fn queue(
        &mut self,
        event: &Interned,
        task: IntervalId,
        from: Option<Queue>,
        to: Option<Queue>,
    ) {
    }

    fn start(&mut self, task: &Interval, waits: &Waits) {}

    /// `outer` is the note of the interval around it on its thread.
    fn enter(
        &mut self,
        interval: &Interval,
        segment: &Segment,
        note: &mut Self::Note,
        outer: Option<&Self::Note>,
    ) {
    }

    fn leave(
        &mut self,
        interval: &Interval,
        segment: &Segment,
        note: &Self::Note,
        end: SegmentEnd,
    ) {
    }

    fn end(&mut self, interval: &Interval, note: &Self::Note, times: Result<Times, Reason>) {}

    /// An event ended an interval that was not seen to begin.
    fn stray(&mut self, event: &Interned, id: IntervalId, reason: Reason) {}

    /// Shows a switch or a sample with what its thread is running, the innermost first.
    fn observe<'a>(
        &mut self,
        event: &Interned,
        running: impl Iterator<Item = (&'a Interval, &'a Segment)>,
    ) {
    }

    /// Shows a selected transfer. Returning a note asks for exactly one call of `arrive`.
    fn depart(&mut self, departure: &Departure) -> Option<Self::Note> {
        None
    }

    fn arrive(&mut self, departure: &Departure, note: &Self::Note, time_ns: Result<u64, Reason>) {}
}
