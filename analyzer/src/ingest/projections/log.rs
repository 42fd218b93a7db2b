//! The log of one PE: a record a line, of which a few make sense only with those that follow.

use std::collections::VecDeque;
use std::io::Read;

use super::lines::{Lines, trim};
use super::record::{Layout, Misfit, Record, State};
use crate::ingest::error::{ReadError, is_damage};

const HEADER: &[u8] = b"PROJECTIONS-RECORD";

/// A flush puts only its own few records between two that belong together.
const LOOKAHEAD: usize = 16;

pub fn begins_log(head: &[u8]) -> bool {
    trim(head).starts_with(HEADER)
}

/// A record, with its time and the number of its line.
type Entry = (u64, Record, u64);

pub struct Log {
    pub name: String,
    layout: Layout,
    lines: Lines,
    ahead: VecDeque<Entry>,
    latest_ns: u64,
    is_finished: bool,
    /// Why it was not read to its proper end.
    damage: Option<String>,
    /// The first line that was left out, and how many were.
    misfits: Option<(u64, u64)>,
}

impl Log {
    pub fn new(name: String, layout: Layout, input: Box<dyn Read>) -> Self {
        Self {
            name,
            layout,
            lines: Lines::new(input),
            ahead: VecDeque::new(),
            latest_ns: 0,
            is_finished: false,
            damage: None,
            misfits: None,
        }
    }

    pub fn faults(&self) -> impl Iterator<Item = String> {
        let misfits = self.misfits.map(|(line, count)| {
            let version = self.layout.version;
            match count {
                1 => format!("line {line} is no record of version {version:.1}"),
                _ => format!(
                    "{count} lines, from line {line}, are no records of version {version:.1}"
                ),
            }
        });
        misfits.into_iter().chain(self.damage.clone())
    }

    pub fn next(&mut self) -> Result<Option<(u64, Record)>, ReadError> {
        let entry = match self.ahead.pop_front() {
            None => self.read_entry()?,
            held => held,
        };
        let Some((time_ns, mut record, line)) = entry else {
            return Ok(None);
        };
        match record {
            Record::Bracket(id) => record = self.open_bracket(id, line)?,
            Record::Tracing(false) => {
                if let Some(at) = self.find(|record| matches!(record, Record::Tracing(_)))?
                    && let (until_ns, Record::Tracing(true), _) = self.ahead[at]
                {
                    (self.ahead).push_front((time_ns, Record::Gap { until_ns }, line));
                }
            }
            _ => {}
        }
        self.lines.shrink();
        Ok(Some((time_ns, record)))
    }

    /// A bracket's two lines are written together, so its end is the next such line. Their event
    /// numbers differ if the first fills the buffer, as the flush sends a message.
    fn open_bracket(&mut self, id: i64, line: u64) -> Result<Record, ReadError> {
        let second = self.find(|record| matches!(record, Record::Bracket(_)))?;
        let is_end =
            |&at: &usize| matches!(self.ahead[at].1, Record::Bracket(other) if other == id);
        let Some((end_ns, ..)) = second.filter(is_end).and_then(|at| self.ahead.remove(at)) else {
            return Ok(self.misfit(line));
        };
        (self.ahead).push_front((end_ns, Record::Edge(State::Bracket(id, line), false), line));
        Ok(Record::Edge(State::Bracket(id, line), true))
    }

    /// Where among the next few records the first wanted one is.
    fn find(&mut self, is_wanted: fn(Record) -> bool) -> Result<Option<usize>, ReadError> {
        for at in 0..LOOKAHEAD {
            if at == self.ahead.len() {
                let Some(entry) = self.read_entry()? else {
                    break;
                };
                self.ahead.push_back(entry);
            }
            if is_wanted(self.ahead[at].1) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    /// The header's count is wrong after a flush, so only the last record shows a log to be whole.
    fn read_entry(&mut self) -> Result<Option<Entry>, ReadError> {
        while self.damage.is_none() {
            let parsed = match self.lines.next() {
                Ok(Some(line)) if line.starts_with(HEADER) && line.ends_with(b"DELTA") => {
                    return Ok(self.stop("its times are differences, which are not read".into()));
                }
                Ok(Some(line)) if line.starts_with(HEADER) => continue,
                Ok(Some(line)) => self.layout.parse(line),
                Ok(None) if self.is_finished => break,
                Ok(None) => return Ok(self.stop("it is cut short".into())),
                Err(cause) if is_damage(&cause) => return Ok(self.stop(cause.to_string())),
                Err(cause) => return Err(ReadError::refused(format!("{}: {cause}", self.name))),
            };
            let (is_last, line) = (
                matches!(parsed, Ok(Some((_, Record::Last)))),
                self.lines.number,
            );
            self.is_finished |= is_last;
            match parsed {
                _ if !self.lines.is_ended && !is_last => _ = self.stop("it is cut short".into()),
                Ok(None) => {}
                Ok(Some((time_ns, record))) => {
                    self.latest_ns = self.latest_ns.max(time_ns);
                    return Ok(Some((time_ns, record, line)));
                }
                Err(Misfit) => return Ok(Some((self.latest_ns, self.misfit(line), line))),
            }
        }
        Ok(None)
    }

    fn misfit(&mut self, line: u64) -> Record {
        let (first, count) = self.misfits.unwrap_or((line, 0));
        self.misfits = Some((first.min(line), count + 1));
        Record::Misfit
    }

    fn stop(&mut self, why: String) -> Option<Entry> {
        self.damage = Some(why);
        None
    }
}
