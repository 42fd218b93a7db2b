//! The error of everything that can only be explained to the user, and not handled.

/// Why something cannot be probed, read or parsed. It is a clause, to be quoted in a message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

impl<T: Into<String>> From<T> for Refusal {
    fn from(reason: T) -> Self {
        Self(reason.into())
    }
}

/// Returns a formatted [`Refusal`] from the function.
macro_rules! refuse {
    ($($reason:tt)*) => { return Err(format!($($reason)*).into()) };
}
pub(crate) use refuse;
