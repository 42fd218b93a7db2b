//! Gives events their meaning, and sums them into a report. It opens no file and starts no thread.
//!
//! **Internal.** This library serves the `analyzer` and the `tracer`, and may change in any release.
//! What is stable is their command lines and JSON, and the `trace-format` reader.
//!
//! Each module uses only those before it:
//!
//! 1. [`model`] holds ids, names, lifetimes and losses, in tables of bounded size.
//! 2. [`pairing`] applies the filter, and turns events into waits, intervals and transfers.
//! 3. [`analyses`] each consume those to answer one question.
//! 4. [`report`] runs the analyses, sums the files and judges the result.
//! 5. [`text`] puts a report into words.

pub mod analyses;
pub mod model;
pub mod pairing;
pub mod report;
pub mod text;
