//! Files by descriptor, which stay the same whatever becomes of their names.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Neither reads nor writes it, and so does not wake a pipe or a device.
pub fn hold(path: &Path, flags: i32) -> io::Result<File> {
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_PATH | flags)
        .open(path)
}

/// A path to this very file, for as long as it is open.
pub fn by_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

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
