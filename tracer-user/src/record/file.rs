//! An ordinary trace file, which ends by itself before it would pass its size limit.

use std::io;

use trace_format::definition::End;
use trace_format::{Event, Writer};

use super::OutputPath;
use super::output::Queue;

/// Kept free under a size limit, for the last definitions and the end.
pub const CLOSING_BYTES: u64 = 8 << 10;

/// With less room than this, chunks would be mostly header.
const LEAST_ROOM: u64 = 4 << 10;

pub struct TraceFile {
    pub writer: Writer<Queue>,
    /// The size at which it is full.
    limit: Option<u64>,
    /// No event from this time on was written.
    full_ns: Option<u64>,
}

impl TraceFile {
    pub fn new(output: &OutputPath) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::new(Queue::new(output.new_file())?)?,
            limit: output.max_size.map(|it| it.saturating_sub(CLOSING_BYTES)),
            full_ns: None,
        })
    }

    pub fn is_full(&self) -> bool {
        self.full_ns.is_some()
    }

    pub fn forced_end(&self) -> Option<End> {
        self.full_ns.map(|time_ns| End {
            time_ns,
            reason: "max_size".to_owned(),
        })
    }

    /// Returns whether there was room.
    #[inline]
    pub fn event(&mut self, event: &Event<'_>) -> io::Result<bool> {
        if let Some(limit) = self.limit
            && (self.is_full() || self.writer.bytes_if_finished() >= limit)
            && !self.make_room(limit, event.time_ns)?
        {
            return Ok(false);
        }
        self.writer.event(event).map(|()| true)
    }

    /// Events take far less once they are compressed.
    fn make_room(&mut self, limit: u64, now_ns: u64) -> io::Result<bool> {
        if !self.is_full() {
            self.writer.flush(now_ns)?;
            let is_full = self.writer.bytes_if_finished() + LEAST_ROOM > limit;
            self.full_ns = is_full.then_some(now_ns);
        }
        Ok(!self.is_full())
    }
}
