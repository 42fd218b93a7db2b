//! The kernel's engine: one BPF program behind every uprobe.
//!
//! [`load`] gives two halves. The session keeps the [`Program`] and attaches probes to it, and the
//! drain thread reads the [`Bpf`] engine.

mod btf;
mod links;
mod load;
mod program;
mod requirements;
mod self_test;
mod sideband;

pub use self::links::{Link, Removal};
pub use self::load::{Bpf, load};
pub use self::program::Program;
