//! Finds where a task, a region or a span was written, from an address that stands for it.
//!
//! The address may be that of a function, of a call in one, or of a location string of libomp's.

use std::collections::VecDeque;
use std::ops::Range;

use trace_format::definition::Location;

use super::function::Function;
use super::module::{Module, Scope};
use super::rules::Owner;
use super::{callers, location_string, names};
use crate::arch::{self, Callee};

/// How many functions of headers are searched for the one of the program's that they run.
const MAX_SEARCHED: usize = 512;

/// A stripped function with more named callers than this is named after none.
const MAX_CALLERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The function around the address, whoever wrote it.
    Function,
    /// The program's code that the function at the address runs, or the line of any other address.
    Code,
}

/// `name` is what the trace calls it. `None` if the address tells less than that.
pub fn locate(module: &Module, address: u64, subject: Subject, name: &str) -> Option<Location> {
    let binary = &module.binary;
    if !binary.is_code(address) {
        return location_string::read(binary, address);
    }
    let function = binary.function_range(address)?;
    if let Some(symbol) = binary.symbols().containing(address)
        && !(binary.folded_with(symbol, &symbol.name().readable())).is_empty()
    {
        return None;
    }
    let location = match subject {
        Subject::Function => read(module, function).own.location(),
        Subject::Code if function.start == address => body(module, function, name),
        Subject::Code => call(module, function, address),
    };
    let is_by_address = location.function.starts_with(&format!("{binary}+"));
    (location.line.is_some() || !is_by_address || location.function == name).then_some(location)
}

fn read(module: &Module, addresses: Range<u64>) -> Function {
    let mut function = Function::by_symbol(module, addresses.start);
    function.read_lines(module, addresses);
    function
}

fn body(module: &Module, addresses: Range<u64>, name: &str) -> Location {
    let (start, function) = (addresses.start, read(module, addresses.clone()));
    let symbol = module.binary.symbols().containing(start);
    let is_outlined = symbol.is_some_and(|symbol| names::is_outlined(&symbol.linker_name));
    if function.own.owner != Owner::Program
        && !is_outlined
        && let Some(scope) = programs_part(module, addresses)
    {
        return scope.location();
    }
    let mut own = function.own;
    if own.line.is_none() && module.owner == Owner::Program {
        own.line = module.with_lines(|lines| lines.opening_line(start));
    }
    let mut location = own.location();
    if let Some(author) = names::lambda_author(name).filter(|_| !is_outlined) {
        location.function = names::shortened(author);
    } else if !own.is_named {
        location = unnamed(module, start, location);
    }
    location
}

/// Completes the `location` of a function that no symbol names.
fn unnamed(module: &Module, function: u64, location: Location) -> Location {
    match callers::stated_location(module, function) {
        // Its file is as the compiler was given it, where DWARF has the whole path.
        Some(stated) if location.line != stated.line => stated,
        Some(Location { function, .. }) => Location {
            function,
            ..location
        },
        None => Location {
            function: by_callers(module, function).unwrap_or(location.function),
            ..location
        },
    }
}

fn by_callers(module: &Module, function: u64) -> Option<String> {
    let callers = callers::nearest_named(module, function);
    let mut names = Vec::from_iter(callers.names);
    if !(1..=MAX_CALLERS).contains(&names.len()) {
        return None;
    }
    names.extend(callers.is_partial.then(|| "others".to_owned()));
    Some(names::shortened(&names.join(" or ")))
}

fn call(module: &Module, addresses: Range<u64>, address: u64) -> Location {
    let (start, mut function) = (
        addresses.start,
        Function::by_symbol(module, addresses.start),
    );
    if !function.own.is_named {
        function.own.name = unnamed(module, start, function.own.location())
            .function
            .into();
    }
    function.read_lines(module, addresses.clone());
    let scopes = function.scopes_at(address);
    let innermost = scopes.iter().rfind(|scope| scope.owner == Owner::Program);
    let location = innermost.unwrap_or(&scopes[0]).location();
    let calls = arch::calls_in(&module.binary, addresses);
    let call = calls.iter().find(|call| call.addresses.contains(&address));
    let stated = call.and_then(|call| location_string::read(&module.binary, call.arguments[0]?));
    (stated.filter(|_| location.line.is_none())).unwrap_or(location)
}

/// The function of the program's that a header's template runs. A lambda is preferred to a helper
/// such as a range's `size`, and of several the first in the source, as a reduction's body is.
fn programs_part(module: &Module, template: Range<u64>) -> Option<Scope> {
    let (mut visited, mut queue) = (vec![template.start], VecDeque::from([template]));
    let mut found = Vec::new();
    while let Some(addresses) = queue.pop_front() {
        let function = read(module, addresses.clone());
        if function.own.owner == Owner::Program {
            found.push((function.own, function.is_call_operator));
            continue;
        }
        for call in arch::calls_in(&module.binary, addresses) {
            let scopes = function.scopes_at(call.addresses.start);
            if let Callee::Local(callee) = call.callee
                && function.own.line.is_some()
                && scopes.iter().all(|scope| scope.owner != Owner::Program)
                && !visited.contains(&callee)
                && visited.len() < MAX_SEARCHED
            {
                visited.push(callee);
                queue.extend(module.binary.function_range(callee));
            }
        }
        found.extend(function.inlined);
    }
    found.retain(|(scope, _)| scope.line.is_some());
    let best =
        (found.into_iter()).min_by_key(|(scope, is_lambda)| (!is_lambda, scope.line.clone()));
    best.map(|(scope, _)| scope)
}
