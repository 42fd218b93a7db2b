//! Finds the instructions that the profiles name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::bind::{Arguments, Binder};
use super::{Action, Diagnostic, Location, Need, ProbeId, Role, RuntimeTable, sites};
use crate::arch::x86_64;
use crate::elf::usdt::Note;
use crate::elf::{Binary, FunctionPart, SymbolKind};
use crate::expr::{Atom, Expr};
use crate::profile::{EventKind, Field, NumberFormat, Pattern, ProbePoint, Profile, Value};

#[derive(Default)]
pub struct Requests {
    /// At the first instruction of a function.
    pub entries: BTreeMap<Location, Request>,
    /// Anywhere else.
    pub marks: BTreeMap<Location, Request>,
    pub tables: Vec<RuntimeTable>,
    pub diagnostics: Vec<Diagnostic>,
}

/// What is wanted of one instruction, in terms of the registers there.
#[derive(Default)]
pub struct Request {
    pub label: String,
    pub semaphore: Option<u64>,
    pub actions: Vec<Action>,
}

impl Request {
    /// Whether some action is finished by the function's return.
    pub fn awaits_return(&self) -> bool {
        self.actions.iter().any(awaits_return)
    }
}

pub fn awaits_return(action: &Action) -> bool {
    matches!(
        action.role,
        Role::Event { at_exit: true, .. }
            | Role::Event {
                kind: EventKind::Span,
                ..
            }
    )
}

impl Requests {
    pub fn gather(&mut self, profiles: &[Profile], index: usize, binary: &Arc<Binary>) {
        let defines = |name: &String| binary.lookup(name).next().is_some();
        for (profile_index, profile) in profiles.iter().enumerate() {
            if !profile.detect.iter().all(defines) {
                continue;
            }
            if !profile.detect.is_empty() {
                self.diagnostics.push(Diagnostic::Detected(profile_index));
            }
            let diagnostics_before = self.diagnostics.len();
            let (mut tables, mut other_builds) = (Vec::new(), Vec::new());
            for (probe_index, probe) in profile.probes.iter().enumerate() {
                let origin = ProbeId {
                    profile: profile_index,
                    probe: probe_index,
                };
                if probe
                    .binary
                    .as_ref()
                    .is_some_and(|it| !it.matches_binary(binary))
                {
                    continue;
                }
                if !probe.only_with.iter().all(defines) || probe.only_without.iter().any(defines) {
                    other_builds.push(Diagnostic::ForOtherBuilds(origin));
                    continue;
                }
                let binder = Binder {
                    binary,
                    profile,
                    probe,
                    origin,
                };
                let mut search = Search {
                    requests: self,
                    binder: &binder,
                    index,
                };
                match &probe.point {
                    ProbePoint::Function(pattern) => search.functions(pattern),
                    ProbePoint::Calls(name) => search.calls(name),
                    ProbePoint::Usdt { provider, name } => search.usdt(provider, name),
                    ProbePoint::Site(name) => search.layout_sites(name),
                    ProbePoint::Rows(count) => tables.push((binder, count)),
                }
            }
            // A table belongs to the binary that has the profile's probes.
            if self.diagnostics.len() > diagnostics_before {
                self.diagnostics.append(&mut other_builds);
                for (binder, count) in tables {
                    let table = self.table(&binder, binary, count);
                    self.note(binder.origin, table.as_ref().err().cloned());
                    self.tables.extend(table);
                }
            }
        }
    }

    fn table(
        &mut self,
        binder: &Binder<'_>,
        binary: &Arc<Binary>,
        count: &Expr,
    ) -> Result<RuntimeTable, String> {
        let none = &|_| Err("a table has no arguments".to_owned());
        let row = binder.action("", none, &mut self.diagnostics)?;
        let count = Value::Number(binder.bind(count, none)?, NumberFormat::Unsigned);
        let count = Action {
            role: row.role,
            need: Need::Always,
            when: Vec::new(),
            fields: vec![(Field::Value, count)],
        };
        Ok(RuntimeTable {
            binary: binary.clone(),
            count: sites::compile(0, &[count])?,
            row: sites::compile(0, &[row])?,
        })
    }

    fn note(&mut self, origin: ProbeId, failure: Option<String>) {
        self.diagnostics
            .push(failure.map_or(Diagnostic::Found(origin), |reason| {
                Diagnostic::Refused(origin, reason.into())
            }));
    }
}

/// The search for one probe in one binary.
struct Search<'a> {
    requests: &'a mut Requests,
    binder: &'a Binder<'a>,
    index: usize,
}

impl Search<'_> {
    fn functions(&mut self, pattern: &Pattern) {
        let mut reads_arguments = !self.binder.probe.when.is_empty();
        for (_, value) in &self.binder.probe.fields {
            let _ = value.try_map::<_, ()>(&mut |expr, _| {
                reads_arguments |= expr
                    .contains(|it| matches!(it, Atom::Arg(_) | Atom::Register(_) | Atom::Result));
                Ok(())
            });
        }
        for (symbol, label) in pattern.functions(self.binder.binary) {
            let action = if symbol.kind == SymbolKind::Resolver {
                Err(format!(
                    "`{label}` is an IFUNC, whose code is chosen at load: probe that code by its own name, which debug symbols give"
                ))
            } else if reads_arguments
                && symbol.name().part == FunctionPart::Clone
                && *symbol.linker_name != *pattern.as_str()
            {
                Err(format!(
                    "`{}` is a copy of `{label}` whose arguments the compiler rearranged: name it in full to probe it as it is",
                    symbol.linker_name
                ))
            } else if reads_arguments && self.binder.binary.is_go_function(symbol) {
                Err(format!(
                    "`{label}` is Go, whose arguments cannot be read: name it without any"
                ))
            } else {
                self.action(&label, &|n| Ok(x86_64::argument(n)))
            };
            self.add(true, symbol.address, &label, action);
        }
    }

    fn calls(&mut self, name: &str) {
        let binary = self.binder.binary;
        let symbols = binary.symbols();
        if symbols.function(name).is_none() && !symbols.imports().iter().any(|it| **it == *name) {
            return;
        }
        for call in binary.calls_of(name) {
            let is_call = call.is_call_near() || call.is_call_near_indirect();
            let argument = |n| {
                Ok(if is_call {
                    x86_64::before_call(&x86_64::argument(n))
                } else {
                    x86_64::argument(n)
                })
            };
            let action = self
                .action(name, &argument)
                .and_then(|it| Ok(it.only_when(x86_64::taken(&call)?)));
            self.add(false, call.ip(), name, action);
        }
    }

    fn usdt(&mut self, provider: &Pattern, name: &Pattern) {
        let binary = self.binder.binary;
        for note in binary
            .usdt_notes()
            .iter()
            .filter(|it| provider.matches(&it.provider) && name.matches(&it.name))
        {
            let label = format!("{}:{}", note.provider, note.name);
            let argument = |n: u8| match note.operands.get(usize::from(n)) {
                Some(operand) => binary.usdt_argument(operand).map(|it| it.value),
                None => Err(format!("{label} has {} arguments", note.operands.len())),
            };
            let action = self
                .action(&label, &argument)
                .map(|action| self.with_all_arguments(action, note));
            if let Some(request) = self.add(false, note.address, &label, action) {
                request.semaphore = note.semaphore;
            }
        }
    }

    /// An instant that names no arguments gets those of the note.
    fn with_all_arguments(&mut self, mut action: Action, note: &Note) -> Action {
        if self.binder.probe.event != EventKind::Instant || action.field(Field::Args).is_some() {
            return action;
        }
        for operand in &note.operands {
            let value = match self.binder.binary.usdt_argument(operand) {
                Ok(it) if it.is_float => Value::Number(
                    it.value,
                    if it.bytes == 4 {
                        NumberFormat::F32
                    } else {
                        NumberFormat::F64
                    },
                ),
                Ok(it) => Value::Number(
                    it.value,
                    if it.is_signed {
                        NumberFormat::Signed
                    } else {
                        NumberFormat::Unsigned
                    },
                ),
                Err(reason) => {
                    self.requests.diagnostics.push(Diagnostic::UnknownField(
                        self.binder.origin,
                        Field::Args,
                        reason,
                    ));
                    Value::Unknown
                }
            };
            action.fields.push((Field::Args, value));
        }
        action
    }

    fn layout_sites(&mut self, name: &str) {
        let layout = self
            .binder
            .profile
            .layout
            .ok_or_else(|| "a `site` needs a `layout`".to_owned());
        match layout.and_then(|it| (it.sites)(self.binder.binary, name)) {
            Err(reason) => self.requests.note(self.binder.origin, Some(reason)),
            Ok(sites) => {
                for site in sites {
                    let argument = |n: u8| {
                        site.args
                            .get(usize::from(n))
                            .cloned()
                            .ok_or_else(|| format!("the site has no arg{n}"))
                    };
                    let action = self
                        .action(name, &argument)
                        .map(|it| it.only_when(site.when));
                    self.add(false, site.address, name, action);
                }
            }
        }
    }

    fn action(&mut self, label: &str, arguments: Arguments<'_>) -> Result<Action, String> {
        self.binder
            .action(label, arguments, &mut self.requests.diagnostics)
    }

    fn add(
        &mut self,
        is_entry: bool,
        address: u64,
        label: &str,
        action: Result<Action, String>,
    ) -> Option<&mut Request> {
        let binary = self.binder.binary;
        let action = action.and_then(|it| {
            binary
                .is_code(address)
                .then_some(it)
                .ok_or_else(|| format!("`{label}` is not in the code of {binary}"))
        });
        self.requests
            .note(self.binder.origin, action.as_ref().err().cloned());
        let action = action.ok()?;

        let requests = if is_entry {
            &mut self.requests.entries
        } else {
            &mut self.requests.marks
        };
        let request = requests.entry((self.index, address)).or_default();
        // Two globs, or two aliases, may name one function, which must still count once.
        let is_named_by_user = self.binder.profile.name.is_empty();
        let is_repeat = |known: &&mut Action| is_named_by_user && is_same_request(known, &action);
        match request.actions.iter_mut().find(is_repeat) {
            Some(known) if action.need == Need::Always => known.need = Need::Always,
            Some(_) => {}
            None => {
                label.clone_into(&mut request.label);
                request.actions.push(action);
            }
        }
        Some(request)
    }
}

fn is_same_request(a: &Action, b: &Action) -> bool {
    let essence = |action: &Action| match action.role {
        Role::Event { origin, kind, .. } => Some((origin.profile, kind)),
        _ => None,
    };
    let unnamed = |action: &Action| {
        Vec::from_iter(
            action
                .fields
                .iter()
                .filter(|(field, _)| *field != Field::Name)
                .cloned(),
        )
    };
    essence(a) == essence(b) && unnamed(a) == unnamed(b)
}
