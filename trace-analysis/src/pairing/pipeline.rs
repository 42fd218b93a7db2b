//! Both halves of pairing on one thread, an event at a time.

use trace_format::Event;

use super::consumer::Consumer;
use super::filter::Selection;
use super::interned::Interned;
use super::interner::Interner;
use super::pairer::Pairer;
use crate::model::{Names, Recording};

#[derive(Clone, Debug)]
pub struct Pipeline<N> {
    pub names: Names,
    pub interner: Interner,
    pub pairer: Pairer<N>,
    /// This is empty between events.
    batch: Vec<Interned>,
}

impl<N: Default> Pipeline<N> {
    pub fn new(selection: Selection) -> Self {
        Self {
            names: Names::default(),
            interner: Interner::new(selection),
            pairer: Pairer::default(),
            batch: Vec::new(),
        }
    }

    /// Events must come in time order.
    #[inline]
    pub fn event(
        &mut self,
        event: &Event<'_>,
        damaged_ns: Option<u64>,
        consumer: &mut impl Consumer<Note = N>,
    ) {
        (self.interner).intern(event, damaged_ns, &mut self.names, &mut self.batch);
        self.pairer.pair(&mut self.batch, consumer);
    }

    /// Ends what is open, and notes in `recording` what was over a limit.
    pub fn finish(&mut self, recording: &mut Recording, consumer: &mut impl Consumer<Note = N>) {
        self.interner.finish(recording, &mut self.batch);
        self.pairer.pair(&mut self.batch, consumer);
        self.pairer.add_excess_to(&mut recording.excess);
    }
}

#[cfg(test)]
mod tests {
    use trace_format::{Kind, Source};

    use super::*;

    struct Nobody;

    impl Consumer for Nobody {
        type Note = ();
    }

    #[test]
    fn the_queue_of_an_ended_image_is_forgotten_and_no_other() {
        let (mut pipeline, mut time_ns) = (Pipeline::new(Selection::default()), 0);
        let mut see = |pid, kind| {
            let source = Source {
                pid,
                ..Source::default()
            };
            time_ns += 1;
            let event = Event {
                time_ns,
                source,
                kind,
            };
            pipeline.event(&event, None, &mut Nobody);
        };
        let submit = |task| Kind::TaskSubmit {
            task,
            name: None,
            priority: None,
        };
        see(1, submit(1));
        see(2, submit(1));
        see(1, Kind::ImageEnd { image: 0 });
        see(1, submit(1));
        (0..5000).for_each(|task| see(3, submit(task)));
        see(3, Kind::ImageEnd { image: 0 });
        assert_eq!(pipeline.pairer.count(), 2);
    }
}
