//! Gives the names in a probe's expressions their meaning at one place in one binary.

use super::{Action, Diagnostic, Need, ProbeId, Role};
use crate::elf::Binary;
use crate::expr::{Atom, Expr};
use crate::profile::{EventKind, Field, Probe, Profile, Value};

pub struct Binder<'a> {
    pub binary: &'a Binary,
    pub profile: &'a Profile,
    pub probe: &'a Probe,
    pub origin: ProbeId,
}

/// What `argN` means at a place.
pub type Arguments<'a> = &'a dyn Fn(u8) -> Result<Expr, String>;

impl Binder<'_> {
    /// A field that cannot be read becomes unknown, and a diagnostic, unless the event needs it.
    pub fn action(
        &self,
        label: &str,
        arguments: Arguments<'_>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Action, String> {
        let probe = self.probe;
        let mut fields = Vec::new();
        for (field, value) in &probe.fields {
            let bound = match value.try_map(&mut |expr, _| self.bind(expr, arguments)) {
                Ok(bound) => bound,
                Err(reason) if probe.event.fields().0.contains(field) || *field == Field::Task => {
                    return Err(reason);
                }
                Err(reason) => {
                    diagnostics.push(Diagnostic::UnknownField(self.origin, *field, reason));
                    Value::Unknown
                }
            };
            fields.push((*field, bound));
        }
        let needs_name = matches!(
            probe.event,
            EventKind::Span | EventKind::SpanBegin | EventKind::Instant | EventKind::Counter
        );
        if needs_name && fields.iter().all(|(field, _)| *field != Field::Name) {
            let state = fields.iter().find(|(field, _)| *field == Field::State);
            fields.push((
                Field::Name,
                state.map_or_else(|| Value::literal(label), |(_, it)| it.clone()),
            ));
        }
        Ok(Action {
            role: Role::Event {
                origin: self.origin,
                kind: probe.event,
                at_exit: probe.at_exit,
            },
            need: Need::of(self.origin.profile, self.profile, probe, label),
            when: probe
                .when
                .iter()
                .map(|it| it.try_map(|expr| self.bind(expr, arguments)))
                .collect::<Result<_, _>>()?,
            fields,
        })
    }

    pub fn bind(&self, expr: &Expr, arguments: Arguments<'_>) -> Result<Expr, String> {
        let bound = expr.try_replace(&mut |atom| match atom {
            Atom::Arg(n) => arguments(*n).map(Some),
            Atom::Row => Ok(Some(Expr::register(0))),
            Atom::Symbol(name) => self.binary.locate(name).map(Some),
            Atom::Layout(name, args) => {
                let layout = self
                    .profile
                    .layout
                    .ok_or_else(|| format!("`${name}` needs a `layout`"))?;
                let argument = |n: u8| {
                    let arg = args
                        .get(usize::from(n))
                        .ok_or_else(|| format!("`${name}` needs an argument"))?;
                    self.bind(arg, arguments)
                };
                self.bind(&(layout.value)(self.binary, name)?, &argument)
                    .map(Some)
            }
            _ => Ok(None),
        })?;
        if bound.is_opaque() {
            return Err(format!(
                "the value is not within a probe's reach in {}",
                self.binary
            ));
        }
        Ok(bound)
    }
}
