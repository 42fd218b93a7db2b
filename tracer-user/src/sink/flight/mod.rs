//! The flight recorder keeps the last seconds in memory, and writes them when something happens.

mod recorder;
mod window;

pub use self::recorder::{FlightPlan, FlightRecorder};
