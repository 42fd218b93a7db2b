//! The values that an instant carries.

/// An argument of an instant.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Arg<'a> {
    /// The value was in memory that could not be read.
    Unreadable,
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(&'a str),
    Address(u64),
}
