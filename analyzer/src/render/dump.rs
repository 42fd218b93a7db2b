//! Prints events one a line, as they are read.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use serde::{Serialize, Serializer};
use trace_format::{Arg, Event, Kind, printable};

use crate::model::limits::{Bounded, OPEN_INTERVALS, WAITING_TASKS};
use crate::model::{Name, Names, Scope, SourceId, Sources};

/// Prints the events of one file.
pub struct Dump {
    file: String,
    as_json: bool,
    scope: Scope,
    /// What puts its times on the clock of the first file.
    shift_ns: i128,
    /// Those whose name passes the filter, if it names any.
    chosen_tasks: Bounded<(SourceId, u64), ()>,
    sources: Sources,
    names: Names,
    /// So that the end of a span can be named too.
    open_spans: Bounded<(SourceId, u64), Name>,
}

#[derive(Serialize)]
struct Line<'a> {
    time_ns: i128,
    pid: u32,
    tid: u32,
    name: &'a str,
    args: Args<'a>,
    kind: &'a str,
    #[serde(serialize_with = "as_object")]
    fields: &'a [Field<'a>],
    runtime: &'a str,
    file: &'a str,
}

impl Dump {
    pub fn new(path: &Path, as_json: bool, scope: Scope, shift_ns: i128) -> Self {
        Self {
            file: path.display().to_string(),
            as_json,
            sources: Sources::default(),
            names: Names::new(&scope.filter),
            scope,
            shift_ns,
            chosen_tasks: Bounded::new(WAITING_TASKS),
            open_spans: Bounded::new(OPEN_INTERVALS),
        }
    }

    /// A moment of this file, as it is printed.
    pub fn shifted(&self, time_ns: u64) -> i128 {
        i128::from(time_ns) + self.shift_ns
    }

    /// Prints nothing if the filter leaves the event out.
    pub fn event(&mut self, event: &Event<'_>, out: &mut impl Write) -> io::Result<()> {
        let ended_span = self.track_span(event);
        if !(self.is_named(event, ended_span) && self.is_placed(event)) {
            return Ok(());
        }
        let name = match event.kind {
            Kind::Instant { name, .. }
            | Kind::Counter { name, .. }
            | Kind::SpanBegin { name, .. } => Some(name),
            _ => ended_span.map(|name| &self.names[name]),
        };
        with_fields(event.kind, |fields| {
            let line = Line {
                time_ns: self.shifted(event.time_ns),
                pid: event.source.pid,
                tid: event.source.tid,
                name: name.unwrap_or(event.kind.name()),
                args: match event.kind {
                    Kind::Instant { args, .. } => Args::Own(args),
                    _ => Args::Fields(fields),
                },
                kind: event.kind.name(),
                fields,
                runtime: event.source.runtime,
                file: &self.file,
            };
            if self.as_json {
                serde_json::to_writer(&mut *out, &line)?;
            } else {
                write_text(&line, name, out)?;
            }
            writeln!(out)
        })
    }

    fn is_placed(&self, event: &Event<'_>) -> bool {
        let scope = &self.scope;
        let is_on_worker = match event.kind {
            // A gap may hide events of any process.
            Kind::Loss { until_ns, .. } => {
                return event.time_ns <= scope.until_ns
                    && until_ns.max(event.time_ns) >= scope.from_ns;
            }
            Kind::TaskStart { worker, .. } | Kind::TaskResume { worker, .. } => {
                scope.has_place(event.source, worker)
            }
            Kind::Steal { thief, victim, .. } => scope.has_either(thief, victim),
            Kind::Message { src, dst, .. } | Kind::Migration { src, dst, .. } => {
                scope.has_either(src, dst)
            }
            _ => scope.has_place(event.source, None),
        };
        is_on_worker && scope.has_time(event.time_ns) && scope.filter.has_process(event.source.pid)
    }

    /// A task's events pass from the first one that names it.
    fn is_named(&mut self, event: &Event<'_>, ended_span: Option<Name>) -> bool {
        if self.scope.filter.names.is_empty() || matches!(event.kind, Kind::Loss { .. }) {
            return true;
        }
        let Some(source) = self.sources.intern(event.source) else {
            return false;
        };
        let mut is_selected = |name| {
            let name = self.names.intern(name);
            self.names.is_selected(name)
        };
        let tasks = &mut self.chosen_tasks;
        match event.kind {
            Kind::Instant { name, .. }
            | Kind::Counter { name, .. }
            | Kind::SpanBegin { name, .. } => is_selected(name),
            Kind::TaskSubmit {
                task,
                name: Some(name),
                ..
            }
            | Kind::TaskStart {
                task,
                name: Some(name),
                ..
            } => {
                let is_chosen = is_selected(name);
                if !is_chosen {
                    tasks.remove(&(source, task));
                } else if let Some(entry) = tasks.entry((source, task)) {
                    entry.or_default();
                }
                is_chosen
            }
            Kind::TaskEnd { task } => tasks.remove(&(source, task)).is_some(),
            Kind::TaskReady { task, .. }
            | Kind::TaskStart { task, .. }
            | Kind::TaskSuspend { task }
            | Kind::TaskResume { task, .. }
            | Kind::Steal {
                task: Some(task), ..
            } => tasks.get(&(source, task)).is_some(),
            _ => ended_span.is_some_and(|name| self.names.is_selected(name)),
        }
    }

    /// Returns the name of the span that `event` ends, if it is known.
    fn track_span(&mut self, event: &Event<'_>) -> Option<Name> {
        let source = self.sources.intern(event.source)?;
        match event.kind {
            Kind::SpanBegin { span, name, .. } => {
                let entry = self.open_spans.entry((source, span))?;
                entry.set(self.names.intern(name));
                None
            }
            Kind::SpanEnd { span } | Kind::SpanUnwound { span } | Kind::SpanAbandoned { span } => {
                let name = self.open_spans.remove(&(source, span));
                name.filter(|&name| name != Name::OTHER)
            }
            _ => None,
        }
    }
}

fn write_text(line: &Line<'_>, name: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    let (sign, time_ns) = (
        if line.time_ns < 0 { "-" } else { "" },
        line.time_ns.unsigned_abs(),
    );
    let (seconds, ns) = (time_ns / 1_000_000_000, time_ns % 1_000_000_000);
    write!(out, "{sign}{seconds}.{ns:09} {}/{} ", line.pid, line.tid)?;
    let runtime = if line.runtime.is_empty() {
        "-"
    } else {
        line.runtime
    };
    write!(out, "{} {}", printable(runtime), line.kind)?;
    if let Some(name) = name {
        write!(out, " {}", printable(name))?;
    }
    match line.args {
        Args::Own(args) => (args.iter()).try_for_each(|&arg| write!(out, " {}", Value::Arg(arg))),
        Args::Fields(fields) => {
            (fields.iter()).try_for_each(|(key, value)| write!(out, " {key}={value}"))
        }
    }
}

type Field<'a> = (&'static str, Value<'a>);

/// Lends `then` the fields of an event, but for those that stand as its name and arguments.
fn with_fields<R>(kind: Kind<'_>, then: impl FnOnce(&[Field<'_>]) -> R) -> R {
    macro_rules! fields {
        ($($variant:ident { $($field:ident),* })*) => {
            match kind {
                $(Kind::$variant { $($field,)* .. } => {
                    then(&[$((stringify!($field), Value::from($field))),*])
                })*
                _ => then(&[]),
            }
        };
    }
    fields! {
        Loss { until_ns, site, count }
        TaskSubmit { task, name, priority }
        TaskReady { task, priority }
        TaskStart { task, name, worker }
        TaskSuspend { task }
        TaskResume { task, worker }
        TaskEnd { task }
        TaskDone { task }
        Dependency { before, after, implicit }
        Tag { tag, task }
        TagDependency { before, after }
        TagDone { tag }
        Steal { thief, victim, task }
        Copy { src, dst, bytes, id }
        CopyEnd { id }
        Message { src, dst, bytes, id }
        MessageReceive { id }
        Migration { src, dst, task }
        SpanBegin { span, state }
        SpanEnd { span }
        SpanUnwound { span }
        SpanAbandoned { span }
        Counter { value }
    }
}

fn as_object<S: Serializer>(fields: &[Field<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.iter().copied())
}

enum Args<'a> {
    Own(&'a [Arg<'a>]),
    Fields(&'a [Field<'a>]),
}

impl Serialize for Args<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Own(args) => serializer.collect_seq(args.iter().copied().map(Value::Arg)),
            Self::Fields(fields) => serializer.collect_seq(fields.iter().map(|(_, value)| value)),
        }
    }
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Arg(Arg<'a>),
    Flag(bool),
}

macro_rules! value_from {
    ($($type:ty => $make:expr,)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}

value_from! {
    bool => Value::Flag,
    u32 => |it| Value::from(u64::from(it)),
    u64 => |it| Value::Arg(Arg::Unsigned(it)),
    i64 => |it| Value::Arg(Arg::Signed(it)),
    &'a str => |it| Value::Arg(Arg::Text(it)),
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Arg(Arg::Unreadable), T::into)
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Flag(it) => it.serialize(serializer),
            Self::Arg(Arg::Unsigned(it) | Arg::Address(it)) => it.serialize(serializer),
            Self::Arg(Arg::Signed(it)) => it.serialize(serializer),
            Self::Arg(Arg::Float(it)) if it.is_finite() => it.serialize(serializer),
            // JSON has no such numbers, and null would say that they were unreadable.
            Self::Arg(Arg::Float(it)) => serializer.collect_str(&it),
            Self::Arg(Arg::Text(it)) => it.serialize(serializer),
            Self::Arg(_) => serializer.serialize_none(),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Flag(it) => write!(f, "{it}"),
            Self::Arg(Arg::Unsigned(it)) => write!(f, "{it}"),
            Self::Arg(Arg::Address(it)) => write!(f, "{it:#x}"),
            Self::Arg(Arg::Signed(it)) => write!(f, "{it}"),
            Self::Arg(Arg::Float(it)) => write!(f, "{it:?}"),
            Self::Arg(Arg::Text(it)) => write!(f, "\"{}\"", printable(it)),
            Self::Arg(_) => f.write_str("?"),
        }
    }
}
