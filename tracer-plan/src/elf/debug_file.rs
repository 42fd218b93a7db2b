//! Finds the symbols that were stripped from a binary.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::Object;

use super::{Binary, Content, build_id, limits, section, warn_of_limit};
use crate::descriptor::{by_descriptor, hold};

const DEBUG_DIRECTORY: &str = "usr/lib/debug";

/// Never opens a pipe, which would wait, or a device, which might act. The file that is checked is
/// the one that is opened, whatever becomes of its name meanwhile.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let held = hold(path, 0)?;
    if !held.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // Its owner could hold a lease on it.
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(by_descriptor(&held))
}

/// The separate debug file, under the process's root or ours. A stale one is never used.
pub fn separate(binary: &Binary) -> Option<Content> {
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

    let read_if_matching = |path: &Path| -> Result<_> {
        let debug = Content::of_file(
            path.display().to_string(),
            open_regular(path)?.into(),
            binary.content.warnings.clone(),
        )?;
        let matches = debug.elf().symbol_table().is_some()
            && match &id {
                Some(_) => build_id(&debug.elf()) == id,
                None => link.map(|(_, crc)| crc) == Some(debug.checksum()?),
            };
        Ok(matches.then_some(debug))
    };
    [&*binary.root, Path::new("/")]
        .into_iter()
        .flat_map(|root| candidates.iter().map(|path| root.join(path)))
        .find_map(|path| {
            let read = read_if_matching(&path);
            read.inspect_err(|it| warn_of_limit(binary, path.display(), it))
                .ok()?
        })
}

/// MiniDebugInfo: a compressed ELF file of function symbols, inside the binary.
pub fn embedded(binary: &Binary) -> Option<Content> {
    let (_, compressed) = section(&binary.elf(), ".gnu_debugdata")?;
    let name = format!("the MiniDebugInfo of {binary}");
    let expand = || {
        let (reader, mut bytes) = (lzma_rust2::XzReader::new(compressed, false), Vec::new());
        (reader.take(limits::EMBEDDED_BYTES.most + 1)).read_to_end(&mut bytes)?;
        limits::EMBEDDED_BYTES.check(bytes.len() as u64)?;
        Content::of_bytes(name.clone(), bytes, binary.content.warnings.clone())
    };
    expand()
        .inspect_err(|it| warn_of_limit(binary, &name, it))
        .ok()
}
