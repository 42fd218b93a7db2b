//! Reads x86-64 code: what a probe costs where, and what the registers hold there.
//!
//! [`decode`] answers questions about one instruction, [`body`] about one function, and `branches`
//! about a whole binary. [`machine`] runs instructions on expressions, which is how [`accessor`]
//! learns a layout and how [`placement`] proves that a probe may move.

pub mod abi;
pub mod accessor;
pub mod binary;
pub mod body;
mod branches;
pub mod calls;
pub mod decode;
pub mod exits;
mod hazards;
mod last_jumps;
pub mod machine;
mod paths;
pub mod placement;
mod pointers;
pub mod shadow_stack;
pub mod tracking;
pub mod unwinding;
pub mod usdt;
