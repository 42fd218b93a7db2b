//! What an event word means in each revision of coreprof, and how to tell the revision.

use clap::ValueEnum;

pub(super) const MOST_THREADS: u32 = 1 << 14;

/// The format has no mark: only its version, 0, and a number of threads.
pub fn begins_coreprof(head: &[u8]) -> bool {
    match head.as_chunks().0 {
        [[0, 0, 0, 0], threads, ..] => (1..=MOST_THREADS).contains(&u32::from_le_bytes(*threads)),
        _ => false,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Dialect {
    /// `logdata`, of early August 2010
    A,
    /// From 9 August 2010, with each thread's times after its event words
    B,
    /// From 16 August 2010
    C,
    /// The final one, from 13 October 2010
    D,
    /// D as numbered from 7 September 2010
    D1,
    /// D as numbered from 10 September 2010
    D2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Begin = 1,
    End = 2,
    Point = 3,
}

/// An id, its name, and its state in the vocabulary.
type Meaning = (u32, &'static str, &'static str);

/// Stands for a state in the tables.
pub const TASK: &str = "task";
pub const FIRST_APPLICATION_ID: u32 = 0x200;

const EARLY: [Meaning; 7] = [
    (0, "main", "function"),
    (1, "malloc", "allocate"),
    (2, "free", "reclaim"),
    (3, "dispatch", "function"),
    (4, "retire", "function"),
    (5, "variable stall", "wait"),
    (6, "memory stall", "wait"),
];

const SECOND: [Meaning; 4] = [
    (0x31, "TASKEXECUTE", TASK),
    (0x32, "TASKRETIRE", "function"),
    (0x40, "TASKSTALLVAR", "wait"),
    (0x41, "TASKSTALLMEM", "wait"),
];

pub const FINAL: [Meaning; 15] = [
    (0x04, "MAIN", "function"),
    (0x10, "RUNMALLOC", "allocate"),
    (0x11, "RUNFREE", "reclaim"),
    (0x14, "POOLALLOC", "allocate"),
    (0x15, "COUNT_POOLALLOC", "function"),
    (0x16, "COUNT_POOLREUSE", "function"),
    (0x20, "WORKSCHEDGRAB", "idle"),
    (0x21, "WORKSCHEDSUBMIT", "function"),
    (0x30, "TASKDISPATCH", "function"),
    (0x31, "PREPAREMEMQ", "function"),
    (0x40, "TASKEXECUTE", TASK),
    (0x50, "TASKRETIRE", "function"),
    (0x60, "TASKSTALLVAR", "wait"),
    (0x61, "TASKSTALLMEM", "wait"),
    (0x80, "RCR_TRAVERSE", "function"),
];

impl Dialect {
    /// The id and the phase, or `None` for a word that this dialect never writes.
    #[inline]
    pub fn split(self, word: u32) -> Option<(u32, Phase)> {
        let (id, kind) = match self {
            Self::A | Self::B | Self::C => (word >> 2, (word & 3) + 1),
            _ => (word >> 8, word & 0xff),
        };
        let edges = [Phase::Begin, Phase::End, Phase::Point];
        Some((id, *edges.get(kind.checked_sub(1)? as usize)?))
    }

    /// The name and the state.
    pub fn meaning(self, id: u32) -> (String, &'static str) {
        let find = |table: &[Meaning], id| table.iter().find(|&&(own, ..)| own == id).copied();
        let known = match self {
            Self::A => find(&EARLY[..3], id),
            Self::B | Self::C => find(&EARLY, id),
            Self::D1 => find(&EARLY, id.wrapping_sub(4)),
            Self::D2 => find(&SECOND, id).or(find(&FINAL, id)),
            Self::D => find(&FINAL, id),
        };
        match (known, id) {
            (Some((_, name, state)), _) => (name.into(), state),
            (None, 0x180..=0x189) => {
                let letter = char::from(b'A' + (id - 0x180) as u8);
                (format!("DEBUG_{letter}"), "user")
            }
            _ => (format!("event {id:#x}"), "user"),
        }
    }

    /// Whether each thread could begin with these words and times.
    pub fn fits(self, samples: &[Vec<(u32, u64)>]) -> bool {
        let is_early = matches!(self, Self::A | Self::B | Self::C);
        samples.iter().any(|sample| !sample.is_empty())
            && samples.iter().all(|sample| {
                // A thread that moves to another core may see its clock step back now and then.
                let steps_back = sample
                    .windows(2)
                    .filter(|pair| pair[1].1 < pair[0].1)
                    .count();
                steps_back <= sample.len() / 16
                    && sample.iter().all(|&(word, _)| self.split(word).is_some())
                    && sample
                        .first()
                        .is_none_or(|&(word, _)| !is_early || word == 0)
            })
    }

    /// Which numbering of D has these words, by the ids that only an earlier one used.
    pub fn numbering(words: impl Iterator<Item = u32> + Clone) -> Self {
        let mut ids = words.map(|word| word >> 8);
        if ids.clone().any(|id| (5..=10).contains(&id)) {
            Self::D1
        } else if ids.any(|id| id == 0x32 || id == 0x41) {
            Self::D2
        } else {
            Self::D
        }
    }
}
