//! Turns trace files into reports.
//!
//! **Internal.** This library serves the `analyzer` binary, and may change in any release. What is
//! stable is the command line and its JSON, in `docs/analyzer.md`, and the `trace-format` reader.
//!
//! Data moves one way:
//!
//! 1. [`ingest`] streams a file's events, and gathers what the file says of itself into the
//!    [`model`].
//! 2. [`analysis`] pairs and counts the events, and sums the files into a report.
//! 3. [`render`] prints that report.
//!
//! [`export`] takes the place of the last two, to write the events in other tools' formats.
//!
//! [`analysis::Live`] gives the same report of events that come from elsewhere, as they arrive.

pub mod analysis;
pub mod cli;
pub mod export;
pub mod ingest;
pub mod model;
pub mod render;
