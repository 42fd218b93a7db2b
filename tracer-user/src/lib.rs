//! The recorder behind the `tracer` command. Internal: the command line is the interface.
//!
//! Data moves one way, and `docs/architecture.md` follows it:
//!
//! ```text
//! target -> tracer_plan -> kernel -> lower -> record
//! ```

mod cli;
mod kernel;
mod lower;
mod record;
mod target;
mod terminal;

#[doc(hidden)]
pub use cli::main;
