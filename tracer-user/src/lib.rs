//! The recorder behind the `tracer` command. Internal: the command line is the interface.
//!
//! Data moves one way, and `docs/architecture.md` follows it:
//!
//! ```text
//! target -> binary -> plan -> kernel -> lower -> record
//!   profile, runtimes -^
//! ```

mod binary;
mod cli;
mod descriptor;
mod expr;
#[doc(hidden)]
pub mod fuzzing;
mod kernel;
mod lower;
mod plan;
mod profile;
mod record;
mod runtimes;
mod target;
mod terminal;

#[doc(hidden)]
pub use cli::main;
