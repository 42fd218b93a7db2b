//! Which functions each kind of task spends its time in, on a CPU and off it.
//!
//! A sample stands for its period of CPU time, and a switch for the time until its thread's next.
//! Each is charged to the innermost task, region, loop or function span that its thread was running,
//! to what the thread was doing, and to its stack. That one table of charges is all that is kept
//! while a file is read. Functions and lines are summed from it at the end.

mod charge;
mod document;
mod summary;
mod tally;
mod totals;

pub use charge::Status;
pub use document::*;
pub use tally::{Depth, Tally};
pub use totals::Totals;
