//! The command line: which analysis runs, where its output goes, and the exit status.

mod args;
mod commands;
mod console;
mod convert;
mod dump;
mod reports;

pub use commands::Cli;
