//! What a trace says of itself, and the bounded tables in which analyses keep their state.

pub mod limits;
mod losses;
mod names;
mod recording;
mod sources;

pub use losses::{Gap, Losses, Sum};
pub use names::{Name, Names};
pub use recording::Recording;
pub use sources::{Owner, SourceId, Sources};
