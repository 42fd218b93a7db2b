//! Reads a runtime's tables from its memory, with the recipes that probes use.

use std::sync::Arc;

use tracer_abi::{Memory, Outcome, Slots, TextRead, slot};
use tracer_plan::plan::{Reading, RuntimeTable};
use tracer_plan::profile::Field;

use super::hit::{Hit, SavedHit};
use super::values::Values;
use crate::process::AddressSpace;

/// The count comes from the traced program, which may hold anything.
const MAX_ROWS: u64 = 1 << 16;

pub fn rows(table: &RuntimeTable, space: &AddressSpace, time_ns: u64) -> Vec<SavedHit> {
    let mut mappings = space.mappings.iter();
    let Some(mapping) = mappings.find(|mapping| Arc::ptr_eq(&mapping.binary, &table.binary)) else {
        return Vec::new();
    };
    let read = |reading: &Reading, row| {
        let mut slots: Slots = [0; _];
        slots[0] = row;
        slots[usize::from(slot::IP)] = mapping.load_bias;
        let Outcome::Record { unreadable } = reading.recipe.run(&mut slots, &mut Outside(space))
        else {
            return None;
        };
        let hit = Hit {
            time_ns,
            unreadable,
            values: &slots[slot::VALUES.into()..],
            ..Hit::default()
        };
        Some(hit.save())
    };
    let value =
        |row: SavedHit| Values::new(table.count.actions.first()?, &row.hit()).number(Field::Value);
    let count = read(&table.count, 0).and_then(value);
    let rows = 0..count.filter(|count| *count <= MAX_ROWS).unwrap_or(0);
    rows.filter_map(|row| read(&table.row, row)).collect()
}

struct Outside<'a>(&'a AddressSpace);

impl Memory for Outside<'_> {
    fn load(&mut self, address: u64, width: u8) -> Option<u64> {
        self.0.load(address, width)
    }

    /// Left to [`Values`], which reads from outside any string that a hit lacks.
    fn text(&mut self, _: u32, _: u64) -> TextRead {
        TextRead::Missing
    }
}
