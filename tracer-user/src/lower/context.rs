//! Bundles one action of one hit with the names that it may look up, and the output for its event.

use std::borrow::Cow;

use trace_format::{Event, Kind, Source};
use tracer_plan::profile::{Field, Profile};

use super::names::Names;
use super::output::Output;
use super::values::{UNREADABLE, Values};

/// One action of one hit.
pub struct Context<'a> {
    pub pid: u32,
    pub profile: &'a Profile,
    pub profile_index: usize,
    pub values: &'a Values<'a>,
    pub names: &'a mut Names,
    pub output: &'a mut dyn Output,
}

impl<'a> Context<'a> {
    #[inline(always)]
    pub fn text(&mut self, field: Field) -> Option<Cow<'a, str>> {
        let literal = self.values.literal(field).map(Cow::Borrowed);
        literal.or_else(|| self.values.text(field, self.names))
    }

    /// The name of a task or a span, whose source is then looked up.
    #[inline(always)]
    pub fn name(&mut self) -> Option<Cow<'a, str>> {
        let name = self.text(Field::Name)?;
        if let Some(address) = self.values.code().filter(|_| name != UNREADABLE) {
            self.names.note_code(&name, address);
        }
        Some(name)
    }

    #[inline]
    pub fn emit(&mut self, kind: Kind<'_>) {
        self.output.event(&Event {
            time_ns: self.values.hit.time_ns,
            source: self.source(),
            kind,
        });
    }

    pub fn source(&self) -> Source<'a> {
        Source {
            pid: self.pid,
            tid: self.values.hit.tid,
            runtime: &self.profile.name,
        }
    }
}
