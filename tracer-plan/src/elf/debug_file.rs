//! Finds the symbols that were stripped from a binary.
//!
//! Distributions put them in a separate file, which the binary names by its build id or in its
//! `.gnu_debuglink` section. Some also keep the functions' symbols inside the binary, as a
//! compressed ELF file called MiniDebugInfo.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::content::Content;
use super::{OpenError, limits};
use crate::descriptor::open_regular;

const DEBUG_DIRECTORY: &str = "usr/lib/debug";

/// Looks under the process's `root` and under ours. A stale file is never used.
pub fn separate(binary: &Content, path: &Path, root: &Path) -> Option<Content> {
    let id = binary.build_id();
    let link = binary.elf().gnu_debuglink().ok().flatten();

    let read_if_matching = |path: &Path| {
        let (name, file) = (path.display().to_string(), open_regular(path)?);
        let debug = Content::of_file(name, file.into(), binary.warnings.clone())?;
        let matches = debug.elf().symbol_table().is_some()
            && match &id {
                Some(_) => debug.build_id() == id,
                None => link.map(|(_, crc)| crc) == Some(debug.checksum()?),
            };
        Ok(matches.then_some(debug))
    };
    (candidates(binary, path, root).into_iter())
        .find_map(|path| warn_of_limit(binary, &path.to_string_lossy(), read_if_matching(&path))?)
}

/// The size of the largest file that [`separate`] might read.
pub fn size(binary: &Content, path: &Path, root: &Path) -> u64 {
    let sizes = candidates(binary, path, root).into_iter();
    let sizes = sizes.filter_map(|path| Some(path.metadata().ok()?.len()));
    sizes.max().unwrap_or(0)
}

fn candidates(binary: &Content, path: &Path, root: &Path) -> Vec<PathBuf> {
    let id = binary.build_id();
    let link = binary.elf().gnu_debuglink().ok().flatten();
    let mut candidates: Vec<PathBuf> = Vec::new();
    if let Some((head, tail)) = id.as_ref().and_then(|id| id.split_at_checked(2)) {
        candidates.push(format!("{DEBUG_DIRECTORY}/.build-id/{head}/{tail}.debug").into());
    }
    let name = link.and_then(|(name, _)| Path::new(OsStr::from_bytes(name)).file_name());
    if let (Some(name), Some(own)) = (name, path.parent()) {
        let own = own.strip_prefix("/").unwrap_or(own);
        let global = Path::new(DEBUG_DIRECTORY).join(own);
        candidates.extend([own, &own.join(".debug"), &global].map(|parent| parent.join(name)));
    }
    let roots = [root, Path::new("/")].into_iter();
    Vec::from_iter(roots.flat_map(|root| candidates.iter().map(|path| root.join(path))))
}

pub fn embedded(binary: &Content, file_name: &str) -> Option<Content> {
    let (_, compressed) = binary.section(".gnu_debugdata")?;
    let name = format!("the MiniDebugInfo of {file_name}");
    let expand = || {
        let (reader, mut bytes) = (lzma_rust2::XzReader::new(compressed, false), Vec::new());
        (reader.take(limits::EMBEDDED_BYTES.most + 1)).read_to_end(&mut bytes)?;
        limits::EMBEDDED_BYTES.check(bytes.len() as u64)?;
        Content::of_bytes(name.clone(), bytes, binary.warnings.clone())
    };
    warn_of_limit(binary, &name, expand())
}

/// Most candidates do not exist, so no other failure deserves a warning.
fn warn_of_limit<T>(binary: &Content, name: &str, read: Result<T, OpenError>) -> Option<T> {
    if let Err(OpenError::OverLimit(why)) = &read {
        binary.warnings.push(format!("{name} is not read: {why}"));
    }
    read.ok()
}
