//! Finds the symbols that were stripped from a binary.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use object::Object;

use super::{Binary, Elf, build_id, section};
use crate::kernel::MappedFile;

const DEBUG_DIRECTORY: &str = "usr/lib/debug";

/// Bounds what a MiniDebugInfo section may expand to.
const MAX_EMBEDDED: usize = 256 << 20;

/// Opens a file without waiting on a pipe that stands in its place.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
}

/// The separate debug file, under the process's root or ours. A stale one is never used.
pub fn separate(binary: &Binary) -> Option<MappedFile> {
    let elf = binary.elf();
    let id = build_id(&elf);
    let link = elf.gnu_debuglink().ok().flatten();

    let mut candidates: Vec<PathBuf> = Vec::new();
    if let Some((head, tail)) = id.as_ref().and_then(|id| id.split_at_checked(2)) {
        candidates.push(format!("{DEBUG_DIRECTORY}/.build-id/{head}/{tail}.debug").into());
    }
    let name = link.and_then(|(name, _)| Path::new(OsStr::from_bytes(name)).file_name());
    if let (Some(name), Some(directory)) = (name, binary.path.parent()) {
        let directory = directory.strip_prefix("/").unwrap_or(directory);
        let global = Path::new(DEBUG_DIRECTORY).join(directory);
        candidates.extend([directory, &directory.join(".debug"), &global].map(|it| it.join(name)));
    }

    let matches = |bytes: &MappedFile| {
        let Ok(debug) = Elf::parse(&**bytes) else {
            return false;
        };
        debug.symbol_table().is_some()
            && match &id {
                Some(_) => build_id(&debug) == id,
                None => link.is_some_and(|(_, crc)| crc == crc32fast::hash(bytes)),
            }
    };
    [&*binary.root, Path::new("/")]
        .into_iter()
        .flat_map(|root| candidates.iter().map(|path| root.join(path)))
        .filter_map(|path| MappedFile::new(&open_regular(&path).ok()?).ok())
        .find(matches)
}

/// MiniDebugInfo: a compressed ELF file of function symbols, inside the binary.
pub fn embedded(elf: &Elf<'_>) -> Option<Vec<u8>> {
    use io::Read;

    let (_, compressed) = section(elf, ".gnu_debugdata")?;
    let mut expanded = Vec::new();
    let reader = lzma_rust2::XzReader::new(compressed, false);
    reader
        .take(MAX_EMBEDDED as u64)
        .read_to_end(&mut expanded)
        .ok()?;
    Some(expanded)
}
