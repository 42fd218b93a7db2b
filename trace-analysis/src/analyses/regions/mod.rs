//! How often each parallel region and loop was called, for how long, and how evenly it was shared.
//!
//! The pairer yields a span for each thread's *share* of a call, and no event says which shares
//! belong together. Overlap in time does not either: with too few CPUs, one thread may be done before
//! another begins. So a *call* takes each thread once, and is over when one of them comes again, or
//! goes on to another region. Where calls turn out to overlap, as those of nested teams do, the
//! answer is that they cannot be told apart.

mod series;
mod tally;
mod totals;

pub use tally::{Note, Tally};
pub use totals::{Region, Totals};
