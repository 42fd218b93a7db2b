//! What to probe in a runtime, and what each probe means. `docs/profiles.md` is the reference.

mod command_line;
mod event;
mod expression;
mod file;
mod pattern;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};

pub use self::command_line::{call_probe, span_probe, usdt_probe};
pub use self::event::{EventKind, Field};
pub use self::expression::MAX_ARGS;
pub use self::pattern::Pattern;
use crate::expr::{Condition, Expr};
use crate::runtimes::Layout;

const BUILT_IN: [(&str, &str); 6] = [
    ("starpu", include_str!("../../profiles/starpu.toml")),
    ("charm", include_str!("../../profiles/charm.toml")),
    ("libomp", include_str!("../../profiles/libomp.toml")),
    ("libgomp", include_str!("../../profiles/libgomp.toml")),
    ("tbb", include_str!("../../profiles/tbb.toml")),
    ("sdk", include_str!("../../profiles/sdk.toml")),
];

/// Far above any real profile, and low enough that a wrong path cannot fill the memory.
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Profile {
    /// The runtime's name in the trace. Empty for the probes named on the command line.
    pub name: String,
    /// The profile applies only to a binary that defines all these symbols.
    pub detect: Vec<String>,
    pub layout: Option<Layout>,
    /// If there are any: the schedulers under which no steal escapes the probes.
    pub schedulers: Vec<String>,
    /// The workers take their tasks from one queue: none steals, and tasks migrate instead.
    pub has_shared_queue: bool,
    pub probes: Vec<Probe>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Detail {
    /// Tasks, queue waits, steals, copies and messages
    Basic,
    /// Also dependencies, priorities, and what workers do between tasks
    Full,
}

#[derive(Clone)]
pub struct Probe {
    pub point: ProbePoint,
    pub binary: Option<Pattern>,
    /// It applies only to a binary that has the first symbol, and lacks the second.
    pub only_with: Option<String>,
    pub only_without: Option<String>,
    /// The one level of detail at which it applies, if not at both.
    pub detail: Option<Detail>,
    pub event: EventKind,
    /// The arguments are read at the function's entry, and the event waits for its return.
    pub at_exit: bool,
    pub when: Vec<Condition>,
    pub fields: Vec<(Field, Value)>,
    /// Its absence hides nothing: another probe stands in, or the program has no such event.
    pub is_optional: bool,
}

#[derive(Clone)]
pub enum ProbePoint {
    Function(Pattern),
    /// The calls that a binary makes to this function.
    Calls(String),
    Usdt {
        provider: Pattern,
        name: Pattern,
    },
    /// Instructions that the layout finds.
    Site(String),
    /// No probe: this many rows are read from memory, once, when the probes go live.
    Rows(Expr),
}

/// A field's value. `V` is an expression at first, and then the place of its result in a hit.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<V = Expr> {
    Number(V, NumberFormat),
    /// Pieces to be joined. Each piece is the first of its alternatives that is not empty.
    Text(Vec<Vec<Text<V>>>),
    /// The probe has this field, but cannot read it.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Text<V = Expr> {
    Literal(Arc<str>),
    /// The C string at this address.
    String(V),
    /// The function or variable at this address.
    Symbol(V),
    /// The C++ class whose virtual table is at this address.
    Class(V),
    /// What a `name` event has called this number.
    Named(V),
    Lookup(Arc<BTreeMap<i64, String>>, V),
    Number(V, NumberFormat),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberFormat {
    Unsigned,
    Signed,
    Address,
    F32,
    F64,
}

/// What a value is needed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Number,
    /// A string is read there; for a fallback, only if the one before it was missing.
    String {
        is_fallback: bool,
    },
}

impl Profile {
    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN
            .into_iter()
            .map(|(name, text)| file::parse(name, text).expect("built-in profiles are tested"))
    }

    pub fn built_in_names() -> String {
        BUILT_IN.map(|(name, _)| name).join(", ")
    }

    /// A built-in profile by its name, or else a file.
    pub fn load(name: &str) -> anyhow::Result<Self> {
        if let Some((name, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return file::parse(name, text);
        }
        let Ok(metadata) = Path::new(name).metadata() else {
            bail!(
                "there is no profile `{name}`: name a TOML file, or one of {}",
                Self::built_in_names()
            );
        };
        // A pipe, as from `<(...)`, will do. To open a device might set it going.
        if !metadata.is_file() && !metadata.file_type().is_fifo() {
            bail!("{name} is not a file, so it cannot be a profile");
        }
        let mut bytes = Vec::new();
        File::open(name)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read the profile {name}"))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            bail!("{name} is over 4 MiB, so it cannot be a profile");
        }
        let text = String::from_utf8(bytes)
            .with_context(|| format!("cannot read the profile {name} as UTF-8 text"))?;
        Self::parse(name, &text)
    }

    /// `origin` names the text in errors.
    pub fn parse(origin: &str, text: &str) -> anyhow::Result<Self> {
        file::parse(origin, text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    pub fn at_detail(mut self, detail: Detail) -> Self {
        let basic = (self.probes.iter()).filter(|it| it.detail == Some(Detail::Basic));
        let basic_events: Vec<_> = basic.map(|it| it.event).collect();
        self.probes
            .retain(|it| it.detail.is_none_or(|it| it == detail));
        // One that stands in for a basic probe is no more optional than that.
        for probe in (self.probes.iter_mut()).filter(|it| basic_events.contains(&it.event)) {
            probe.detail = None;
        }
        self
    }

    /// Whether a task's start tells which worker its thread is.
    pub fn tasks_name_workers(&self) -> bool {
        let starts = self
            .probes
            .iter()
            .filter(|it| it.event == EventKind::TaskStart);
        starts
            .flat_map(|it| &it.fields)
            .any(|(field, _)| *field == Field::Worker)
    }

    /// Whether no probe gives a worker's number, so that threads can be numbered as they appear.
    pub fn leaves_workers_unnumbered(&self) -> bool {
        let numbers_one = |probe: &Probe| {
            let numbering: &[_] = match probe.event {
                EventKind::Worker | EventKind::WorkerStart => &[Field::Id],
                EventKind::Message => &[Field::Src, Field::Dst],
                _ => &[Field::Worker, Field::Thief, Field::Victim],
            };
            probe
                .fields
                .iter()
                .any(|(field, _)| numbering.contains(field))
        };
        !self.probes.iter().any(numbers_one)
    }
}

impl Probe {
    /// Its event, with the state or the name where that is fixed: `fetch span`.
    pub fn describe(&self) -> String {
        let fixed = |wanted| {
            self.fields
                .iter()
                .find_map(|(field, value)| value.as_literal().filter(|_| *field == wanted))
        };
        match (
            self.event,
            fixed(Field::State).or_else(|| fixed(Field::Name)),
        ) {
            (event, Some(what)) => format!("{what} {event}"),
            (event, None) => event.to_string(),
        }
    }
}

impl<V> Value<V> {
    fn as_literal(&self) -> Option<&str> {
        let Self::Text(pieces) = self else {
            return None;
        };
        match &pieces.iter().flatten().collect::<Vec<_>>()[..] {
            [Text::Literal(text)] => Some(text),
            _ => None,
        }
    }

    pub fn literal(text: &str) -> Self {
        Self::Text(vec![vec![Text::Literal(text.into())]])
    }

    /// Converts every operand, always in the same order.
    pub fn try_map<W, E>(
        &self,
        map: &mut impl FnMut(&V, Usage) -> Result<W, E>,
    ) -> Result<Value<W>, E> {
        let mut piece = |alternatives: &Vec<Text<V>>| {
            let mut is_fallback = false;
            let convert = |text: &Text<V>| {
                Ok(match text {
                    Text::Literal(text) => Text::Literal(text.clone()),
                    Text::String(it) => {
                        let is_fallback = std::mem::replace(&mut is_fallback, true);
                        Text::String(map(it, Usage::String { is_fallback })?)
                    }
                    Text::Class(it) => Text::Class(map(it, Usage::Number)?),
                    Text::Named(it) => Text::Named(map(it, Usage::Number)?),
                    Text::Symbol(it) => Text::Symbol(map(it, Usage::Number)?),
                    Text::Lookup(names, it) => Text::Lookup(names.clone(), map(it, Usage::Number)?),
                    Text::Number(it, format) => Text::Number(map(it, Usage::Number)?, *format),
                })
            };
            alternatives.iter().map(convert).collect()
        };
        Ok(match self {
            Self::Text(pieces) => {
                Value::Text(pieces.iter().map(&mut piece).collect::<Result<_, _>>()?)
            }
            Self::Number(it, format) => Value::Number(map(it, Usage::Number)?, *format),
            Self::Unknown => Value::Unknown,
        })
    }
}

impl fmt::Display for ProbePoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(pattern) => write!(f, "function `{pattern}`"),
            Self::Calls(name) => write!(f, "call of `{name}`"),
            Self::Usdt { provider, name } => write!(f, "USDT probe `{provider}:{name}`"),
            Self::Site(name) => write!(f, "`{name}` site"),
            Self::Rows(_) => f.write_str("table"),
        }
    }
}
