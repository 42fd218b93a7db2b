//! Reads TOML values that remember their position, so that each mistake can be pointed at.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::expression::{Parsed, Parser, fail};

/// The planner's work grows with each of these, for every function that a probe matches.
pub const MAX_PROBES: usize = 4096;
const MAX_ITEMS: usize = 64;
const MAX_STRING_BYTES: usize = 4096;

/// Parses `text`, and gives its top table to `interpret`.
pub fn read<T>(text: &str, interpret: impl FnOnce(TomlTable<'_>) -> Parsed<T>) -> Parsed<T> {
    let is_lone = |at: &usize| !text[at + 1..].starts_with('\n');
    let document = DeTable::parse(text).or_else(|error| match text.find('\r').filter(is_lone) {
        Some(at) => fail(
            at,
            "the lines end in CR alone: save the file with LF or CRLF",
        ),
        None => fail(error.span().unwrap_or_default().start, error.message()),
    })?;
    let entries = document.get_ref();
    interpret(TomlTable { entries, at: 0 })
}

#[derive(Clone, Copy)]
pub struct TomlTable<'a> {
    entries: &'a DeTable<'a>,
    pub at: usize,
}

impl<'a> TomlTable<'a> {
    pub fn get(self, key: &str) -> Option<TomlValue<'a>> {
        self.entries.get(key).map(TomlValue)
    }

    pub fn require(self, key: &str, example: &str) -> Parsed<TomlValue<'a>> {
        let missing = || {
            fail(
                self.at,
                format!("`{key}` is missing: add {key} = {example}"),
            )
        };
        self.get(key).map_or_else(missing, Ok)
    }

    pub fn optional<T>(
        self,
        key: &str,
        read: impl Fn(TomlValue<'a>) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn flag(self, key: &str) -> Parsed<bool> {
        let read =
            |flag: TomlValue<'_>| flag.or_fail(flag.raw().as_bool(), "expected true or false");
        self.get(key).map_or(Ok(false), read)
    }

    /// Reads each item of a list, which is empty if the key is absent.
    pub fn list<T>(self, key: &str, read: impl Fn(TomlValue<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
        let Some(list) = self.get(key) else {
            return Ok(Vec::new());
        };
        let items = list.or_fail(list.raw().as_array(), "expected a list")?;
        let most = match key {
            "probe" => MAX_PROBES,
            _ => MAX_ITEMS,
        };
        match items.get(most) {
            Some(extra) => TomlValue(extra).fail(format!("`{key}` has at most {most} items")),
            None => items.iter().map(TomlValue).map(read).collect(),
        }
    }

    /// Gives each key with its position and its value.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, usize, TomlValue<'a>)> {
        (self.entries.iter())
            .map(|(key, value)| (&**key.get_ref(), key.span().start, TomlValue(value)))
    }

    pub fn allow_only(self, keys: &[&str]) -> Parsed<()> {
        let Some((key, at, _)) = self.entries().find(|(key, ..)| !keys.contains(key)) else {
            return Ok(());
        };
        let keys = keys.join(", ");
        fail(at, format!("unknown key `{key}`: the keys here are {keys}"))
    }
}

#[derive(Clone, Copy)]
pub struct TomlValue<'a>(&'a Spanned<DeValue<'a>>);

impl<'a> TomlValue<'a> {
    pub fn raw(self) -> &'a DeValue<'a> {
        self.0.get_ref()
    }

    pub fn str(self) -> Parsed<&'a str> {
        let text = self.or_fail(self.raw().as_str(), "expected a string in quotes")?;
        if text.len() > MAX_STRING_BYTES {
            return self.fail(format!("a string has at most {MAX_STRING_BYTES} bytes"));
        }
        Ok(text)
    }

    pub fn string(self) -> Parsed<String> {
        self.str().map(str::to_owned)
    }

    /// Converts a string, and fails with `message` if `convert` does not know it.
    pub fn convert<T>(self, convert: impl Fn(&'a str) -> Option<T>, message: &str) -> Parsed<T> {
        self.or_fail(convert(self.str()?), message)
    }

    pub fn table(self) -> Parsed<TomlTable<'a>> {
        let entries = self.or_fail(self.raw().as_table(), "expected a table")?;
        let at = self.0.span().start;
        Ok(TomlTable { entries, at })
    }

    /// Parses a string, or a bare number, and gives any mistake its position in the file.
    pub fn parse<T>(self, parse: impl FnOnce(&mut Parser<'_>) -> Parsed<T>) -> Parsed<T> {
        let (text, quotes) = match self.raw() {
            DeValue::Integer(number) => (number.to_string(), 0),
            DeValue::Boolean(flag) => (u8::from(*flag).to_string(), 0),
            _ => (self.string()?, 1),
        };
        let start = self.0.span().start + quotes;
        Parser::all(&text, parse).or_else(|mistake| fail(start + mistake.at, mistake.message))
    }

    pub fn fail<T>(self, message: impl Into<String>) -> Parsed<T> {
        fail(self.0.span().start, message)
    }

    fn or_fail<T>(self, value: Option<T>, message: &str) -> Parsed<T> {
        value.map_or_else(|| self.fail(message), Ok)
    }
}
