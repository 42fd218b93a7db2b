//! Parses the text fields of a profile: plain text, with values in braces.
//!
//! ```text
//! template    = {text | "{{" | "}}" | "{" alternative {"|" alternative} "}"}
//! alternative = "'" text "'" | "str(" value ")" | "symbol(" value ")"
//!             | "class(" value ")" | "named(" value ")" | "names." TABLE "(" value ")" | value
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use super::expression::{Parsed, Parser};
use super::{Text, Value};

/// The profile's tables of names for numbers.
pub type NameTables = BTreeMap<String, Arc<BTreeMap<i64, String>>>;

pub fn template(parser: &mut Parser<'_>, tables: &NameTables) -> Parsed<Value> {
    let mut pieces = Vec::new();
    let literal = |text: &str| vec![Text::Literal(text.into())];
    while !parser.rest().is_empty() {
        let rest = parser.rest();
        let plain = &rest[..rest.find(['{', '}']).unwrap_or(rest.len())];
        if plain.contains("str(") || plain.contains("symbol(") {
            return parser.fail(
                "this would be recorded as it stands: put values in braces, as in \"{str(arg0)}\"",
            );
        }
        if !plain.is_empty() {
            parser.at += plain.len();
            pieces.push(literal(plain));
        } else if parser.eat("{{") || parser.eat("}}") {
            pieces.push(literal(&rest[..1]));
        } else {
            parser.expect("{")?;
            pieces.push(alternatives(parser, tables)?);
            parser.expect("}")?;
        }
    }
    Ok(Value::Text(pieces))
}

/// Parses an instant's argument, which is a number, or else text without the braces.
pub fn argument(parser: &mut Parser<'_>, tables: &NameTables) -> Parsed<Value> {
    let alternatives = alternatives(parser, tables)?;
    Ok(match &alternatives[..] {
        [Text::Number(value, format)] => Value::Number(value.clone(), *format),
        _ => Value::Text(vec![alternatives]),
    })
}

fn alternatives(parser: &mut Parser<'_>, tables: &NameTables) -> Parsed<Vec<Text>> {
    let mut all = vec![alternative(parser, tables)?];
    while parser.eat("|") {
        all.push(alternative(parser, tables)?);
    }
    Ok(all)
}

fn alternative(parser: &mut Parser<'_>, tables: &NameTables) -> Parsed<Text> {
    let readers = [
        ("str(", Text::String as fn(_) -> _),
        ("symbol(", Text::Symbol),
        ("class(", Text::Class),
        ("named(", Text::Named),
    ];
    if parser.eat("'") {
        let text = parser.rest().split('\'').next().unwrap_or_default();
        parser.at += text.len();
        parser.expect("'")?;
        Ok(Text::Literal(text.into()))
    } else if let Some((_, read)) = readers.iter().find(|(opener, _)| parser.eat(opener)) {
        Ok(read(parser.value_until(")")?.0))
    } else if parser.eat("names.") {
        let name = parser.word("a table's name")?;
        let Some(table) = tables.get(name) else {
            parser.at -= name.len();
            return parser.fail(format!("the profile has no table [names.{name}]"));
        };
        parser.expect("(")?;
        Ok(Text::Lookup(table.clone(), parser.value_until(")")?.0))
    } else {
        let (value, format) = parser.value()?;
        Ok(Text::Number(value, format))
    }
}
