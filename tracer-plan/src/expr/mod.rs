//! Integer expressions over a thread's registers and memory.
//!
//! Profiles, USDT operands and the disassembler all produce the same [`Expr`]. The planner replaces
//! its names until only registers and loads are left, and the [`Compiler`] turns that into the
//! steps of a recipe, which the BPF program interprets on each hit.

mod compile;
mod number;
mod sum;

pub use self::compile::Compiler;
pub use self::number::{Int, NumberFormat, parse_number};
pub use self::sum::{Atom, Condition, Expr};
