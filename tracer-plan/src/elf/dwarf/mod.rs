//! What only DWARF knows of a function: whether it was inlined, what it returns, and its source.
//!
//! `sections` copies the DWARF out of a file, `entries` finds its way in it, `functions` reads it
//! once for an index, and `types` answers for one function at a time. `lines` gives an
//! address its source, once `survey` has found that safe.

mod entries;
mod functions;
mod lines;
mod sections;
mod survey;
mod types;

pub use self::functions::DebugInfo;
pub use self::lines::{Declaration, Line, Lines};
pub use self::types::ResultType;
