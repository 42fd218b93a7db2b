//! Notices calls that never reach a function's probe, because the compiler inlined them.
//!
//! DWARF lists every such call. Without it, only the plainest case shows: a function to which
//! nothing in its binary leads.

use std::collections::BTreeSet;

use super::bind::Binder;
use super::{Caveat, Diagnostic};
use crate::profile::Pattern;

/// `probed` has the address and the name of each function that `pattern` matched.
pub fn check(binder: &Binder<'_>, pattern: &Pattern, probed: &[(u64, String)]) -> Vec<Diagnostic> {
    let Binder {
        binary, profile, ..
    } = binder;
    let debug_info = binary.debug_info();
    let inlined = debug_info.iter().flat_map(|info| info.inlined());
    let inlined = BTreeSet::from_iter(pattern.labels(inlined));
    let is_uncalled = |function: &&(u64, String)| !binary.branches().leads_to(function.0);
    let is_unexplained = |function: &&(u64, String)| {
        !debug_info.is_some_and(|info| info.describes(function.0)) && inlined.is_empty()
    };

    // A glob is bound to match unused functions, and a program uses only a part of its runtime.
    let is_built_in = profile.layout.is_some();
    let expects_calls = !is_built_in && !pattern.is_glob();
    let is_silent = !probed.is_empty() && probed.iter().all(|function| is_uncalled(&function));
    let uncalled = probed.iter().filter(|_| expects_calls && is_silent);
    let uncalled = uncalled
        .filter(is_unexplained)
        .map(|(_, name)| name.clone());

    let mut diagnostics = Vec::new();
    let uncalled = BTreeSet::from_iter(uncalled);
    for (caveat, functions) in [(Caveat::Inlined, inlined), (Caveat::Uncalled, uncalled)] {
        // A runtime's figures would be wrong with a part of its events. A built-in profile is
        // checked against its runtime's own counts, whose inlined calls may well be of no concern.
        if profile.name.is_empty() || is_built_in && !is_silent {
            let diagnostic = |function| Diagnostic::Caveat(binder.origin, caveat, function);
            diagnostics.extend(functions.into_iter().map(diagnostic));
        } else if !functions.is_empty() {
            let reason = caveat.explain(&functions);
            diagnostics.push(Diagnostic::Refused(binder.origin, reason.into()));
        }
    }
    diagnostics
}
