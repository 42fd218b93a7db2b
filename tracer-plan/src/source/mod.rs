//! What an address means to a program's author: which function, which line, and whose code.
//!
//! A [`Module`] is a binary as the [`Rules`] see it. It gives each [`Function`] as rows of nested
//! [`Scope`]s, for the frames of a stack, and [`locate`] finds where a task or a span was written.
//! Either may first have to read the whole of a binary's code or DWARF.

mod callers;
mod function;
mod locate;
mod location_string;
mod module;
mod names;
mod rules;

pub use self::function::Function;
pub use self::locate::{Subject, locate};
pub use self::module::{Module, Scope};
pub use self::rules::{Owner, Rules};
