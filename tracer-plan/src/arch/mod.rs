//! Everything that depends on the processor.

pub(crate) mod x86_64;

pub use crate::arch::x86_64::Cost;
