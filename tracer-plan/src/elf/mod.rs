//! An ELF file, and what its tables say without a look at its instructions.
//!
//! An *address* here is the one that the file states. The kernel wants a file offset instead, and a
//! process adds its load bias; neither is called an address in this crate.
//!
//! The file belongs to the traced program, so it may be huge, wrong or changing. It is read piece
//! by piece and within limits, and a piece that cannot be read leaves a warning for the caller.

mod content;
mod debug_file;
mod dwarf;
mod failure;
mod file;
mod folding;
pub(crate) mod limits;
mod names;
mod relocations;
mod symbols;
mod unwind;
pub mod usdt;

pub use self::dwarf::{DebugInfo, ResultType};
pub(crate) use self::dwarf::{Declaration, Line, Lines};
pub use self::failure::{OpenError, Warnings};
pub use self::file::ElfFile;
pub use self::folding::folded_name;
pub use self::names::{FunctionPart, SymbolName, without_abi_tags};
pub use self::relocations::RelocationTypes;
pub use self::symbols::{Symbol, SymbolKind};
