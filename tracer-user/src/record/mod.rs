//! A recording, from the first probe to the closed file.
//!
//! Three threads share the work, so that none can hold up the traced program. The main thread runs
//! the [`Session`], which places probes. The [`drain`] thread empties the rings and encodes events.
//! The [`output`] thread writes.

mod budget;
mod closing;
mod dispatch;
mod drain;
mod file;
mod flight;
mod governor;
mod output;
mod recorder;
mod session;
mod signals;
mod sites;
mod status;
mod survey;
mod trace;
mod tracee;

pub use self::flight::{FlightPlan, LatencyLimit};
pub use self::output::OutputPath;
pub use self::session::{Session, Settings};
pub use self::signals::{Request, Signals};
pub use self::survey::{Demand, Subject, Survey};
pub use self::trace::{Destination, LiveAnalysis};
