//! What can go wrong with a file: when it is opened, and later, when a part of it is first read.

use std::sync::{Arc, Mutex, PoisonError};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Unsupported(&'static str),
    /// The file may well be a binary, so the user should hear that it was passed over.
    #[error("{0}")]
    OverLimit(&'static str),
}

impl From<object::Error> for OpenError {
    fn from(_: object::Error) -> Self {
        Self::Unsupported("it is not a 64-bit ELF file")
    }
}

impl From<gimli::Error> for OpenError {
    fn from(_: gimli::Error) -> Self {
        Self::Unsupported("it is malformed")
    }
}

/// The one list of warnings that a binary shares with its debug files.
#[derive(Clone, Default)]
pub struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    pub fn push(&self, warning: String) {
        let mut warnings = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.push(warning);
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
