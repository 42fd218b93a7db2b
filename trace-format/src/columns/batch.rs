//! Events that outlive their cursor, so that one thread can decode them for another.

use super::{Events, Malformed};
use crate::{Arg, Event, Kind};

/// Consecutive events of a chunk.
pub struct Batch<'c> {
    /// The instants among them lack their arguments.
    events: Vec<Event<'c>>,
    args: Vec<Arg<'c>>,
    /// For each instant, where its arguments end.
    arg_ends: Vec<usize>,
}

impl<'c> Batch<'c> {
    /// Enough to hide the cost of handing them over, and few enough to stay in a core's cache.
    const EVENTS: usize = 2048;

    /// The next events, and whether more may follow. Those before a fault are kept.
    pub fn take(events: &mut Events<'c>) -> (Self, Result<bool, Malformed>) {
        let mut batch = Self {
            events: Vec::with_capacity(Self::EVENTS),
            args: Vec::new(),
            arg_ends: Vec::new(),
        };
        let has_more = batch.fill(events);
        (batch, has_more)
    }

    fn fill(&mut self, events: &mut Events<'c>) -> Result<bool, Malformed> {
        for _ in 0..Self::EVENTS {
            let Some(event) = events.next_without_args()? else {
                return Ok(false);
            };
            if let Kind::Instant { .. } = event.kind {
                self.args.extend(&events.args);
                self.arg_ends.push(self.args.len());
            }
            self.events.push(event);
        }
        Ok(true)
    }

    #[inline]
    pub fn try_for_each<E>(
        &self,
        mut visit: impl FnMut(&Event<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut ends, mut start) = (self.arg_ends.iter(), 0);
        for event in &self.events {
            let whole;
            visit(match event.kind {
                Kind::Instant { .. } if let Some(&end) = ends.next() => {
                    whole = event.with_args(&self.args[start..end]);
                    start = end;
                    &whole
                }
                _ => event,
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Encoder;
    use crate::{EventChunk, Source};

    #[test]
    fn instants_keep_their_own_arguments_across_batches() {
        let args = [Arg::Unsigned(1), Arg::Text("two"), Arg::Signed(-3)];
        let event = |n: usize| Event {
            time_ns: (n * n) as u64,
            source: Source::default(),
            kind: match args.get(n % 5..) {
                Some(args) => Kind::Instant { name: "f", args },
                None => Kind::TaskEnd { task: n as u64 },
            },
        };
        let (mut encoder, count) = (Encoder::default(), 2 * Batch::EVENTS + 7);
        (0..count).for_each(|n| encoder.push(&event(n)));
        let chunk = EventChunk {
            offset: 0,
            first_ns: 0,
            last_ns: 0,
            watermark_ns: 0,
            payload: encoder.take(),
        };

        let (mut events, mut seen) = (chunk.events().unwrap(), 0);
        for expects_more in [true, true, false] {
            let (batch, has_more) = Batch::take(&mut events);
            assert_eq!(has_more, Ok(expects_more));
            let Ok(()) = batch.try_for_each(|it| {
                assert_eq!(*it, event(seen));
                seen += 1;
                Ok::<_, std::convert::Infallible>(())
            });
        }
        assert_eq!(seen, count);
    }
}
