//! What one line of a log means, in each version.
//!
//! A line is believed only if it has as many fields as its version gives its code. Two lines that
//! ran together, or the rest of a note, then pass for nothing.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;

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
    /// A user event that was logged once it was over, by its id and its first line.
    Bracket(i64, u64),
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
    /// One of the two lines that stand for a whole span, by the event's id.
    Bracket(i64),
    UserEvent(i64),
    Counter(&'static str, i64),
    Statistic(i64, i64),
    Mark(&'static str),
    /// It is switched on or off.
    Tracing(bool),
    /// The first moment of the PE.
    First,
    Last,
    /// Tracing is off until then. This and the next are made by the log, of several lines or none.
    Gap {
        until_ns: u64,
    },
    Misfit,
}

/// The line has no shape that its version knows.
pub struct Misfit;

/// What the `.sts` file says of the lines of its logs.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub version: f64,
    /// How many PAPI counters end each begin and end.
    pub counters: u8,
}

impl Layout {
    /// Whether a begin says which element of an array it is for.
    pub fn has_index(self) -> bool {
        self.version >= 4.0
    }

    /// Whether a method that calls another ends, and begins again afterwards.
    pub fn splits_methods(self) -> bool {
        self.version >= 7.0
    }

    /// How many fields follow the size in an end, or the index in a begin: CPU time and counters.
    fn trailer(self) -> usize {
        usize::from(self.version >= 6.5) + usize::from(self.counters)
    }

    /// `None` for a code that is not known.
    fn fits(self, code: i64, count: usize) -> Option<bool> {
        let creation = 7 + usize::from(self.version >= 5.0);
        let (trailer, begin) = (self.trailer(), 8 + self.trailer());
        // For some years, the number of counters came before them.
        let spare = usize::from((6.6..8.0).contains(&self.version));
        let counts = match code {
            1 => creation..=creation,
            20 => creation + 1..=creation + 1,
            21 => creation + 1..=usize::MAX,
            2 if !self.has_index() => 7..=7,
            2 if self.version < 7.0 => begin + 3..=begin + 3 + spare,
            2 if self.version < 9.0 => begin + 4..=begin + 4 + spare,
            2 => begin + 1..=begin + 6,
            3 => 7 + trailer..=7 + trailer + spare,
            6 | 7 | 11 | 12 => 2..=2,
            8 | 9 => 4..=4,
            13 | 98..=100 => 5..=6,
            14..=19 | 30 => 3..=3,
            26 | 27 => 2..=3,
            28 | 29 => 2..=usize::MAX,
            32 => 6..=6,
            // The vocabulary has nothing for queues, receipts, AMPI's functions or allocations.
            4 | 5 | 10 | 22..=25 => 1..=usize::MAX,
            _ => return None,
        };
        Some(counts.contains(&count))
    }

    /// The time and the record. `None` if the vocabulary has nothing for it.
    pub fn parse(self, line: &[u8]) -> Result<Option<(u64, Record)>, Misfit> {
        let (mut fields, mut count) = ([0; FIELDS], 0);
        for word in (line.split(u8::is_ascii_whitespace)).filter(|word| !word.is_empty()) {
            let value = match (fields[0], count) {
                // Text follows.
                (22 | 28 | 29, 2..) => break,
                (32, 2 | 3) => real(word),
                _ => integer(word),
            };
            let value = value.ok_or(Misfit)?;
            if let Some(field) = fields.get_mut(count) {
                *field = value;
            }
            count += 1;
        }
        if self.fits(fields[0], count) != Some(true) {
            return Err(Misfit);
        }
        let Some((time_us, record)) = self.meaning(&fields[..count.min(FIELDS)], count) else {
            return Ok(None);
        };
        // Start-up may come before a PE's clock is set to 0.
        let time_ns = u64::try_from(time_us).unwrap_or(0).checked_mul(1000);
        Ok(Some((time_ns.ok_or(Misfit)?, record)))
    }

    /// `fields` are the first of `count`.
    fn meaning(self, fields: &[i64], count: usize) -> Option<(i64, Record)> {
        let origin = |pe: i64, event: i64| pe.try_into().ok().zip(event.try_into().ok());
        Some(match *fields {
            [1 | 20 | 21, _, _, time, event, pe, ..] => {
                (time, Record::Creation(origin(pe, event)?))
            }
            [2, _, entry, time, event, pe, bytes, ref rest @ ..] => {
                let dimensions = match self.version {
                    ..7.0 => 3,
                    ..9.0 => 4,
                    _ => count - 8 - self.trailer(),
                };
                let mut hasher = FixedState::default().build_hasher();
                let index = rest.iter().skip(1).take(dimensions);
                index.for_each(|&part| hasher.write_i64(part));
                let begin = Record::Begin {
                    entry,
                    origin: origin(pe, event),
                    bytes: bytes.try_into().unwrap_or(0),
                    object: hasher.finish(),
                };
                (time, begin)
            }
            [3, _, _, time, ..] => (time, Record::End),
            [6, time] => (time, Record::First),
            [7, time] => (time, Record::Last),
            [code @ (8 | 9), time, ..] => (time, Record::Edge(State::Flush, code == 8)),
            [code @ (11 | 12), time] => (time, Record::Tracing(code == 11)),
            [13, id, time, ..] => (time, Record::UserEvent(id)),
            [code @ (14 | 15), time, _] => (time, Record::Edge(State::Idle, code == 14)),
            [code @ (16 | 17), time, _] => (time, Record::Edge(State::Pack, code == 16)),
            [code @ (18 | 19), time, _] => (time, Record::Edge(State::Unpack, code == 18)),
            [26, value, time] => (time, Record::Counter("user value", value)),
            [27, value, time] => (time, Record::Counter("memory use", value)),
            [28 | 29, time] => (time, Record::Mark("note")),
            [30, _, time] => (time, Record::Mark("end of phase")),
            [32, time, _, value, _, id] => (time, Record::Statistic(id, value)),
            [code @ (98 | 99), id, time, _, _, ref nesting @ ..] => {
                let state = State::User(id, nesting.first().copied().unwrap_or(0));
                (time, Record::Edge(state, code == 98))
            }
            [100, id, time, ..] => (time, Record::Bracket(id)),
            _ => return None,
        })
    }
}

/// A negative time is written as an unsigned number.
fn integer(word: &[u8]) -> Option<i64> {
    let text = str::from_utf8(word).ok()?;
    (text.parse().ok()).or_else(|| text.parse().ok().map(u64::cast_signed))
}

/// The vocabulary's counters are integers.
fn real(word: &[u8]) -> Option<i64> {
    let real = || str::from_utf8(word).ok()?.parse::<f64>().ok();
    integer(word).or_else(|| {
        real()
            .filter(|real| real.is_finite())
            .map(|real| real.round() as i64)
    })
}
