//! A task whose events are still coming.

use anyhow::Result;

use super::item::{Item, Slice, Task};
use super::output::Output;

#[derive(Default)]
pub struct OpenTask {
    pub task: Task,
    /// `None` unless it runs now, and is selected.
    pub slice: Option<Slice>,
    pub is_selected: bool,
    pub entered_ns: u64,
    pub running_ns: u64,
    /// On the file's own clock, as losses are.
    pub local_start_ns: u64,
}

impl OpenTask {
    pub fn pause(&mut self, is_final: bool, out: &mut Output) -> Result<()> {
        self.slice.take().map_or(Ok(()), |slice| {
            self.running_ns += out.now_ns - self.entered_ns;
            out.leave(slice, is_final)
        })
    }

    pub fn conclude(mut self, out: &mut Output) -> Result<()> {
        self.pause(true, out)?;
        match self.is_selected {
            true => out.write(Item::Task(&self.task)),
            false => Ok(()),
        }
    }
}
