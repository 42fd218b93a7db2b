//! Reads a profile's TOML, and points at its mistakes.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::anyhow;
use clap::ValueEnum;
use strum::VariantNames;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::expression::{MAX_ARGS, Mistake, Parsed, Parser};
use super::template::{self, NameTables};
use super::{Detail, EventKind, Field, Pattern, Probe, ProbePoint, Profile, Usage, Value};
use crate::expr::{Atom, Expr};
use crate::runtimes;

const VERSION: &str = "1";

/// The planner's work grows with each of these, for every function that a probe matches.
const MAX_PROBES: usize = 4096;
const MAX_ITEMS: usize = 64;
const MAX_STRING_BYTES: usize = 4096;

/// The analyzer reads no runtime with a longer name.
const MAX_NAME_BYTES: usize = 256;

const PROFILE_KEYS: [&str; 8] = [
    "version",
    "name",
    "detect",
    "layout",
    "schedulers",
    "shared_queue",
    "names",
    "probe",
];
const PLACE_KEYS: [&str; 5] = ["function", "calls", "usdt", "site", "rows"];
const PROBE_KEYS: [&str; 8] = [
    "event",
    "binary",
    "only_with",
    "only_without",
    "detail",
    "at",
    "when",
    "optional",
];

/// `origin` names the file in errors.
pub fn parse(origin: &str, text: &str) -> anyhow::Result<Profile> {
    let document = DeTable::parse(text).map_err(|error| {
        let is_lone = |at: &usize| !text[at + 1..].starts_with('\n');
        match text.find('\r').filter(is_lone) {
            Some(at) => Mistake {
                at,
                message: "the lines end in CR alone: save the file with LF or CRLF".to_owned(),
            },
            None => Mistake {
                at: error.span().map_or(0, |span| span.start),
                message: error.message().to_owned(),
            },
        }
    });
    document
        .and_then(|it| {
            profile(TomlTable {
                entries: it.get_ref(),
                at: 0,
            })
        })
        .map_err(|mistake| {
            let before = &text[..text.floor_char_boundary(mistake.at)];
            let line = before.matches('\n').count() + 1;
            let column = before
                .rsplit('\n')
                .next()
                .unwrap_or_default()
                .chars()
                .count()
                + 1;
            anyhow!("{origin}:{line}:{column}: {}", mistake.message)
        })
}

fn profile(table: TomlTable<'_>) -> Parsed<Profile> {
    let version = table.require("version", "version = 1")?;
    if version
        .0
        .get_ref()
        .as_integer()
        .is_none_or(|it| it.as_str() != VERSION)
    {
        return version.fail(format!("this release reads profiles of version {VERSION}"));
    }
    table.allow_only(&PROFILE_KEYS)?;
    let name = table.require("name", "name = \"my-runtime\"")?;
    if name.string()?.is_empty() {
        return name.fail("the name is empty");
    } else if name.string()?.len() > MAX_NAME_BYTES {
        return name.fail(format!("the name has at most {MAX_NAME_BYTES} bytes"));
    }
    let layout = table.get("layout").map(|it| {
        runtimes::layout(it.string()?)
            .map_or_else(|| it.fail("no built-in runtime has this name"), Ok)
    });
    let strings = |key| {
        table
            .list(key)?
            .map(|it| it.string().map(str::to_owned))
            .collect::<Parsed<_>>()
    };
    let names = table
        .get("names")
        .map(name_tables)
        .transpose()?
        .unwrap_or_default();
    table.require("probe", "[[probe]]")?;
    Ok(Profile {
        name: name.string()?.to_owned(),
        detect: strings("detect")?,
        layout: layout.transpose()?,
        schedulers: strings("schedulers")?,
        has_shared_queue: table.flag("shared_queue")?,
        probes: table
            .list("probe")?
            .map(|it| probe(it.table()?, &names))
            .collect::<Parsed<_>>()?,
    })
}

fn name_tables(tables: TomlValue<'_>) -> Parsed<NameTables> {
    let mut all = NameTables::new();
    for (name, table) in tables.table()?.entries {
        let mut names = BTreeMap::new();
        for (key, text) in TomlValue(table).table()?.entries {
            let mistake = |_| Mistake {
                at: key.span().start,
                message: "expected a whole number".into(),
            };
            names.insert(
                key.get_ref().parse().map_err(mistake)?,
                TomlValue(text).string()?.to_owned(),
            );
        }
        all.insert(name.get_ref().to_string(), Arc::new(names));
    }
    Ok(all)
}

fn probe(table: TomlTable<'_>, names: &NameTables) -> Parsed<Probe> {
    let item = table.require("event", "event = \"task_start\"")?;
    let Ok(event) = item.string()?.parse::<EventKind>() else {
        return item.fail(format!(
            "unknown event: use one of {}",
            EventKind::VARIANTS.join(", ")
        ));
    };
    let (required, optional) = event.fields();
    let field_keys: Vec<_> = required
        .iter()
        .chain(optional)
        .map(Field::to_string)
        .collect();
    let keys = field_keys
        .iter()
        .map(String::as_str)
        .chain(PLACE_KEYS)
        .chain(PROBE_KEYS);
    table.allow_only(&keys.collect::<Vec<_>>())?;

    let place = place(table)?;
    let at_exit = match table.get("at") {
        Some(at) if !matches!(at.string()?, "entry" | "exit") => {
            return at.fail("expected \"entry\" or \"exit\"");
        }
        Some(at) if at.string()? == "exit" && event == EventKind::Span => {
            return at.fail("a span has both an entry and an exit");
        }
        at => at.is_some_and(|at| at.string() == Ok("exit")),
    };
    let is_table = matches!(place, ProbePoint::Rows(_));
    if (at_exit || event == EventKind::Span) && !matches!(place, ProbePoint::Function(_)) {
        return item.fail("only a `function` has an exit");
    }
    if is_table && !event.is_definition() {
        return item.fail("`rows` can define only a worker, a node or a scheduler");
    }

    let scope = Scope { at_exit, is_table };
    let mut fields = Vec::new();
    for (field, key) in required.iter().chain(optional).zip(&field_keys) {
        let items = match field {
            Field::Args => table.list(key)?.collect(),
            _ if required.contains(field) => vec![table.require(key, &format!("{key} = \"...\""))?],
            _ => Vec::from_iter(table.get(key)),
        };
        if let Some(extra) = items.get(usize::from(MAX_ARGS)) {
            return extra.fail(format!("an instant has at most {MAX_ARGS} arguments"));
        }
        for item in items {
            fields.push((*field, value(item, *field, names, scope)?));
        }
    }
    let conditions = match table.get("when") {
        Some(item) if item.0.get_ref().is_array() => table.list("when")?.collect(),
        item => Vec::from_iter(item),
    };
    let when = conditions.into_iter().map(|item| {
        let condition = item.parse(|it| it.condition())?;
        scope
            .check(item, &condition.value, Usage::Number)
            .map(|()| condition)
    });
    let symbol = |key| {
        table
            .get(key)
            .map(|it| it.string().map(str::to_owned))
            .transpose()
    };
    let detail = table.get("detail").map(|it| {
        Detail::from_str(it.string()?, false).or_else(|_| it.fail("expected \"basic\" or \"full\""))
    });
    Ok(Probe {
        point: place,
        only_with: symbol("only_with")?,
        only_without: symbol("only_without")?,
        detail: detail.transpose()?,
        binary: table
            .get("binary")
            .map(|it| it.string().map(Pattern::new))
            .transpose()?,
        event,
        at_exit,
        when: when.collect::<Parsed<_>>()?,
        fields,
        is_optional: table.flag("optional")?,
    })
}

fn place(table: TomlTable<'_>) -> Parsed<ProbePoint> {
    let mut given = PLACE_KEYS
        .into_iter()
        .filter_map(|key| Some((key, table.get(key)?)));
    let (Some((key, item)), None) = (given.next(), given.next()) else {
        let message = format!("a probe needs exactly one of {}", PLACE_KEYS.join(", "));
        return Err(Mistake {
            at: table.at,
            message,
        });
    };
    Ok(match key {
        "function" => ProbePoint::Function(Pattern::new(item.string()?)),
        "calls" => ProbePoint::Calls(item.string()?.to_owned()),
        "site" => ProbePoint::Site(item.string()?.to_owned()),
        "rows" => ProbePoint::Rows(item.parse(|it| it.value())?.0),
        _ => match item.string()?.split_once(':') {
            Some((provider, name)) => ProbePoint::Usdt {
                provider: Pattern::new(provider),
                name: Pattern::new(name),
            },
            None => return item.fail("expected \"PROVIDER:NAME\""),
        },
    })
}

fn value(item: TomlValue<'_>, field: Field, names: &NameTables, scope: Scope) -> Parsed<Value> {
    let value = match field {
        Field::Args => item.parse(|parser| template::argument(parser, names))?,
        _ if field.is_text() => item.parse(|parser| template::template(parser, names))?,
        _ => item
            .parse(|it| it.value())
            .map(|(value, format)| Value::Number(value, format))?,
    };
    value.try_map(&mut |expr, usage| scope.check(item, expr, usage))?;
    Ok(value)
}

/// Which names a probe's expressions may use.
#[derive(Clone, Copy)]
struct Scope {
    at_exit: bool,
    is_table: bool,
}

impl Scope {
    fn check(self, item: TomlValue<'_>, expr: &Expr, usage: Usage) -> Parsed<()> {
        let has_result = expr.contains(|it| *it == Atom::Result);
        if has_result && !self.at_exit {
            item.fail("`result` needs at = \"exit\"")
        } else if has_result && (usage != Usage::Number || expr.evaluate(0).is_none()) {
            item.fail("`result` can be neither followed into memory nor combined with arguments")
        } else if !self.is_table && expr.contains(|it| *it == Atom::Row) {
            item.fail("`row` needs `rows`")
        } else if self.is_table && expr.contains(|it| matches!(it, Atom::Arg(_))) {
            item.fail("`rows` has no arguments: use `row`")
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy)]
struct TomlTable<'a> {
    entries: &'a DeTable<'a>,
    at: usize,
}

impl<'a> TomlTable<'a> {
    fn get(self, key: &str) -> Option<TomlValue<'a>> {
        self.entries.get(key).map(TomlValue)
    }

    fn flag(self, key: &str) -> Parsed<bool> {
        self.get(key).map_or(Ok(false), TomlValue::boolean)
    }

    fn require(self, key: &str, example: &str) -> Parsed<TomlValue<'a>> {
        let missing = || Mistake {
            at: self.at,
            message: format!("`{key}` is missing: add {example}"),
        };
        self.get(key).ok_or_else(missing)
    }

    fn list(self, key: &str) -> Parsed<impl Iterator<Item = TomlValue<'a>> + use<'a>> {
        let items = match self.get(key) {
            None => &[][..],
            Some(item) => item
                .0
                .get_ref()
                .as_array()
                .map_or_else(|| item.fail("expected a list"), Ok)?,
        };
        let most = if key == "probe" {
            MAX_PROBES
        } else {
            MAX_ITEMS
        };
        match items.get(most) {
            Some(extra) => TomlValue(extra).fail(format!("`{key}` has at most {most} items")),
            None => Ok(items.iter().map(TomlValue)),
        }
    }

    fn allow_only(self, keys: &[&str]) -> Parsed<()> {
        match self
            .entries
            .keys()
            .find(|key| !keys.contains(&key.get_ref().as_ref()))
        {
            None => Ok(()),
            Some(key) => Err(Mistake {
                at: key.span().start,
                message: format!("unknown key `{key}`: the keys here are {}", keys.join(", ")),
            }),
        }
    }
}

#[derive(Clone, Copy)]
struct TomlValue<'a>(&'a Spanned<DeValue<'a>>);

impl<'a> TomlValue<'a> {
    fn string(self) -> Parsed<&'a str> {
        match self.0.get_ref().as_str() {
            None => self.fail("expected a string in quotes"),
            Some(text) if text.len() > MAX_STRING_BYTES => {
                self.fail(format!("a string has at most {MAX_STRING_BYTES} bytes"))
            }
            Some(text) => Ok(text),
        }
    }

    fn boolean(self) -> Parsed<bool> {
        self.0
            .get_ref()
            .as_bool()
            .map_or_else(|| self.fail("expected true or false"), Ok)
    }

    fn table(self) -> Parsed<TomlTable<'a>> {
        let entries = self
            .0
            .get_ref()
            .as_table()
            .map_or_else(|| self.fail("expected a table"), Ok)?;
        Ok(TomlTable {
            entries,
            at: self.0.span().start,
        })
    }

    /// Parses a string, or a bare number, and places any mistake in the file.
    fn parse<T>(self, parse: impl FnOnce(&mut Parser<'_>) -> Parsed<T>) -> Parsed<T> {
        let (text, quotes) = match self.0.get_ref() {
            DeValue::Integer(number) => (number.to_string(), 0),
            DeValue::Boolean(flag) => (u8::from(*flag).to_string(), 0),
            _ => (self.string()?.to_owned(), 1),
        };
        Parser::all(&text, parse).map_err(|it| Mistake {
            at: self.0.span().start + quotes + it.at,
            ..it
        })
    }

    fn fail<T>(self, message: impl Into<String>) -> Parsed<T> {
        Err(Mistake {
            at: self.0.span().start,
            message: message.into(),
        })
    }
}
