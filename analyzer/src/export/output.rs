//! Hands items to the writer, on the common time base and with the slices of each lane nested.

use anyhow::Result;

use super::item::{Item, Slice, Stage, Writer};

/// A slice that is deeper than this is not drawn, which bounds the cost of ending one out of turn.
const DEEPEST: usize = 256;

pub struct Output {
    pub writer: Box<dyn Writer>,
    pub stage: Stage,
    pub now_ns: u64,
    /// The open slices of each lane.
    stacks: Vec<Vec<Slice>>,
    transfers: u64,
}

impl Output {
    pub fn new(writer: Box<dyn Writer>, stage: Stage) -> Self {
        Self {
            writer,
            stage,
            now_ns: 0,
            stacks: Vec::new(),
            transfers: 0,
        }
    }

    #[inline]
    pub fn write(&mut self, item: Item<'_>) -> Result<()> {
        self.writer.write(self.now_ns, &item, &self.stage)
    }

    pub fn transfer_number(&mut self) -> u64 {
        self.transfers += 1;
        self.transfers
    }

    pub fn enter(&mut self, slice: Slice) -> Result<()> {
        self.stacks.resize_with(self.stage.lanes.len(), Vec::new);
        if self.stacks[slice.lane].len() == DEEPEST {
            return Ok(());
        }
        self.stacks[slice.lane].push(slice);
        self.write(Item::Enter(slice))
    }

    pub fn leave(&mut self, slice: Slice, is_final: bool) -> Result<()> {
        let stack = &mut self.stacks[slice.lane];
        let is_same =
            |it: &Slice| (it.id, it.name, it.state) == (slice.id, slice.name, slice.state);
        let Some(at) = stack.iter().rposition(is_same) else {
            return Ok(());
        };
        stack.remove(at);
        let inner = &stack[at..];
        let leave = |slice, is_final| Item::Leave { slice, is_final };
        (inner.iter().rev().map(|&it| leave(it, false)))
            .chain([leave(slice, is_final)])
            .chain(inner.iter().map(|&it| Item::Enter(it)))
            .try_for_each(|item| self.writer.write(self.now_ns, &item, &self.stage))
    }
}
