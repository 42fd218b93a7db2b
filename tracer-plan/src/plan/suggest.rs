//! Explains why a named probe was not found.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::arch::Binary;
use crate::elf::usdt::Note;
use crate::profile::{Probe, ProbePoint};

const SUGGESTIONS: usize = 5;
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

fn list(binaries: &[Arc<Binary>]) -> String {
    Vec::from_iter(binaries.iter().map(|binary| binary.file_name())).join(", ")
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
