//! A file's bytes, without reading those that are never looked at.

use std::fs::File;
use std::io;
use std::ops::Deref;

use memmap2::Mmap;

pub struct MappedFile(Mmap);

impl MappedFile {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the files are programs and their debug data, which are replaced rather than
        // written in place, since that would break the process that runs them too. The parsers
        // check every index, so a change could end the tracer but not corrupt it.
        unsafe { Mmap::map(file) }.map(Self)
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
