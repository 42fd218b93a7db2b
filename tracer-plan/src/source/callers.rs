//! Names a function that has no name of its own, after the code that runs it.
//!
//! That is the code which calls it, or which hands it to a runtime as a region or a task. To store
//! its address for later is neither. From a caller with no name the search goes on up.

use std::collections::BTreeSet;

use trace_format::definition::Location;

use super::module::Module;
use super::{location_string, names};
use crate::arch::{self, Call};

/// The search gives up after this many functions without a name.
const MAX_VISITED: usize = 32;

#[derive(Default)]
pub struct Callers {
    /// The nearest named function on each path, of those that were followed.
    pub names: BTreeSet<String>,
    /// Whether there may be others.
    pub is_partial: bool,
}

/// The location string that goes with `body` when it is handed to libomp.
pub fn stated_location(module: &Module, body: u64) -> Option<Location> {
    let mut holders = module.binary.branches().holders(body);
    holders.find_map(|holder| {
        let ident = handover(module, holder, body)?.arguments[0]?;
        location_string::read(&module.binary, ident)
    })
}

pub fn nearest_named(module: &Module, function: u64) -> Callers {
    let (binary, mut callers) = (&module.binary, Callers::default());
    let (mut visited, mut next) = (vec![function], 0);
    while let Some(&function) = visited.get(next) {
        next += 1;
        let branches = binary.branches();
        let mut users = Vec::from_iter(branches.sources(function));
        let mut holders = branches.holders(function).peekable();
        callers.is_partial |=
            holders.peek().is_none() && (users.is_empty() || branches.is_pointed_to(function));
        for holder in holders.take(MAX_VISITED) {
            match handover(module, holder, function) {
                Some(_) => users.push(holder),
                None => callers.is_partial = true,
            }
        }
        for user in users {
            let symbol = binary.symbols().containing(user);
            let name = symbol.and_then(|symbol| names::authored(&symbol.linker_name));
            match (name, binary.function_range(user)) {
                (Some(name), _) => drop(callers.names.insert(name)),
                (None, Some(caller)) if visited.contains(&caller.start) => {}
                (None, Some(caller)) if visited.len() < MAX_VISITED => visited.push(caller.start),
                (None, _) => callers.is_partial = true,
            }
        }
    }
    callers
}

/// The call by which the function around `holder` passes `body` to a runtime.
fn handover(module: &Module, holder: u64, body: u64) -> Option<Call<'_>> {
    let calls = arch::calls_in(&module.binary, module.binary.function_range(holder)?);
    calls.into_iter().find(|call| {
        call.arguments.contains(&Some(body))
            && (module.name_of(call.callee)).is_some_and(|name| module.rules.is_of_a_runtime(&name))
    })
}
