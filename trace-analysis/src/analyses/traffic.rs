//! What passed between each pair of workers: steals, migrations and messages.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;
use trace_format::definition::subject;

use super::members::{Ids, Key, unknown_last};
use super::resolver::Resolver;
use crate::model::limits::{Bounded, TABLE_ROWS};
use crate::model::{RawId, SourceId, Sum};
use crate::pairing::{Cargo, Transfer};

#[derive(Debug, Serialize)]
pub struct Steals {
    pub total: u64,
    pub matrix: Vec<Steal>,
}

#[derive(Debug, Serialize)]
pub struct Steal {
    pub thief: Option<u32>,
    pub victim: Option<u32>,
    pub count: u64,
}

/// Tasks from a shared queue that ran on another worker than the one that made them.
#[derive(Debug, Serialize)]
pub struct Migrations {
    pub total: u64,
    pub matrix: Vec<Migration>,
}

#[derive(Debug, Serialize)]
pub struct Migration {
    pub src: Option<u32>,
    pub dst: Option<u32>,
    pub count: u64,
}

/// Copies between nodes, or messages between workers.
#[derive(Debug, Serialize)]
pub struct Traffic {
    #[serde(flatten)]
    pub volume: Volume,
    pub matrix: Vec<Link>,
}

#[derive(Debug, Serialize)]
pub struct Link {
    pub src: Option<u32>,
    pub dst: Option<u32>,
    #[serde(flatten)]
    pub volume: Volume,
}

/// A number of transfers, and their size.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Volume {
    pub count: u64,
    #[serde(flatten, serialize_with = "Sum::as_bytes")]
    pub bytes: Sum,
}

impl Volume {
    pub fn one(bytes: Option<u64>) -> Self {
        Self {
            count: 1,
            bytes: bytes.into(),
        }
    }
}

impl AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes += other.bytes;
    }
}

impl From<Vec<Link>> for Traffic {
    fn from(matrix: Vec<Link>) -> Self {
        let mut volume = Volume::default();
        matrix.iter().for_each(|link| volume += link.volume);
        Self { volume, matrix }
    }
}

#[derive(Clone, Debug)]
pub struct Tally(Bounded<(SourceId, Cargo, [RawId; 2]), Volume>);

impl Default for Tally {
    fn default() -> Self {
        Self(Bounded::new(TABLE_ROWS))
    }
}

impl Tally {
    #[inline]
    pub fn depart(
        &mut self,
        &Transfer {
            source,
            cargo,
            ends,
            bytes,
            ..
        }: &Transfer,
    ) {
        let spill = (source, cargo, [None; 2]);
        *self.0.value_or_spill((source, cargo, ends), spill) += Volume::one(bytes);
    }
}

#[derive(Debug, Default)]
pub struct Totals(BTreeMap<(Cargo, [Option<Key>; 2]), Volume>);

impl Totals {
    pub fn add(&mut self, resolver: &mut Resolver<'_>, tally: Tally) {
        for ((source, cargo, ends), volume) in resolver.drain(tally.0) {
            let subject = match cargo {
                Cargo::Steal => subject::STEALS,
                Cargo::Migration => subject::MIGRATIONS,
                Cargo::Message => subject::MESSAGES,
                Cargo::Copy => subject::COPIES,
            };
            if resolver.observes(source, subject) {
                let ends = ends.map(|id| resolver.peer(source, id));
                *self.0.entry((cargo, ends)).or_default() += volume;
            }
        }
    }

    fn traffic(&self, wanted: Cargo, ids: &Ids) -> Traffic {
        let cells = self.0.iter().filter(|&(&(cargo, _), _)| cargo == wanted);
        let mut links = Vec::from_iter(cells.map(|(&(_, ends), &volume)| {
            let [src, dst] = ends.map(|key| ids.of(key));
            Link { src, dst, volume }
        }));
        links.sort_by_key(|link| (unknown_last(link.src), unknown_last(link.dst)));
        links.into()
    }

    pub fn messages(&self, ids: &Ids) -> Traffic {
        self.traffic(Cargo::Message, ids)
    }

    pub fn migrations(&self, ids: &Ids) -> Migrations {
        let Traffic { volume, matrix } = self.traffic(Cargo::Migration, ids);
        let cell = |Link { src, dst, volume }| Migration {
            src,
            dst,
            count: volume.count,
        };
        Migrations {
            total: volume.count,
            matrix: matrix.into_iter().map(cell).collect(),
        }
    }

    pub fn steals(&self, ids: &Ids) -> Steals {
        let Traffic { volume, matrix } = self.traffic(Cargo::Steal, ids);
        let cell = |Link { src, dst, volume }| Steal {
            thief: dst,
            victim: src,
            count: volume.count,
        };
        let mut matrix = Vec::from_iter(matrix.into_iter().map(cell));
        matrix.sort_by_key(|cell| unknown_last(cell.thief));
        Steals {
            total: volume.count,
            matrix,
        }
    }
}
