//! The kernel's engine: one BPF program behind every uprobe, and a few behind the scheduler.
//!
//! [`load`] gives two halves. The session keeps the [`Program`], to which it attaches probes, and the
//! [`Scheduler`]. The drain thread reads the [`Bpf`] engine.

mod backlog;
mod btf;
mod holds;
mod links;
mod load;
mod object;
mod program;
mod requirements;
mod scheduler;
mod self_test;
mod sideband;

pub use self::links::{Link, Removal};
pub use self::load::{Bpf, Loaded, load};
pub use self::program::Program;
pub use self::scheduler::{KernelRequest, Scheduler};
