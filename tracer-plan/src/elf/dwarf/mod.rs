//! What only DWARF knows of a function: whether it was inlined, and what it returns.
//!
//! `sections` copies the DWARF out of a file, `entries` finds its way in it, `functions` reads it
//! once for an index, and `types` answers for one function at a time.

mod entries;
mod functions;
mod sections;
mod types;

pub use self::functions::DebugInfo;
pub use self::types::ResultType;
