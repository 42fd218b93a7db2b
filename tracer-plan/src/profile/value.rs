//! The value of an event's field: a number, or text that is put together when the probe is hit.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use crate::expr::{Expr, NumberFormat};

/// An operand `V` is an expression at first, and in a plan says where a hit has its result.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<V = Expr> {
    Number(V, NumberFormat),
    /// The pieces are joined. Each piece is the first of its alternatives that is not empty.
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

/// What an operand is needed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Number,
    /// A string is read there; for a fallback, only if the one before it was missing.
    String {
        is_fallback: bool,
    },
}

impl<V> Value<V> {
    pub fn literal(text: &str) -> Self {
        Self::Text(vec![vec![Text::Literal(text.into())]])
    }

    pub(super) fn as_literal(&self) -> Option<&str> {
        let Self::Text(pieces) = self else {
            return None;
        };
        match &Vec::from_iter(pieces.iter().flatten())[..] {
            [Text::Literal(text)] => Some(text),
            _ => None,
        }
    }

    /// Lists the operands, in the order in which [`Self::try_map`] converts them.
    pub fn operands(&self) -> Vec<(&V, Usage)> {
        let mut all = Vec::new();
        let Ok(_) = self.try_map::<_, Infallible>(&mut |operand, usage| {
            all.push((operand, usage));
            Ok(())
        });
        all
    }

    pub fn try_map<'a, W, E>(
        &'a self,
        map: &mut impl FnMut(&'a V, Usage) -> Result<W, E>,
    ) -> Result<Value<W>, E> {
        let piece = |alternatives: &'a Vec<Text<V>>| {
            let mut is_fallback = false;
            let convert = |text: &'a Text<V>| {
                Ok(match text {
                    Text::Literal(text) => Text::Literal(text.clone()),
                    Text::String(address) => {
                        let is_fallback = std::mem::replace(&mut is_fallback, true);
                        Text::String(map(address, Usage::String { is_fallback })?)
                    }
                    Text::Class(address) => Text::Class(map(address, Usage::Number)?),
                    Text::Named(id) => Text::Named(map(id, Usage::Number)?),
                    Text::Symbol(address) => Text::Symbol(map(address, Usage::Number)?),
                    Text::Lookup(names, id) => Text::Lookup(names.clone(), map(id, Usage::Number)?),
                    Text::Number(bits, format) => Text::Number(map(bits, Usage::Number)?, *format),
                })
            };
            alternatives.iter().map(convert).collect()
        };
        Ok(match self {
            Self::Text(pieces) => Value::Text(pieces.iter().map(piece).collect::<Result<_, _>>()?),
            Self::Number(bits, format) => Value::Number(map(bits, Usage::Number)?, *format),
            Self::Unknown => Value::Unknown,
        })
    }
}
