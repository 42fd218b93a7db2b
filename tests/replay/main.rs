//! Replay tests: scripted hits go through all that follows the kernel, into a real trace file.
//!
//! The script moves the clock and says when the drain makes a round, so these need neither root nor
//! timing.

#[macro_use]
#[path = "../common/trace.rs"]
#[expect(dead_code, reason = "the live tests use more of it")]
mod trace;
mod story;

mod calls;
mod flight;
mod kernel;
mod lifetimes;
mod losses;
mod ordering;
mod overhead;
mod shutdown;
mod tasks;
mod top;
