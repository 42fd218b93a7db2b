//! Where events go: into a file, a flight recorder, or the live view.
//!
//! Each is a [`Sink`], which the drain thread fills. Whatever may be slow, such as the disk or the
//! analysis, is on another thread behind a bounded queue. What cannot be taken is counted as lost.

mod background;
mod file;
mod flight;
mod interface;
pub mod live;
mod output;
mod thread_states;

pub use self::file::{TraceFile, check_room};
pub use self::flight::{FlightPlan, FlightRecorder};
pub use self::interface::{Counts, Reason, Sink, Trigger};
pub use self::output::OutputPath;
