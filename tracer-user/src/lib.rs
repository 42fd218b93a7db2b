//! The recorder behind the `tracer` command. Internal: the command line is the interface, and
//! modules are public only for the tests.
//!
//! A module imports only from those before it, and `docs/architecture.md` follows the data:
//!
//! ```text
//! terminal, sys, process, engine, lower, sink, drain, session, cli
//! ```

#![doc(hidden)]

pub mod cli;
pub mod drain;
pub mod engine;
pub mod lower;
pub mod process;
mod session;
pub mod sink;
mod sys;
mod terminal;

pub use cli::main;
