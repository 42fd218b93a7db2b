//! The file that `-o` names.

mod path;
mod resolve;
mod template;

pub use self::path::{NewFile, OutputPath};
