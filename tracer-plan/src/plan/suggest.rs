//! Explains why a named probe was not found.

use std::sync::Arc;

use crate::elf::Binary;
use crate::profile::{Probe, ProbePoint};

const SUGGESTIONS: usize = 5;
const MIN_SIMILARITY: f64 = 0.6;

/// A name this close to one that exists is a slip of the finger.
const TYPO_SIMILARITY: f64 = 0.75;

pub struct Miss {
    /// Names the files searched, the nearest names in them, and what to try.
    pub message: String,
    pub is_typo: bool,
}

pub fn explain_miss(probe: &Probe, binaries: &[Arc<Binary>]) -> Miss {
    let is_searched = |binary: &&Arc<Binary>| {
        probe
            .binary
            .as_ref()
            .is_none_or(|it| it.matches_binary(binary))
    };
    let searched: Vec<_> = binaries.iter().filter(is_searched).collect();
    let list = |binaries: &[&Arc<Binary>]| {
        binaries
            .iter()
            .map(|it| it.file_name())
            .collect::<Vec<_>>()
            .join(", ")
    };
    if let Some(pattern) = probe.binary.as_ref().filter(|_| searched.is_empty()) {
        let message = format!(
            "no binary matches `{pattern}`\n  loaded: {}",
            list(&Vec::from_iter(binaries))
        );
        return Miss {
            message,
            is_typo: false,
        };
    }

    let mut message = format!(
        "no {} was found\n  searched: {}",
        probe.point,
        list(&searched)
    );
    let (wanted, names): (_, Vec<_>) = match &probe.point {
        ProbePoint::Usdt { provider, name } => {
            let notes = searched.iter().flat_map(|it| it.usdt_notes());
            (
                format!("{provider}:{name}"),
                notes
                    .map(|it| format!("{}:{}", it.provider, it.name))
                    .collect(),
            )
        }
        ProbePoint::Function(pattern) => {
            let symbols = searched
                .iter()
                .flat_map(|it| it.symbols().all())
                .filter(|it| it.is_code());
            (
                pattern.to_string(),
                symbols.map(|it| it.name().readable()).collect(),
            )
        }
        _ => Default::default(),
    };
    let near = nearest(&wanted, names);
    if !near.is_empty() {
        message += &format!(
            "\n  did you mean: {}",
            near.iter()
                .map(|(_, name)| &**name)
                .collect::<Vec<_>>()
                .join(", ")
        );
    }
    let stripped: Vec<_> = searched
        .into_iter()
        .filter(|it| it.symbols().is_stripped())
        .collect();
    if matches!(probe.point, ProbePoint::Function(_)) && !stripped.is_empty() {
        message += &format!(
            "\n  stripped, so only exported functions are known: {}\n  install their debug symbols, or use a build that is not stripped",
            list(&stripped)
        );
    }
    Miss {
        message,
        is_typo: near
            .first()
            .is_some_and(|(similarity, _)| *similarity >= TYPO_SIMILARITY),
    }
}

fn nearest(wanted: &str, mut names: Vec<String>) -> Vec<(f64, String)> {
    names.sort_unstable();
    names.dedup();
    let similarity = |name: &str| {
        let unqualified = name.rsplit("::").next().unwrap_or(name);
        let [whole, last] =
            [name, unqualified].map(|it| strsim::normalized_damerau_levenshtein(wanted, it));
        whole.max(last)
    };
    let mut scored: Vec<_> = names
        .into_iter()
        .map(|it| (similarity(&it), it))
        .filter(|it| it.0 >= MIN_SIMILARITY)
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.truncate(SUGGESTIONS);
    scored
}
