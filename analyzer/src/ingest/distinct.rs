//! Finds the files that hold the same trace as an earlier one, under any name, gzipped or not.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::input::{Format, Input};
use super::projections;

/// Files are first told apart by this much, so that only likely copies are read twice.
const BLOCK_BYTES: u64 = 64 << 10;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    /// Different runs of a Charm++ program have the same `.sts` file.
    Run(PathBuf),
    Content(u64),
}

/// Judges by at most `blocks` blocks. `None` for a pipe, and for what cannot be read.
fn identity(path: &Path, blocks: usize) -> Option<Identity> {
    let path = projections::run_in(path)
        .ok()?
        .unwrap_or_else(|| path.into());
    let mut input = Input::open(path.is_file().then_some(&path)?, &ProgressBar::hidden()).ok()?;
    if input.format == Format::Projections {
        return path.canonicalize().ok().map(Identity::Run);
    }
    let (mut hasher, mut block) = (DefaultHasher::new(), Vec::new());
    for _ in 0..blocks {
        block.clear();
        // A damaged file is the same as another that is damaged alike.
        _ = (&mut input.bytes).take(BLOCK_BYTES).read_to_end(&mut block);
        hasher.write(&block);
        if (block.len() as u64) < BLOCK_BYTES {
            break;
        }
    }
    Some(Identity::Content(hasher.finish()))
}

/// The files to read, and each of the others with the one that it repeats.
pub fn distinct(paths: &[PathBuf]) -> (Vec<PathBuf>, Vec<(&Path, &Path)>) {
    let heads = Vec::from_iter(
        paths
            .iter()
            .map(|path| (paths.len() > 1).then(|| identity(path, 1))?),
    );
    let mut alike = HashMap::<_, usize>::new();
    (heads.iter().flatten()).for_each(|head| *alike.entry(head).or_default() += 1);

    let (mut firsts, mut kept, mut repeats) = (HashMap::new(), Vec::new(), Vec::new());
    for (path, head) in paths.iter().zip(&heads) {
        let whole =
            (head.as_ref().filter(|head| alike[head] > 1)).and_then(|_| identity(path, usize::MAX));
        match whole.map(|whole| *firsts.entry(whole).or_insert(path)) {
            Some(first) if !std::ptr::eq(first, path) => repeats.push((&**path, &**first)),
            _ => kept.push(path.clone()),
        }
    }
    (kept, repeats)
}
