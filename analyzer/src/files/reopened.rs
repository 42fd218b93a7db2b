//! A file that holds no descriptor between calls, for when there are thousands side by side.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// Each call opens the file, so it wants a buffer around it.
pub struct Reopened {
    path: PathBuf,
    /// Where the next call reads or writes.
    pub offset: u64,
}

impl Reopened {
    pub fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }
}

impl Read for Reopened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = File::open(&self.path)?;
        (file.read_at(buffer, self.offset)).inspect(|&len| self.offset += len as u64)
    }
}

impl Write for Reopened {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = OpenOptions::new().write(true).open(&self.path)?;
        (file.write_at(bytes, self.offset)).inspect(|&len| self.offset += len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
