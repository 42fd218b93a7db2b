//! The log of one PE: a record a line.

use std::hash::{BuildHasher, Hasher};
use std::io::Read;

use foldhash::quality::FixedState;

use super::lines::{Lines, trim};
use crate::ingest::error::{ReadError, is_damage};

const HEADER: &[u8] = b"PROJECTIONS-RECORD";

pub fn begins_log(head: &[u8]) -> bool {
    trim(head).starts_with(HEADER)
}

/// The most fields that a record is known by: a begin with six indices.
const FIELDS: usize = 14;

/// A message, by the PE that made it and that PE's event number.
pub type Origin = (u32, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Idle,
    Pack,
    Unpack,
    Flush,
    /// By the event's id and its nesting id.
    User(i64, i64),
}

#[derive(Clone, Copy, Debug)]
pub enum Record {
    Creation(Origin),
    Begin {
        entry: i64,
        origin: Option<Origin>,
        bytes: u64,
        /// A hash of the array element's index.
        object: u64,
    },
    End,
    Edge(State, bool),
    /// One of the two lines, alike but for their times, that stand for a whole span.
    Bracket(State),
    UserEvent(i64),
    Counter(&'static str, i64),
    Statistic(i64, i64),
    Mark(&'static str),
    /// The first and the last moment of the PE.
    Limit,
}

pub struct Log {
    pub name: String,
    /// Why it was not read to its proper end.
    pub damage: Option<String>,
    lines: Lines,
    is_finished: bool,
}

impl Log {
    pub fn new(name: String, input: Box<dyn Read>) -> Self {
        Self {
            name,
            damage: None,
            lines: Lines::new(input),
            is_finished: false,
        }
    }

    pub fn next(&mut self) -> Result<Option<(u64, Record)>, ReadError> {
        self.read_record().inspect(|_| self.lines.shrink())
    }

    /// The header's count is wrong after a flush, so only the last record shows a log to be whole.
    fn read_record(&mut self) -> Result<Option<(u64, Record)>, ReadError> {
        while self.damage.is_none() {
            let line = match self.lines.next() {
                Ok(Some(line)) if line.starts_with(HEADER) => continue,
                Ok(Some(line)) => line,
                Ok(None) if self.is_finished => break,
                Ok(None) => return Ok(self.stop("it is cut short".into())),
                Err(cause) if is_damage(&cause) => return Ok(self.stop(cause.to_string())),
                Err(cause) => return Err(ReadError::refused(format!("{}: {cause}", self.name))),
            };
            let (mut fields, mut count) = ([0; FIELDS + 1], 0);
            let words = line.split(u8::is_ascii_whitespace);
            let numbers = words.filter(|word| !word.is_empty()).map_while(number);
            for (field, number) in fields.iter_mut().zip(numbers) {
                (*field, count) = (number, count + 1);
            }
            let is_last = fields[0] == 7;
            self.is_finished |= is_last;
            match parse(&fields[..count]) {
                _ if !self.lines.is_ended && !is_last => _ = self.stop("it is cut short".into()),
                Ok(None) => {}
                Ok(record) => return Ok(record),
                Err(()) => _ = self.stop(format!("line {} is no record", self.lines.number)),
            }
        }
        Ok(None)
    }

    fn stop(&mut self, why: String) -> Option<(u64, Record)> {
        self.damage = Some(why);
        None
    }
}

/// Statistics are written as reals, and rounded here.
fn number(word: &[u8]) -> Option<i64> {
    let text = str::from_utf8(word).ok()?;
    let real = || text.parse().ok().filter(|real: &f64| real.is_finite());
    (text.parse().ok()).or_else(|| real().map(|real| real.round() as i64))
}

/// `None` for a code that the vocabulary has nothing for.
fn parse(fields: &[i64]) -> Result<Option<(u64, Record)>, ()> {
    let origin = |pe: i64, event: i64| pe.try_into().ok().zip(event.try_into().ok());
    let user = |id, rest: &[i64]| State::User(id, rest.first().copied().unwrap_or(0));
    let (time_us, record) = match *fields {
        [1 | 20 | 21, _, _, time, event, pe, _, ..] => match origin(pe, event) {
            Some(origin) => (time, Record::Creation(origin)),
            None => return Ok(None),
        },
        [2, _, entry, time, event, pe, bytes, _, ref rest @ ..] => {
            // How many values are the index depends on the chare. The CPU time follows them, and
            // then any PAPI counters, which leave a split method as two tasks.
            let mut hasher = FixedState::default().build_hasher();
            let index = &rest[..rest.len().saturating_sub(1).min(4)];
            index.iter().for_each(|&part| hasher.write_i64(part));
            let begin = Record::Begin {
                entry,
                origin: origin(pe, event),
                bytes: bytes.try_into().unwrap_or(0),
                object: hasher.finish(),
            };
            (time, begin)
        }
        [3, _, _, time, _, _, ..] => (time, Record::End),
        [6 | 7, time, ..] => (time, Record::Limit),
        [code @ (8 | 9), time, ..] => (time, Record::Edge(State::Flush, code == 8)),
        [11, time, ..] => (time, Record::Mark("tracing on")),
        [12, time, ..] => (time, Record::Mark("tracing off")),
        [13, id, time, _, _, ..] => (time, Record::UserEvent(id)),
        [code @ (14 | 15), time, _, ..] => (time, Record::Edge(State::Idle, code == 14)),
        [code @ (16 | 17), time, _, ..] => (time, Record::Edge(State::Pack, code == 16)),
        [code @ (18 | 19), time, _, ..] => (time, Record::Edge(State::Unpack, code == 18)),
        [26, value, time, ..] => (time, Record::Counter("user value", value)),
        [27, value, time, ..] => (time, Record::Counter("memory use", value)),
        [28 | 29, time, ..] => (time, Record::Mark("note")),
        [30, _, time, ..] => (time, Record::Mark("end of phase")),
        [32, time, _, value, _, id, ..] => (time, Record::Statistic(id, value)),
        [code @ (98 | 99), id, time, _, _, ref rest @ ..] => {
            (time, Record::Edge(user(id, rest), code == 98))
        }
        [100, id, time, event, _, ..] => (time, Record::Bracket(State::User(id, !event))),
        [] | [1..=3 | 6..=9 | 11..=21 | 26..=30 | 32 | 98..=100, ..] => return Err(()),
        _ => return Ok(None),
    };
    // Start-up may come before a PE's clock is set to 0.
    let time_ns = u64::try_from(time_us).unwrap_or(0).checked_mul(1000);
    Ok(Some((time_ns.ok_or(())?, record)))
}
