//! The traced processes: finding them, what they have mapped, and launching one.

mod follow;
mod images;
mod invoker;
mod launch;
mod memory;
mod process;

pub use self::follow::{Change, Follower, Watch};
pub use self::images::{BinaryCache, Image, print_warnings};
pub use self::invoker::Invoker;
pub use self::launch::Gate;
pub use self::memory::AddressSpace;
pub use self::process::{Process, is_readable};
