//! What the fuzz targets share. A target passes unless it panics, hangs or fills the memory.

mod commands;
pub mod traces;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use commands::{run_command, seed_commands};

/// An empty folder, the same for every input of one process.
pub fn scratch() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::temp_dir().join(format!("tracer-fuzz-{}", std::process::id())));
    _ = fs::remove_dir_all(&*FOLDER);
    fs::create_dir(&*FOLDER).unwrap();
    &FOLDER
}

/// Puts inputs into the corpus that `cargo fuzz run` gives a target.
pub fn seed(target: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("corpus/{target}"));
    fs::create_dir_all(&corpus).unwrap();
    for (number, input) in inputs.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), input).unwrap();
    }
}
