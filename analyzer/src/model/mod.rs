//! What a trace says of itself, and the bounded tables in which analyses keep their state.

mod filter;
pub mod limits;
mod losses;
mod names;
mod recent;
mod recording;
mod slots;
mod sources;
mod threads;
mod time_base;

pub use filter::{Filter, Scope};
pub use losses::{Gap, LatestLoss, Losses, Sum};
pub use names::{Name, Names};
pub use recent::Recent;
pub use recording::Recording;
pub use slots::{Slots, grown_to};
pub use sources::{Owner, SourceId, Sources};
pub use threads::Threads;
pub use time_base::{Alignment, FileClock, TimeBase, TimeUnit};
