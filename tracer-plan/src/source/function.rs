//! All that the source says of one function of the program, so that its frames need no more reading.

use std::ops::Range;

use super::module::{Module, Scope};
use super::rules::Owner;
use super::{callers, names};
use crate::elf::{Declaration, Line};

/// The rest of a function with more scopes than this has no lines.
const MAX_SCOPES: usize = 1 << 16;

/// To name a frame by its callers, all of its binary's code is decoded, if there is at most this much.
const MAX_DECODED_BYTES: u64 = 16 << 20;

pub struct Function {
    /// The function itself, at the line where it is declared.
    pub own: Scope,
    /// The program's functions that were inlined into it, each at the line where it is declared, and
    /// with whether it is a lambda or the like.
    pub(super) inlined: Vec<(Scope, bool)>,
    pub(super) is_call_operator: bool,
    /// Where each row begins, and its part of `scopes`.
    rows: Vec<(u64, Range<usize>)>,
    scopes: Vec<Scope>,
}

/// A function of a nest, as it is declared.
#[derive(Clone)]
struct Declared {
    /// `None` for a body that clang outlined, and then inlined into its own wrapper.
    scope: Option<Scope>,
    line: Option<Line>,
    is_call_operator: bool,
}

impl Function {
    pub fn read(module: &Module, addresses: Range<u64>) -> Self {
        let mut function = Self::by_symbol(module, addresses.start);
        let code = module.binary.code_segments().map(|code| &code.addresses);
        let is_quick = code.map(|code| code.end - code.start).sum::<u64>() <= MAX_DECODED_BYTES;
        if !function.own.is_named && function.own.owner == Owner::Program && is_quick {
            let by_callers = || {
                let callers = callers::nearest_named(module, addresses.start);
                let is_sound = callers.names.len() == 1 && !callers.is_partial;
                callers.names.into_iter().find(|_| is_sound)
            };
            let stated = callers::stated_location(module, addresses.start);
            if let Some(name) = stated.map(|stated| stated.function).or_else(by_callers) {
                function.own.name = names::shortened(&name).into();
            }
        }
        function.read_lines(module, addresses);
        function
    }

    pub(super) fn by_symbol(module: &Module, address: u64) -> Self {
        Self {
            own: module.scope(address),
            inlined: Vec::new(),
            is_call_operator: false,
            rows: Vec::new(),
            scopes: Vec::new(),
        }
    }

    /// The scopes that `address` lies in, outermost first, each at the line that it has reached.
    pub fn scopes_at(&self, address: u64) -> Vec<Scope> {
        let before = &self.rows[..self.rows.partition_point(|(start, _)| *start <= address)];
        match before.last().filter(|(_, part)| !part.is_empty()) {
            Some((_, part)) => self.scopes[part.clone()].to_vec(),
            None => vec![Scope {
                line: None,
                ..self.own.clone()
            }],
        }
    }

    /// The lambda that this function was instantiated for, if it is a library's and has one inlined.
    pub fn lambda(&self) -> Option<&Scope> {
        let lambdas = self.inlined.iter().filter(|(_, is_lambda)| *is_lambda);
        let first = lambdas
            .map(|(scope, _)| scope)
            .min_by_key(|scope| &scope.line);
        first.filter(|_| self.own.owner != Owner::Program)
    }

    /// How much there is to keep.
    pub fn scope_count(&self) -> usize {
        1 + self.inlined.len() + self.scopes.len()
    }

    pub(super) fn read_lines(&mut self, module: &Module, addresses: Range<u64>) {
        if self.own.owner != Owner::Program {
            return;
        }
        let declare = |declaration| Declared::new(module, declaration);
        let add = |start, nest: &[_]| self.add_row(module, start, nest);
        module.with_lines(|lines| lines.for_each_row(addresses, declare, add));
    }

    /// Returns whether there is room for another.
    fn add_row(&mut self, module: &Module, start: u64, nest: &[(Declared, Option<Line>)]) -> bool {
        let (first, has_room) = (self.scopes.len(), self.scopes.len() < MAX_SCOPES);
        if let Some(((outermost, line), inlined)) = nest.split_first().filter(|_| has_room) {
            if self.rows.is_empty() {
                self.declare(module, outermost, line.as_ref());
            }
            self.scopes.push(Scope {
                line: line.clone(),
                ..self.own.clone()
            });
            for (declared, line) in inlined {
                self.add_inlined(declared, line.clone(), first);
            }
        }
        self.rows.push((start, first..self.scopes.len()));
        has_room
    }

    fn declare(&mut self, module: &Module, declared: &Declared, first_line: Option<&Line>) {
        if let Some(scope) = declared.scope.as_ref().filter(|_| !self.own.is_named) {
            self.own.name = scope.name.clone();
        }
        self.own.line.clone_from(&declared.line);
        self.is_call_operator = declared.is_call_operator;
        if let Some(line) = declared.line.as_ref().or(first_line) {
            self.own.owner = match module.rules.owner_of_file(&line.file) {
                // It may be all that a thread runs, as a template that starts one is.
                Owner::System => Owner::Library,
                owner => owner,
            };
        }
    }

    /// Of a run of headers' functions only the first is kept, unless a later one is an entry point.
    fn add_inlined(&mut self, declared: &Declared, line: Option<Line>, first: usize) {
        let Some(outer) = self.scopes[first..].last_mut() else {
            return;
        };
        let Some(scope) = &declared.scope else {
            outer.line = line;
            return;
        };
        let is_own = scope.owner == Owner::Program;
        let is_outermost = || {
            self.scopes[first..]
                .iter()
                .all(|outer| outer.owner != Owner::Program)
        };
        let is_listed = |(known, _): &(Scope, bool)| known.line == scope.line;
        if is_own && is_outermost() && !self.inlined.iter().any(is_listed) {
            self.inlined
                .push((scope.clone(), declared.is_call_operator));
        }
        let outer_owner = self.scopes.last().map(|outer| outer.owner);
        if is_own || scope.purpose.is_some() || outer_owner != Some(scope.owner) {
            self.scopes.push(Scope {
                line,
                ..scope.clone()
            });
        }
    }
}

impl Declared {
    fn new(module: &Module, declaration: Declaration) -> Self {
        let Declaration {
            name,
            is_call_operator,
            line,
        } = declaration;
        let owner_of = |line: &Line| module.rules.owner_of_file(&line.file);
        let owner = line.as_ref().map_or(Owner::System, owner_of);
        let scope = |name: String| Scope {
            line: line.clone(),
            ..module.named_scope(&name, owner)
        };
        Self {
            scope: name.and_then(|name| names::authored(&name)).map(scope),
            line,
            is_call_operator,
        }
    }
}
