//! How far the doubt of a loss reaches. Its source and its times say so.

use crate::{Event, Kind, Source};

/// What may be paired wrongly for want of the lost events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LossScope {
    /// Nothing: only the lost event's own value is missing, as with a steal or a dependency.
    Value,
    /// What is open on the thread of the source.
    Thread,
    /// What is open in the process of the source.
    Process,
    /// What is open in any process.
    Trace,
}

impl<'a> Event<'a> {
    /// `None` unless this is a [`Kind::Loss`].
    pub fn loss_scope(&self) -> Option<LossScope> {
        let Kind::Loss { until_ns, .. } = self.kind else {
            return None;
        };
        Some(match self.source {
            Source { pid: 0, .. } => LossScope::Trace,
            _ if until_ns < self.time_ns => LossScope::Value,
            Source {
                tid: 1..,
                runtime: "",
                ..
            } if until_ns == self.time_ns => LossScope::Thread,
            _ => LossScope::Process,
        })
    }

    /// Stands for one event of probe `site` that could not be made.
    #[doc(hidden)]
    pub fn lost(time_ns: u64, source: Source<'a>, site: Option<u32>, scope: LossScope) -> Self {
        let (source, until_ns) = match scope {
            LossScope::Value => (source, 0),
            LossScope::Thread => (
                Source {
                    runtime: "",
                    ..source
                },
                time_ns,
            ),
            LossScope::Process => (Source { tid: 0, ..source }, time_ns),
            LossScope::Trace => (Source::default(), time_ns),
        };
        let kind = Kind::Loss {
            until_ns,
            site,
            count: Some(1),
        };
        Self {
            time_ns,
            source,
            kind,
        }
    }
}
