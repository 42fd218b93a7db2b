//! Why a file cannot be read, and what to do about it.

use std::io::{self, ErrorKind};
use std::path::Path;

use trace_format::OpenError;

const RECORD: &str = "`tracer run -- COMMAND` or `tracer attach --pid N`";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Open(OpenError),
    /// The cause and the fix.
    #[error("{0}")]
    Refused(String),
}

impl From<io::Error> for ReadError {
    fn from(cause: io::Error) -> Self {
        Self::Open(cause.into())
    }
}

impl ReadError {
    pub fn refused(explanation: impl Into<String>) -> Self {
        Self::Refused(explanation.into())
    }

    pub fn not_repeatable() -> Self {
        Self::refused(
            "filtering, merging and exporting read a trace twice, which a pipe does not allow. \
             Save it to a file first",
        )
    }

    pub fn in_file(self, path: &Path) -> anyhow::Error {
        let path = path.display().to_string();
        let explanation = match self {
            Self::Open(cause) => explain(&cause, &shlex::try_quote(&path).unwrap_or_default()),
            Self::Refused(explanation) => explanation,
        };
        anyhow::anyhow!("cannot read {path}: {explanation}")
    }
}

fn explain(cause: &OpenError, quoted_path: &str) -> String {
    match cause {
        OpenError::Io(error) => match error.kind() {
            ErrorKind::NotFound => {
                format!("there is no such file. Name a trace, or record one with {RECORD}")
            }
            ErrorKind::IsADirectory => format!(
                "it is a directory. Name the traces in it, as in {}/*.trace",
                quoted_path.trim_end_matches('/')
            ),
            ErrorKind::PermissionDenied => format!(
                "permission denied. A trace is private to whoever recorded it: \
                 read it as that user, or take it with `sudo chown $USER {quoted_path}`"
            ),
            _ => error.to_string(),
        },
        OpenError::Empty | OpenError::CutHeader => {
            format!("{cause}. Check that the disk has room, and record again with {RECORD}")
        }
        OpenError::NotATrace => format!(
            "{cause}. Name a file that was written by {RECORD}, an FxT file, \
             a Projections .sts file or a coreprof file"
        ),
        OpenError::NewerVersion(_) => {
            format!("{cause}. Use the analyzer that came with the tracer that wrote it")
        }
        _ => cause.to_string(),
    }
}

/// Whether an error means that the rest of a gzipped file is cut off or spoiled. What came before
/// it can be used.
pub fn is_damage(error: &io::Error) -> bool {
    error.kind() == ErrorKind::InvalidData
}
