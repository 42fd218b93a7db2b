//! Reads trace files, and turns them into reports or into the formats of other tools.
//!
//! **Internal.** This library serves the `analyzer` binary, and may change in any release. What is
//! stable is the command line and its JSON, in `docs/analyzer.md`, and the `trace-format` reader.
//!
//! It does the input and the output, and leaves what events mean to `trace-analysis`. Each module
//! uses only those before it:
//!
//! 1. [`files`] keeps outputs whole, and the number of descriptors bounded.
//! 2. [`ingest`] streams a file of any format as events of one vocabulary.
//! 3. [`analyze`] takes those through the pairer to a report.
//! 4. [`render`] prints a report, or the events themselves.
//! 5. [`export`] takes them through the pairer to another tool's format.
//! 6. [`cli`] chooses among these.

pub mod analyze;
pub mod cli;
pub mod export;
pub mod files;
pub mod ingest;
pub mod render;
