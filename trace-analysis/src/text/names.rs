//! Shortens the labels of tasks and spans so that they fit, and can still be told apart.
//!
//! A `…` stands for what was cut. `--name` reads it as `*`, so a short label can be pasted there.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use trace_format::printable;

use crate::model::Locations;
use crate::report::Report;

pub const NO_LINES: &str = "Some code has no source lines: build it with -g, or install its debug package, and record again";

/// Names have at least this many characters, however narrow the terminal.
const NARROWEST: usize = 36;

/// This much of a line is taken by the other columns of the widest table.
const OTHER_COLUMNS: usize = 88;

/// Where a name differs from its neighbours, this much is shown before and after.
const CONTEXT: [usize; 2] = [4, 12];

/// A label's file and line are kept whole up to this length, beside the width of its name.
const LONGEST_PLACE: usize = 40;

thread_local! {
    /// The width of the terminal, or 0. Like a locale, it holds for all that a command prints.
    pub static COLUMNS: Cell<usize> = const { Cell::new(0) };
}

/// Keeps both ends of a name that is longer than `width`, and also its `middle`.
fn cut(name: &str, width: usize, middle: Range<usize>) -> String {
    let letters = Vec::from_iter(printable(name).chars());
    let place = (name
        .strip_suffix(')')
        .and_then(|name| name.rsplit_once(" (")))
    .map(|(_, place)| place.chars().count() + " ()".len())
    .filter(|&length| length <= LONGEST_PLACE)
    .unwrap_or(0);
    let end = (width - middle.len()) / 2;
    let is_kept = |index: usize| {
        letters.len() <= width + place
            || index < end
            || middle.contains(&index)
            || index + end + place > letters.len()
    };
    let mut short = String::new();
    for (index, &letter) in letters.iter().enumerate() {
        if is_kept(index) {
            short.push(letter);
        } else if index == 0 || is_kept(index - 1) {
            short.push('…');
        }
    }
    short
}

/// Shortens a name that has no others to be confused with.
pub fn shorten(name: &str) -> String {
    cut(name, NARROWEST, 0..0)
}

/// Says how to get source lines, if some kind has none.
pub fn lack_of_lines(report: &Report) -> Option<&'static str> {
    let mut locations = report.locations.iter();
    (locations.any(|(_, location)| location.line.is_none())).then_some(NO_LINES)
}

pub struct ShortNames(BTreeMap<String, String>);

impl ShortNames {
    pub fn of(report: &Report) -> Self {
        let latencies = report.latency.iter().map(|row| &*row.name);
        let tasks = report.task_counts.iter().flatten().map(|row| &*row.name);
        let branches = report.tree.iter().map(|row| &*row.name);
        let instants = report.instants.iter().map(|row| &*row.name);
        let counters = report.counters.iter().map(|row| &*row.name);
        Self::located(
            &report.locations,
            latencies
                .chain(tasks)
                .chain(branches)
                .chain(instants)
                .chain(counters),
        )
    }

    /// Shows each name by its label.
    pub fn located<'a>(locations: &'a Locations, names: impl Iterator<Item = &'a str>) -> Self {
        let labels = locations.labels(names);
        let short = Self::new(labels.values().map(String::as_str));
        let shortened = |(&name, label): (&&str, &String)| (name.into(), short.get(label));
        Self(labels.iter().map(shortened).collect())
    }

    /// Each text gets the first of these that no other has: its two ends, those with the place where
    /// it parts from its neighbours, or all of it.
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let width = COLUMNS.get().saturating_sub(OTHER_COLUMNS).max(NARROWEST);
        let names = Vec::from_iter(BTreeSet::from_iter(names));
        let shared = |index: usize, other: usize| {
            let (own, other) = (
                printable(names[index]),
                printable(names.get(other).unwrap_or(&"")),
            );
            (own.chars().zip(other.chars()))
                .take_while(|(a, b)| a == b)
                .count()
        };
        let at_parting = |index: usize| {
            let parting = shared(index, index.wrapping_sub(1)).max(shared(index, index + 1));
            cut(
                names[index],
                width,
                parting.saturating_sub(CONTEXT[0])..parting + CONTEXT[1],
            )
        };
        let mut short = Vec::from_iter(names.iter().map(|name| cut(name, width, 0..0)));
        replace_repeats(&mut short, at_parting);
        replace_repeats(&mut short, |index| printable(names[index]).into());
        Self(names.into_iter().map(String::from).zip(short).collect())
    }

    pub fn get(&self, name: &str) -> String {
        self.0.get(name).cloned().unwrap_or_else(|| shorten(name))
    }

    /// The first cell of a row.
    pub(super) fn cell(&self, name: &str) -> String {
        format!("  {}", self.get(name))
    }

    /// A task's name, or a span's with the state that it stands for.
    pub fn interval(&self, name: &str, state: Option<&str>) -> String {
        with_state(self.get(name), name, state)
    }
}

/// Adds a span's state to the label of `name`, unless that would tell nothing.
pub fn with_state(label: String, name: &str, state: Option<&str>) -> String {
    match state.filter(|&state| state != "function" && state != name) {
        Some(state) => format!("{label} [{}]", shorten(state)),
        None => label,
    }
}

fn replace_repeats(texts: &mut [String], longer: impl Fn(usize) -> String) {
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for (index, text) in texts.iter().enumerate() {
        holders.entry(text.clone()).or_default().push(index);
    }
    for index in holders.into_values().filter(|all| all.len() > 1).flatten() {
        texts[index] = longer(index);
    }
}
