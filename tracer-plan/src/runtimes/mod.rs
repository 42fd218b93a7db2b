//! Finds, in a runtime's own code, the offsets and call sites that its profile names.
//!
//! Users build runtimes with other compilers and other limits, so nothing here is tied to a build.
//! What cannot be established comes back as a reason, and is reported as not observable.

mod charm;
mod libgomp;
mod libomp;
mod starpu;
mod tbb;

use crate::arch::x86_64::Accessor;
use crate::elf::Binary;
use crate::expr::{Atom, Condition, Expr, Int};

#[derive(Clone, Copy)]
pub struct Layout {
    /// The expression for `$name(...)`, in terms of its arguments.
    pub value: fn(&Binary, &str) -> Result<Expr, String>,
    /// The instructions for `site = "name"`.
    pub sites: fn(&Binary, &str) -> Result<Vec<FoundSite>, String>,
}

pub struct FoundSite {
    pub address: u64,
    /// What `arg0`, `arg1` and so on mean there.
    pub args: Vec<Expr>,
    /// When a hit there is the event, if not always.
    pub when: Option<Condition>,
}

impl FoundSite {
    fn new(address: u64, args: impl Into<Vec<Expr>>) -> Self {
        Self {
            address,
            args: args.into(),
            when: None,
        }
    }
}

pub fn layout(name: &str) -> Option<Layout> {
    match name {
        "starpu" => Some(starpu::LAYOUT),
        "charm" => Some(charm::LAYOUT),
        "libomp" => Some(libomp::LAYOUT),
        "libgomp" => Some(libgomp::LAYOUT),
        "tbb" => Some(tbb::LAYOUT),
        _ => None,
    }
}

fn entry(binary: &Binary, function: &str) -> Result<u64, String> {
    binary
        .symbols()
        .function(function)
        .ok_or_else(|| format!("{binary} has no function `{function}`"))
}

fn explore(binary: &Binary, function: &str) -> Result<Accessor, String> {
    Ok(binary.accessor(entry(binary, function)?))
}

/// What `function` returns on the paths where it makes this many `loads`.
fn returned(binary: &Binary, function: &str, loads: usize) -> Result<Expr, String> {
    let fits = |value: &Expr| is_field(value) && depth(value) == loads;
    only(
        function,
        explore(binary, function)?.returns.into_iter().filter(fits),
    )
}

/// Whether `value` is a load that a probe can repeat.
fn is_field(value: &Expr) -> bool {
    let is_unknown = |atom: &Atom| matches!(atom, Atom::Opaque(_) | Atom::Register(0..=15));
    // A constant address is a null pointer's field, on a path that a bad argument takes.
    value
        .as_load()
        .is_some_and(|(_, address)| address.as_constant().is_none())
        && !value.contains(is_unknown)
}

fn depth(value: &Expr) -> usize {
    value.count(|it| matches!(it, Atom::Load(..)))
}

/// The offset, if `value` is loaded from a constant distance after `base`.
fn offset_in(value: &Expr, base: &Expr) -> Option<i64> {
    value.as_load()?.1.offset_from(base)
}

fn field(base: Expr, offset: i64, int: Int) -> Expr {
    (base + offset.cast_unsigned().into()).load(int)
}

fn arg(n: u8) -> Expr {
    Atom::Arg(n).into()
}

/// Diagnostic no site means that the code was not recognised, and not that nothing happens.
fn some(sites: Vec<FoundSite>, what: &str, binary: &Binary) -> Result<Vec<FoundSite>, String> {
    if sites.is_empty() {
        return Err(format!("the place where {what} was not found in {binary}"));
    }
    Ok(sites)
}

/// The instruction after each of `calls`, for the end of what they began.
fn after(calls: Vec<FoundSite>, binary: &Binary) -> Vec<FoundSite> {
    let next = |call: FoundSite| {
        Some(FoundSite::new(
            binary.instruction_at(call.address)?.next_ip(),
            [],
        ))
    };
    calls.into_iter().filter_map(next).collect()
}

fn unknown<T>(name: &str) -> Result<T, String> {
    Err(format!("the layout has no `{name}`"))
}

/// The one value among `candidates`. With none or several, `function` does not settle the matter.
fn only<T: PartialEq>(
    function: &str,
    candidates: impl IntoIterator<Item = T>,
) -> Result<T, String> {
    let mut candidates = candidates.into_iter();
    let first = candidates
        .next()
        .filter(|first| candidates.all(|other| other == *first));
    first.ok_or_else(|| format!("the code of `{function}` does not show the layout"))
}

/// The one field that `function` returns, whether it is reached through a slot or directly.
fn returned_field(binary: &Binary, function: &str) -> Result<Expr, String> {
    let returns = explore(binary, function)?.returns;
    only(function, returns.into_iter().filter(is_field))
}
