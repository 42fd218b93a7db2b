//! The probes that `--span`, `--call` and `--usdt` name.

use super::expression::{MAX_ARGS, type_named};
use super::{EventKind, Field, NumberFormat, Pattern, Probe, ProbePoint, Text, Value};
use crate::arch::x86_64;
use crate::expr::{Atom, Expr, Int};

const INTEGER_REGISTERS: u8 = 6;
const FLOAT_REGISTERS: u8 = 8;

/// `[BINARY:]FUNCTION`
pub fn span_probe(text: &str) -> Result<Probe, String> {
    function_probe(text, EventKind::Span)
}

/// `[BINARY:]FUNCTION[(TYPE, ...)]`
pub fn call_probe(text: &str) -> Result<Probe, String> {
    let (name, types) = split_types(text)?;
    let (mut integers, mut floats, mut stacked) = (0, 0, 0);
    let mut argument = |kind: Type| {
        let is_float = matches!(kind, Type::Number(_, NumberFormat::F32 | NumberFormat::F64));
        let (used, registers) = if is_float {
            (&mut floats, FLOAT_REGISTERS)
        } else {
            (&mut integers, INTEGER_REGISTERS)
        };
        *used += 1;
        if *used > registers {
            stacked += 1;
            kind.of(x86_64::stack_argument(stacked - 1))
        } else if is_float {
            // BPF cannot read vector registers.
            Value::Unknown
        } else {
            kind.of(x86_64::argument(*used - 1))
        }
    };
    Ok(Probe {
        fields: types
            .into_iter()
            .map(|kind| (Field::Args, argument(kind)))
            .collect(),
        ..function_probe(name, EventKind::Instant)?
    })
}

/// `[BINARY:]PROVIDER:NAME[(TYPE, ...)]`. Without types, the planner adds all the arguments.
pub fn usdt_probe(text: &str) -> Result<Probe, String> {
    let (name, types) = split_types(text)?;
    let (binary, provider, name) = match name.rsplitn(3, ':').collect::<Vec<_>>()[..] {
        [name, provider] => (None, provider, name),
        [name, provider, binary] => (Some(binary), provider, name),
        _ => return Err("write PROVIDER:NAME, as `tracer list` shows them".to_owned()),
    };
    let place = ProbePoint::Usdt {
        provider: Pattern::new(provider),
        name: Pattern::new(name),
    };
    let fields = types
        .into_iter()
        .zip(0..)
        .map(|(kind, n)| (Field::Args, kind.of(Atom::Arg(n).into())));
    Ok(Probe {
        fields: fields.collect(),
        ..probe(binary, place, EventKind::Instant)
    })
}

fn function_probe(text: &str, event: EventKind) -> Result<Probe, String> {
    // The colons of `ns::f` and of `f[abi:cxx11]` are part of the name.
    let colon = text
        .find([':', '['])
        .filter(|at| text[*at..].starts_with(':') && !text[*at..].starts_with("::"));
    let (binary, name) = colon.map_or((None, text), |at| (Some(&text[..at]), &text[at + 1..]));
    if name.trim().is_empty() {
        return Err("the function's name is missing".to_owned());
    }
    Ok(probe(
        binary,
        ProbePoint::Function(Pattern::new(name.trim())),
        event,
    ))
}

fn probe(binary: Option<&str>, place: ProbePoint, event: EventKind) -> Probe {
    Probe {
        point: place,
        binary: binary.map(Pattern::new),
        event,
        at_exit: false,
        only_with: None,
        only_without: None,
        detail: None,
        when: Vec::new(),
        fields: Vec::new(),
        is_optional: false,
    }
}

#[derive(Clone, Copy)]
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

fn split_types(text: &str) -> Result<(&str, Vec<Type>), String> {
    let text = text.trim();
    let Some((name, list)) = text.strip_suffix(')').and_then(|it| it.rsplit_once('(')) else {
        let is_balanced = text.matches('(').count() == text.matches(')').count();
        return if is_balanced {
            Ok((text, Vec::new()))
        } else {
            Err("a parenthesis is not closed".to_owned())
        };
    };
    let parse = |name: &str| match (name.trim(), type_named(name.trim())) {
        ("str", _) => Ok(Type::String),
        (_, Some((int, format))) => Ok(Type::Number(int, format)),
        (name, None) => Err(format!(
            "`{name}` is not a type: use i8 to i64, u8 to u64, f32, f64, ptr or str"
        )),
    };
    let types = list
        .trim()
        .split_terminator(',')
        .map(parse)
        .collect::<Result<Vec<_>, _>>()?;
    if types.len() > usize::from(MAX_ARGS) {
        return Err(format!("a probe reads at most {MAX_ARGS} arguments"));
    }
    Ok((name.trim(), types))
}
