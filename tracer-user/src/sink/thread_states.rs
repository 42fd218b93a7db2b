//! Keeps the latest switch of each thread, for a sink that has let events go.
//!
//! A thread may sleep or run all through what follows, and would then have no event in it.

use foldhash::HashMap;
use trace_format::{Event, Kind, Source};

/// What a stretch of the recording has changed.
#[derive(Clone, Default)]
pub struct ThreadStates {
    /// These go by pid and tid.
    latest: HashMap<(u32, u32), Latest>,
    /// What was known of these pids before the stretch no longer holds. 0 stands for all.
    voided: Vec<u32>,
}

#[derive(Clone, Default)]
struct Latest {
    state: State,
    /// The cause, the state and the stack of a sleep, each empty if absent. The room is used again.
    texts: [String; 3],
}

#[derive(Clone, Copy, Default)]
enum State {
    Running(Option<u32>),
    Runnable,
    Asleep,
    #[default]
    Ended,
}

impl ThreadStates {
    #[inline]
    pub fn see(&mut self, event: &Event<'_>) {
        let Source { pid, tid, .. } = event.source;
        let state = match event.kind {
            Kind::ThreadRun { cpu } => State::Running(cpu),
            Kind::ThreadPreempt {} | Kind::ThreadWake { .. } => State::Runnable,
            Kind::ThreadSleep { .. } => State::Asleep,
            Kind::ThreadEnd {} => State::Ended,
            Kind::KernelLoss { .. } | Kind::ImageEnd { .. } => {
                self.void(pid);
                return self.voided.push(pid);
            }
            _ => return,
        };
        let latest = self.latest.entry((pid, tid)).or_default();
        latest.state = state;
        if let Kind::ThreadSleep {
            cause,
            state,
            stack,
        } = event.kind
        {
            for (own, text) in latest.texts.iter_mut().zip([cause, state, stack]) {
                text.unwrap_or_default().clone_into(own);
            }
        }
    }

    /// Takes in the stretch that follows.
    pub fn advance(&mut self, next: &Self) {
        next.voided.iter().for_each(|pid| self.void(*pid));
        for (thread, latest) in &next.latest {
            match latest.state {
                State::Ended => self.latest.remove(thread),
                _ => self.latest.insert(*thread, latest.clone()),
            };
        }
    }

    /// The events that give each thread its state at `time_ns`.
    pub fn events(&self, time_ns: u64) -> impl Iterator<Item = Event<'_>> {
        let mut all = Vec::from_iter(&self.latest);
        all.sort_unstable_by_key(|(thread, _)| **thread);
        all.into_iter().filter_map(move |(&(pid, tid), latest)| {
            let texts = latest.texts.each_ref();
            let [cause, state, stack] = texts.map(|text| (!text.is_empty()).then_some(&**text));
            let kind = match latest.state {
                State::Running(cpu) => Kind::ThreadRun { cpu },
                State::Runnable => Kind::ThreadPreempt {},
                State::Asleep => Kind::ThreadSleep {
                    cause,
                    state,
                    stack,
                },
                State::Ended => return None,
            };
            let source = Source {
                pid,
                tid,
                runtime: "",
            };
            Some(Event {
                time_ns,
                source,
                kind,
            })
        })
    }

    pub fn bytes(&self) -> u64 {
        let texts = self.latest.values().flat_map(|latest| &latest.texts);
        let table = self.latest.capacity() * size_of::<((u32, u32), Latest)>();
        (table + texts.map(String::capacity).sum::<usize>()) as u64
    }

    fn void(&mut self, pid: u32) {
        self.latest.retain(|(own, _), _| pid != 0 && *own != pid);
    }
}
