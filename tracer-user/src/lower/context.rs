//! What an event is made from, and where it goes.

use std::borrow::Cow;
use std::io;

use trace_format::{Event, Kind, Source};
use tracer_plan::profile::{Field, Profile};

use super::Sink;
use super::names::Names;
use super::values::Values;

/// One action of one hit.
pub struct Context<'a, S> {
    pub pid: u32,
    pub profile: &'a Profile,
    pub profile_index: usize,
    pub values: &'a Values<'a>,
    pub names: &'a mut Names,
    pub sink: &'a mut S,
}

impl<'a, S: Sink> Context<'a, S> {
    #[inline(always)]
    pub fn text(&mut self, field: Field) -> Option<Cow<'a, str>> {
        let literal = self.values.literal(field).map(Cow::Borrowed);
        literal.or_else(|| self.values.text(field, self.names))
    }

    #[inline]
    pub fn emit(&mut self, kind: Kind<'_>) -> io::Result<()> {
        self.sink.event(&self.event(kind))
    }

    pub fn event<'k>(&self, kind: Kind<'k>) -> Event<'k>
    where
        'a: 'k,
    {
        let source = Source {
            pid: self.pid,
            tid: self.values.hit.tid,
            runtime: &self.profile.name,
        };
        Event {
            time_ns: self.values.hit.time_ns,
            source,
            kind,
        }
    }
}
