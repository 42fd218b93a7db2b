//! Folded stacks, which flame graphs are drawn from: frames joined by `;`, then a space and a number.
//!
//! The number is in microseconds. The first frame is `on CPU` or `off CPU`, and the second is the kind.
//! A last frame in brackets says what the thread was doing, unless that was the program's own work.

use std::collections::BTreeMap;
use std::io::{self, Write};

use trace_analysis::analyses::hot::{Hot, HotKind, Status, TimedStack};
use trace_analysis::model::{Activity, Locations};
use trace_analysis::text::hot::{doing, nameless};
use trace_analysis::text::names::with_state;
use trace_format::printable;

pub fn write(hot: &Hot, locations: &Locations, out: &mut impl Write) -> io::Result<()> {
    let labels = locations.labels(hot.kinds.iter().filter_map(|kind| kind.name.as_deref()));
    for kind in &hot.kinds {
        let label = match &kind.name {
            Some(name) => with_state(labels[&**name].clone(), name, kind.state.as_deref()),
            None => nameless(kind.within).into(),
        };
        for (line, us) in lines(kind, &label) {
            writeln!(out, "{line} {us}")?;
        }
    }
    Ok(())
}

/// Whether [`write`] would give no line.
pub fn is_empty(hot: &Hot) -> bool {
    hot.kinds.iter().all(|kind| kind.stacks.is_empty())
}

/// Stacks that differ only in their source lines are one. None is rounded away.
fn lines(kind: &HotKind, label: &str) -> impl Iterator<Item = (String, u128)> {
    let mut lines = BTreeMap::<_, u128>::new();
    for timed in &kind.stacks {
        let root = match timed.status {
            Status::Running => "on CPU",
            _ => "off CPU",
        };
        let remark = remark(timed);
        let frames = [root, label].into_iter().chain(timed.stack.functions());
        let line = Vec::from_iter(frames.chain(remark.as_deref()).map(frame)).join(";");
        *lines.entry(line).or_default() += timed.total_ns;
    }
    (lines.into_iter()).map(|(line, ns)| (line, ((ns + 500) / 1000).max(1)))
}

fn remark(timed: &TimedStack) -> Option<String> {
    Some(match (timed.status, timed.activity) {
        (Status::Running, Some(Activity::Own)) => return None,
        (Status::Running, activity) => format!("[{}]", doing(activity)),
        (Status::Runnable, _) => "[runnable]".into(),
        (Status::Asleep(_), Some(Activity::Lock)) => "[asleep on a lock]".into(),
        (Status::Asleep(_), Some(Activity::Barrier)) => "[asleep at a barrier]".into(),
        (Status::Asleep(cause), _) => format!("[asleep: {}]", cause.word()),
    })
}

/// The format has no escapes. So a `;` becomes a `:`, and a last word that is a number, which a
/// reader would take for a second count, is tied to the word before it.
fn frame(text: &str) -> String {
    let text = printable(text).trim().replace(';', ":");
    let is_number = |word: &str| {
        word.chars()
            .all(|letter| letter.is_ascii_digit() || letter == '.')
    };
    match text.rsplit_once(' ') {
        Some((rest, last)) if is_number(last) => format!("{rest}_{last}"),
        _ if text.is_empty() => "(unnamed)".into(),
        _ => text,
    }
}
