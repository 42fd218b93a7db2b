//! Parses the probes that `--span`, `--call` and `--usdt` name.

use super::expression::{MAX_ARGS, type_named};
use super::{EventKind, Field, Pattern, Probe, ProbePoint, Text, Value};
use crate::arch;
use crate::expr::{Atom, Expr, Int, NumberFormat};
use crate::refusal::{Result, refuse};

/// Parses `[BINARY:]FUNCTION`.
pub fn span_probe(text: &str) -> Result<Probe> {
    function_probe(text, EventKind::Span, Vec::new())
}

/// Parses `[BINARY:]FUNCTION[(TYPE, ...)]`.
pub fn call_probe(text: &str) -> Result<Probe> {
    let (name, types) = split_types(text)?;
    let is_float =
        |kind: &Type| matches!(kind, Type::Number(_, NumberFormat::F32 | NumberFormat::F64));
    let sources = arch::mixed_arguments(types.iter().map(is_float));
    let read = |(kind, source): (Type, Option<Expr>)| {
        source.map_or(Value::Unknown, |source| kind.of(source))
    };
    let args = types.into_iter().zip(sources).map(read);
    function_probe(name, EventKind::Instant, args.collect())
}

/// Parses `[BINARY:]PROVIDER:NAME[(TYPE, ...)]`. Without types, the planner adds all the arguments.
pub fn usdt_probe(text: &str) -> Result<Probe> {
    let (name, types) = split_types(text)?;
    let mut parts = name.rsplitn(3, ':').map(Pattern::new);
    let (Some(name), Some(provider)) = (parts.next(), parts.next()) else {
        refuse!("write PROVIDER:NAME, as `tracer list` shows them");
    };
    let point = ProbePoint::Usdt { provider, name };
    let read = |(n, kind): (u8, Type)| kind.of(Atom::Arg(n).into());
    let args = (0..).zip(types).map(read).collect();
    Ok(probe(parts.next(), point, EventKind::Instant, args))
}

fn function_probe(text: &str, event: EventKind, args: Vec<Value>) -> Result<Probe> {
    // The colons of `ns::f` and of `f[abi:cxx11]` are part of the name.
    let (binary, name) = match text.split_once(':') {
        Some((binary, name)) if !binary.contains('[') && !name.starts_with(':') => {
            (Some(binary), name)
        }
        _ => (None, text),
    };
    if name.trim().is_empty() {
        refuse!("the function's name is missing");
    }
    let point = ProbePoint::Function(Pattern::new(name.trim()));
    Ok(probe(binary.map(Pattern::new), point, event, args))
}

fn probe(binary: Option<Pattern>, point: ProbePoint, event: EventKind, args: Vec<Value>) -> Probe {
    Probe {
        point,
        binary,
        event,
        at_exit: false,
        only_with: None,
        only_without: None,
        detail: None,
        switch: None,
        when: Vec::new(),
        fields: args.into_iter().map(|arg| (Field::Args, arg)).collect(),
        is_optional: false,
    }
}

enum Type {
    Number(Int, NumberFormat),
    String,
}

impl Type {
    fn of(self, value: Expr) -> Value {
        match self {
            Self::Number(int, format) => Value::Number(value.cast(int), format),
            Self::String => Value::Text(vec![vec![Text::String(value)]]),
        }
    }
}

fn split_types(text: &str) -> Result<(&str, Vec<Type>)> {
    let text = text.trim();
    let split = |open| str::rsplit_once(open, '(');
    let (name, list) = match text.strip_suffix(')').and_then(split) {
        Some(parts) => parts,
        None if text.matches('(').count() == text.matches(')').count() => (text, ""),
        None => refuse!("a parenthesis is not closed"),
    };
    let mut types = Vec::new();
    for name in list.trim().split_terminator(',').map(str::trim) {
        types.push(match type_named(name) {
            Some((int, format)) => Type::Number(int, format),
            None if name == "str" => Type::String,
            None => {
                refuse!("`{name}` is not a type: use i8 to i64, u8 to u64, f32, f64, ptr or str")
            }
        });
    }
    if types.len() > usize::from(MAX_ARGS) {
        refuse!("a probe reads at most {MAX_ARGS} arguments");
    }
    Ok((name.trim(), types))
}
