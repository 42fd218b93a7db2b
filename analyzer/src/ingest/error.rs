//! Why a file cannot be read, and what to do about it.

use std::io::ErrorKind;
use std::path::Path;

use trace_format::OpenError;

const RECORD: &str = "`tracer run -- COMMAND` or `tracer attach --pid N`";

#[derive(Debug, thiserror::Error)]
#[error("cannot read {path}: {explanation}")]
pub struct ReadError {
    path: String,
    explanation: String,
}

impl ReadError {
    pub(super) fn new(path: &Path, cause: OpenError) -> Self {
        let path = path.display().to_string();
        let explanation = explain(&cause, &shlex::try_quote(&path).unwrap_or_default());
        Self { path, explanation }
    }

    pub(super) fn not_repeatable(path: &Path) -> Self {
        Self {
            path: path.display().to_string(),
            explanation: "filtering and merging read a trace twice, which a pipe does not allow. \
                          Save it to a file first"
                .into(),
        }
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
        OpenError::NotATrace => format!("{cause}. Name a file that was written by {RECORD}"),
        OpenError::NewerVersion(_) => {
            format!("{cause}. Use the analyzer that came with the tracer that wrote it")
        }
        _ => cause.to_string(),
    }
}
