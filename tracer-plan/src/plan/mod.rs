//! Decides which instructions to probe and what to read there. It touches no process.
//!
//! [`requests`] finds what the profiles name, [`exits`] adds the ways out of functions, and
//! [`sites`] moves each probe to a cheap instruction and compiles its recipe.

mod bind;
mod diagnostics;
mod exits;
mod need;
mod requests;
mod sites;
mod suggest;

use std::sync::Arc;

use tracer_abi::Recipe;

pub use self::diagnostics::{Diagnostic, Diagnostics, ProbeId};
pub use self::need::{Need, Switch, Switches};
use self::requests::Requests;
pub use self::suggest::explain_miss;
use crate::arch::x86_64::Cost;
use crate::elf::Binary;
use crate::expr::{Condition, Expr};
use crate::profile::{EventKind, Field, Profile, Usage, Value};

pub struct Planner {
    pub profiles: Vec<Profile>,
    /// Whether probes may leave the instruction that they stand for.
    pub may_move: bool,
}

#[derive(Default)]
pub struct Plan {
    /// By binary, then by address.
    pub sites: Vec<Site>,
    pub tables: Vec<RuntimeTable>,
    pub diagnostics: Vec<Diagnostic>,
}

/// One probed instruction.
pub struct Site {
    pub binary: Arc<Binary>,
    pub address: u64,
    pub cost: Cost,
    /// The address of a USDT probe's semaphore.
    pub semaphore: Option<u64>,
    pub purpose: String,
    pub need: Need,
    pub reading: Reading,
}

/// Definitions that are read from memory: the row goes in slot 0, and the load bias in the
/// instruction pointer's.
pub struct RuntimeTable {
    pub binary: Arc<Binary>,
    /// Its one action has the number of rows as its `Value`.
    pub count: Reading,
    pub row: Reading,
}

/// What is read on a hit, and what it means.
pub struct Reading {
    pub recipe: Recipe,
    pub actions: Vec<Action<Operand>>,
}

#[derive(Clone, Debug)]
pub struct Action<V = Expr> {
    pub role: Role,
    pub need: Need,
    /// All of these must hold.
    pub when: Vec<Condition<V>>,
    pub fields: Vec<(Field, Value<V>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Event {
        origin: ProbeId,
        kind: EventKind,
        at_exit: bool,
    },
    /// The `events` after this belong to a call, whose return may be awaited.
    Enter { events: usize, awaits_return: bool },
    /// Whichever calls have this stack address are over.
    Return,
    /// The function's first instruction is next, as a turn of a loop and not as a new call.
    LoopBack,
    /// A function's first instruction is next, and its return will be its caller's too.
    TailCall,
}

/// Where a value is once the recipe has run.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Step(u8),
    /// A constant, or something of the function's result.
    Computed(Expr),
}

/// An instruction: the index of its binary in the process, and its address there.
type Location = (usize, u64);

impl Planner {
    /// Plans for the last `fresh` of a process's `binaries`. Tail calls may lead into the others.
    pub fn plan(&self, binaries: &[Arc<Binary>], fresh: usize) -> Plan {
        let mut requests = Requests::default();
        for (index, binary) in binaries.iter().enumerate().skip(binaries.len() - fresh) {
            requests.gather(&self.profiles, index, binary);
        }
        let exits = exits::find(binaries, binaries.len() - fresh, &mut requests);
        // A built-in runtime's functions are known to jump only to code that is no part of a task.
        requests.diagnostics.retain(|it| !matches!(it, Diagnostic::UnfollowedTailCall(origin, _) if self.profiles[origin.profile].layout.is_some()));
        sites::lay_out(self, binaries, requests, exits)
    }
}

impl<V> Action<V> {
    pub fn field(&self, field: Field) -> Option<&Value<V>> {
        self.fields
            .iter()
            .find(|(it, _)| *it == field)
            .map(|(_, value)| value)
    }

    pub fn origin(&self) -> Option<ProbeId> {
        match self.role {
            Role::Event { origin, .. } => Some(origin),
            _ => None,
        }
    }

    /// Converts every operand, always in the same order.
    fn try_map<W, E>(
        &self,
        map: &mut impl FnMut(&V, Usage) -> Result<W, E>,
    ) -> Result<Action<W>, E> {
        let when = self
            .when
            .iter()
            .map(|it| it.try_map(|value| map(value, Usage::Number)))
            .collect::<Result<_, _>>()?;
        let fields = self
            .fields
            .iter()
            .map(|(field, value)| Ok((*field, value.try_map(map)?)));
        Ok(Action {
            role: self.role,
            need: self.need.clone(),
            when,
            fields: fields.collect::<Result<_, _>>()?,
        })
    }
}

impl Action {
    fn need_of_all(actions: &[Self]) -> Need {
        Need::of_all(actions.iter().map(|it| &it.need))
    }

    /// Adds the condition under which a probe's instruction stands for the event.
    fn only_when(mut self, condition: Option<Condition>) -> Self {
        self.when.extend(condition);
        self
    }
}

impl Site {
    pub fn describe(&self, id: u32) -> trace_format::definition::Site {
        trace_format::definition::Site {
            id,
            purpose: self.purpose.clone(),
            location: self.binary.describe(self.address),
            file_offset: self.binary.file_offset(self.address).unwrap_or_default(),
            instruction: self.binary.disassemble(self.address),
            cost: self.cost.name().to_owned(),
            refused: None,
        }
    }
}
