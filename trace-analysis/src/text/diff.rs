//! Two runs, side by side.

use std::io::{self, Write};

use super::labels;
use super::names::ShortNames;
use super::notes::{self, caveats};
use super::page::{Page, Table, heading};
use super::units::{duration, number, percent, size};
use crate::report::diff::{Change, Diff};

pub fn diff(diff: &Diff<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut page = Page::default();
    for (side, quality) in [("Before", diff.before), ("After", diff.after)] {
        for trace in &quality.traces {
            page.line(&format!("{side}: {}", trace.path));
        }
        caveats(quality, notes::relevant(quality), &mut page);
    }
    let names = ShortNames::new(
        diff.changes
            .iter()
            .filter_map(|change| change.name.as_deref()),
    );
    let mut rows = Vec::new();
    for alike in diff.changes.chunk_by(|a, b| a.metric == b.metric) {
        let title = alike[0].metric.map_or("Run", labels::metric);
        rows.extend([
            Vec::new(),
            heading(&[title, "before", "after", "change", ""]),
        ]);
        rows.extend(
            alike
                .iter()
                .filter(|change| change.before.or(change.after).is_some())
                .map(|change| row(change, &names)),
        );
    }
    page.table(&Table::new(rows).with_last_column_left());
    page.write(out)
}

fn row(compared: &Change, names: &ShortNames) -> Vec<String> {
    let measure = compared.measure.trim_end_matches("_ns").replace('_', " ");
    let name = match &compared.name {
        Some(name) => format!(
            "  {} {measure}",
            names.interval(name, compared.state.as_deref())
        ),
        None => format!("  {measure}"),
    };
    let value = |value: Option<f64>| match (value, compared.measure) {
        (None, _) if compared.name.is_some() => "none".into(),
        (None, _) => "not observable".into(),
        (Some(value), "utilisation") => percent(value),
        (Some(value), measure) if measure.ends_with("_ns") => duration(value as u128),
        (Some(value), measure) if measure.ends_with("_bytes") => size(value),
        (Some(value), _) => number(value as u128),
    };
    let change = compared
        .change
        .map_or(String::new(), |change| match change {
            0.0 => "·".into(),
            ..0.0 => format!("-{}", percent(-change)),
            _ => format!("+{}", percent(change)),
        });
    let verdict = if compared.regressed == Some(true) {
        "REGRESSED"
    } else {
        ""
    };
    vec![
        name,
        value(compared.before),
        value(compared.after),
        change,
        verdict.into(),
    ]
}
