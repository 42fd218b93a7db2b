//! How each worker's time was used, and whether work was ready meanwhile.
//!
//! The workers of one runtime in one image are a *pool*. A pool has two clocks: one runs from its
//! first task, the other only while a task is ready. Whenever a worker's use changes, its
//! *timesheet* is charged the difference of their readings, so an event costs the same however many
//! workers there are. Both clocks stop outside the time window and in the pool's gaps.

mod gauges;
mod pool;
mod split;
mod tally;
mod timesheet;
mod totals;
mod utilisation;

pub use gauges::Period;
pub use tally::{Note, Tally};
pub use totals::Totals;
pub use utilisation::{Split, Utilisation, WorkerTime};
