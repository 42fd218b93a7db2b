//! The ways in which a probe that works can still tell less than its name promises.

use std::collections::BTreeSet;

/// How many functions a message names.
const NAMED_FUNCTIONS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    /// A span may end before what the function tail-calls has run.
    TailCall,
    Inlined,
    /// Nothing refers to the function, and no DWARF says whether that is because it was inlined.
    Uncalled,
    Folded,
    Coroutine,
    HiddenResult,
}

impl Caveat {
    /// What is not observable because of it.
    pub fn subject(self) -> &'static str {
        match self {
            Self::TailCall => "time in some tail calls",
            Self::Inlined => "inlined calls",
            Self::Uncalled => "calls that may have been inlined",
            Self::Folded => "calls of each folded function",
            Self::Coroutine => "time in resumed coroutines",
            Self::HiddenResult => "arguments in their declared places",
        }
    }

    pub fn explain(self, functions: &BTreeSet<String>) -> String {
        let quoted = functions.iter().map(|name| format!("`{name}`"));
        let mut names = Vec::from_iter(quoted.take(NAMED_FUNCTIONS)).join(", ");
        if functions.len() > NAMED_FUNCTIONS {
            names += &format!(" and {} more", functions.len() - NAMED_FUNCTIONS);
        }
        match self {
            Self::TailCall => format!(
                "{names} may jump to code that is chosen at run time, and a span then ends at that jump"
            ),
            Self::Inlined => {
                format!("the compiler inlined calls of {names}, and no probe sees those")
            }
            Self::Uncalled => format!(
                "no code calls or points to {names}, as happens to a function that is unused or was inlined everywhere"
            ),
            Self::Folded => format!(
                "several functions share one body, being folded or aliases, so their calls count together as {names}"
            ),
            Self::Coroutine => {
                format!(
                    "only the start of a coroutine is timed, so add `.resume` to its name for the rest: {names}"
                )
            }
            Self::HiddenResult => format!(
                "the first argument of {names} is a hidden pointer to the result, so the declared arguments are shifted by one"
            ),
        }
    }
}
