//! The functions that GCC's OpenMP code calls, which both OpenMP runtimes provide. Each is handed
//! the body of a region or a task as its first argument.

use super::evidence::some;
use crate::arch::{Binary, Body, Instruction, Machine, Placement, TrackedArgument};
use crate::refusal::Result;

/// The first thread of a team calls the region itself, from `GOMP_parallel` or one of its kin.
pub fn first_region_calls(binary: &Binary) -> Result<Vec<Placement>> {
    let mut sites = Vec::new();
    for starter in entries(binary, "GOMP_parallel") {
        sites.extend(calls_of_first_argument(&Body::decode(binary, starter)?));
    }
    some(sites, "a region is called", binary)
}

/// The functions whose names begin with `prefix`, each once.
pub fn entries(binary: &Binary, prefix: &str) -> Vec<u64> {
    let named = (binary.symbols().code()).filter(|symbol| symbol.linker_name.starts_with(prefix));
    let mut addresses = Vec::from_iter(named.map(|symbol| symbol.address));
    addresses.dedup();
    addresses
}

pub fn calls_of_first_argument(body: &Body<'_>) -> Vec<Placement> {
    let function = TrackedArgument::follow(body, 0);
    function.calls().filter_map(with_target).collect()
}

/// A site on `call` that reads the function which it calls.
pub fn with_target(call: &Instruction) -> Option<Placement> {
    let function = Machine::mid_function().target(call)?;
    Some(Placement::at(call.ip(), [function]))
}
