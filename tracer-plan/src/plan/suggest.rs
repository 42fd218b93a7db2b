//! Explains why a named probe or a runtime was not found.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::hidden_runtimes;
use crate::arch::Binary;
use crate::elf::usdt::Note;
use crate::profile::{Probe, ProbePoint, Profile};

const SUGGESTIONS: usize = 5;
const LISTED_FILES: usize = 8;
const MIN_SIMILARITY: f64 = 0.6;

/// A name this close to one that exists is a slip of the finger.
const TYPO_SIMILARITY: f64 = 0.75;

pub struct Miss {
    /// It names the files searched, the nearest names in them, and what to try.
    pub message: String,
    pub is_typo: bool,
}

pub fn explain_miss(probe: &Probe, binaries: &[Arc<Binary>]) -> Miss {
    let mut searched = binaries.to_vec();
    searched.retain(|binary| probe.may_be_in(binary));
    if let Some(message) = explain_inlining(probe, &searched) {
        let is_typo = false;
        return Miss { message, is_typo };
    }
    let mut message = match &probe.binary {
        Some(pattern) if searched.is_empty() => format!(
            "no binary matches `{pattern}`\n  loaded: {}",
            list(binaries)
        ),
        _ => format!(
            "no {} was found\n  searched: {}",
            probe.point,
            list(&searched)
        ),
    };
    let (similarities, near): (Vec<_>, Vec<_>) = match &probe.point {
        ProbePoint::Usdt { provider, name } => {
            let notes = searched.iter().flat_map(|binary| binary.usdt_notes());
            nearest(&format!("{provider}:{name}"), notes.map(Note::label))
        }
        ProbePoint::Function(pattern) => {
            let symbols = searched.iter().flat_map(|binary| binary.symbols().code());
            nearest(pattern.as_str(), symbols.map(|code| code.name().readable()))
        }
        _ => Default::default(),
    };
    if !near.is_empty() {
        message += &format!("\n  did you mean: {}", near.join(", "));
    }
    searched.retain(|binary| binary.symbols().is_stripped());
    if matches!(probe.point, ProbePoint::Function(_)) && !searched.is_empty() {
        message += &format!(
            "\n  stripped, so only exported functions are known: {}\n  install their debug symbols, or use a build that is not stripped",
            list(&searched)
        );
    }
    let is_typo = similarities.first() >= Some(&TYPO_SIMILARITY);
    Miss { message, is_typo }
}

/// Says that nothing of the profile with this name was found, or else nothing of any built-in one.
pub fn explain_no_runtime(profile: Option<&str>, binaries: &[Arc<Binary>]) -> String {
    let is_wanted = |known: &str| profile.is_none_or(|name| name == known);
    let mut hidden =
        (binaries.iter()).filter_map(|binary| hidden_runtimes::explain(binary, is_wanted));
    let searched = list(binaries);
    hidden.next().unwrap_or_else(|| match profile {
        Some(name) => {
            format!("nothing that the profile `{name}` probes was found\n  searched: {searched}")
        }
        None => format!(
            "no known runtime was found (known: {})\n  searched: {searched}\n  name functions with --span, or describe the runtime with --profile FILE; `tracer list` shows what there is\n  --profile threads shows where the threads of any program spend their time",
            Profile::built_in_names()
        ),
    })
}

fn explain_inlining(probe: &Probe, searched: &[Arc<Binary>]) -> Option<String> {
    let ProbePoint::Function(pattern) = &probe.point else {
        return None;
    };
    searched.iter().find_map(|binary| {
        let name = pattern.labels(binary.debug_info()?.inlined()).pop()?;
        Some(format!(
            "`{name}` was inlined everywhere in {binary}, so no function is left to probe\n  mark it `noinline`, or name a function that calls it"
        ))
    })
}

/// An interpreter may have hundreds of libraries.
fn list(binaries: &[Arc<Binary>]) -> String {
    let (listed, rest) = binaries.split_at(binaries.len().min(LISTED_FILES));
    let names = Vec::from_iter(listed.iter().map(|binary| binary.file_name())).join(", ");
    match rest.len() {
        0 => names,
        count => format!("{names} and {count} more"),
    }
}

/// Returns the similarities and the names, the best first.
fn nearest(wanted: &str, names: impl Iterator<Item = String>) -> (Vec<f64>, Vec<String>) {
    let similarity = |name: &str| strsim::normalized_damerau_levenshtein(wanted, name);
    let score = |name: String| {
        let unqualified = name.rsplit("::").next().unwrap_or(&name);
        (similarity(&name).max(similarity(unqualified)), name)
    };
    let mut scored = Vec::from_iter(BTreeSet::from_iter(names).into_iter().map(score));
    scored.retain(|(similarity, _)| *similarity >= MIN_SIMILARITY);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(SUGGESTIONS).unzip()
}
