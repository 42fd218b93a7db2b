//! The `.sts` file, which names what the logs only number.

use std::io::Read;

use trace_analysis::model::limits::{Bounded, IMPLAUSIBLE_ID, TABLE_ROWS};
use trace_analysis::model::{Name, Names};

use super::lines::{Lines, trim};
use super::record::Layout;
use crate::ingest::error::ReadError;

/// Only the later versions have a mark. The earlier ones go straight to their version and machine.
pub fn begins_sts(head: &[u8]) -> bool {
    let words = trim(head).split(u8::is_ascii_whitespace);
    matches!(
        Vec::from_iter(words.filter(|word| !word.is_empty()))[..],
        [b"PROJECTIONS_ID", ..]
            | [b"VERSION", _, b"MACHINE" | b"TOTAL_PAPI_EVENTS", ..]
            | [b"MACHINE", _, b"PROCESSORS", ..]
    )
}

pub struct Sts {
    pub version: String,
    pub layout: Layout,
    pub pes: u32,
    pub host: String,
    pub names: Names,
    pub entries: Bounded<i64, Name>,
    pub events: Bounded<i64, Name>,
    pub statistics: Bounded<i64, Name>,
    pub is_whole: bool,
}

impl Sts {
    pub fn read(input: Box<dyn Read>) -> Result<Self, ReadError> {
        let mut sts = Self {
            version: String::new(),
            layout: Layout::default(),
            pes: 0,
            host: String::new(),
            names: Names::default(),
            entries: Bounded::new(TABLE_ROWS),
            events: Bounded::new(TABLE_ROWS),
            statistics: Bounded::new(TABLE_ROWS),
            is_whole: false,
        };
        let mut lines = Lines::new(input);
        while let Some(line) = lines.next()? {
            if sts.take(&String::from_utf8_lossy(line)).is_none() && lines.is_ended {
                return Err(ReadError::refused(format!(
                    "line {} is not what a Projections .sts file has there",
                    lines.number
                )));
            }
        }
        if !(1..=IMPLAUSIBLE_ID).contains(&sts.pes) {
            return Err(ReadError::refused(format!(
                "it needs a PROCESSORS line with 1 to {IMPLAUSIBLE_ID} PEs, and may be cut short"
            )));
        }
        sts.layout.version = sts.version.parse().unwrap_or(0.0);
        if !(3.0..12.0).contains(&sts.layout.version) {
            let version = match &*sts.version {
                "" => "is a Projections file with no VERSION line".into(),
                version => format!("has Projections version {version:?}"),
            };
            return Err(ReadError::refused(format!(
                "it {version}, and versions 3 to 11 are read"
            )));
        }
        Ok(sts)
    }

    fn take(&mut self, line: &str) -> Option<()> {
        let (keyword, rest) = first_word(line);
        let (table, id, name) = match keyword {
            "ENTRY" => {
                let (id, rest) = first_word(first_word(rest).1);
                // A name may hold anything, so the chare and the message are taken from the right.
                let name = without_number(without_number(rest)?)?;
                (&mut self.entries, id, unquote(name))
            }
            "EVENT" => (&mut self.events, first_word(rest).0, first_word(rest).1),
            "STAT" => (&mut self.statistics, first_word(rest).0, first_word(rest).1),
            _ => {
                match keyword {
                    "VERSION" => self.version = rest.into(),
                    "PROCESSORS" => self.pes = rest.parse().ok()?,
                    "TOTAL_PAPI_EVENTS" => self.layout.counters = rest.parse().ok()?,
                    "HOSTNAME" => self.host = unquote(rest).into(),
                    "END" => self.is_whole = true,
                    _ => {}
                }
                return Some(());
            }
        };
        if let Some(entry) = table.entry(id.parse().ok()?) {
            entry.set(self.names.intern(name));
        }
        Some(())
    }
}

/// The name of an id, which is made up once if the run did not register it.
pub fn name_in(table: &mut Bounded<i64, Name>, names: &mut Names, noun: &str, id: i64) -> Name {
    (table.entry(id)).map_or(Name::OTHER, |entry| {
        *entry.or_insert_with(|| names.intern(&format!("{noun} {id}")))
    })
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    (word, rest.trim_ascii_start())
}

fn without_number(text: &str) -> Option<&str> {
    let (rest, number) = text.rsplit_once([' ', '\t'])?;
    number.parse::<i64>().ok().map(|_| rest.trim_ascii_end())
}

fn unquote(text: &str) -> &str {
    let inner = text
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    inner.unwrap_or(text)
}
