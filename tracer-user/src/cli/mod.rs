//! The `tracer` command: its options, and what each subcommand prints.

mod attach;
mod command;
mod doctor;
mod dry_run;
mod list;
mod options;
pub mod quantities;
mod run;
mod top;

pub use self::command::main;
