//! Prints results. Text that came from a traced program stays text in every format.

pub mod csv;
pub mod dump;
pub mod findings;
pub mod html;
pub mod json;
pub mod labels;
pub mod notes;
pub mod stats;
pub mod text;
pub mod units;

/// A part of the report that has a command of its own.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    Latency,
    Steals,
    Copies,
    Workers,
    CriticalPath,
    Tree,
}
