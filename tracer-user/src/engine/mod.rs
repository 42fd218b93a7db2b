//! Where hits come from.
//!
//! The drain reads an [`Engine`]: rings of records, the clock that stamps them, and counts of what
//! did not fit. [`Bpf`] is the kernel's, and [`Replay`] plays a script.

pub(crate) mod bpf;
mod interface;
mod replay;

pub use self::bpf::Bpf;
pub use self::interface::{Engine, HitCosts, Lifecycle};
pub use self::replay::Replay;
