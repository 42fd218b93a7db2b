//! `tracer top`: the analyzer's report, live.

mod command;
mod screen;

pub use self::command::Top;
