//! The name of a trace file, which is checked early and made late.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use super::resolve::Resolved;
use super::template;

#[derive(Clone)]
pub struct OutputPath {
    /// Messages use this name, which is the one that the user knows.
    path: PathBuf,
    resolved: Arc<Resolved>,
    pub max_size: Option<u64>,
}

impl OutputPath {
    /// Fills in `%p`, `%h` and `%r`, and checks that the file can be made. Nothing is touched yet,
    /// so that a recording which fails to start displaces no earlier trace.
    pub fn new(
        template: &Path,
        max_size: Option<u64>,
        pid: u32,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        Self::resolve(template::expand(template, pid, variable)?, max_size)
    }

    fn resolve(path: PathBuf, max_size: Option<u64>) -> anyhow::Result<Self> {
        let resolved = Arc::new(Resolved::find(&path).with_context(|| cannot_write(&path))?);
        Ok(Self {
            path,
            resolved,
            max_size,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A pipe or a device, which has room for one trace only.
    pub fn is_stream(&self) -> bool {
        matches!(*self.resolved, Resolved::Stream(_))
    }

    /// The file for trace `number`, from 1: `a.trace`, then `a.2.trace`, and so on.
    pub fn numbered(&self, number: u32) -> anyhow::Result<Self> {
        if number == 1 {
            return Ok(self.clone());
        }
        let mut path = self.path.with_extension(number.to_string());
        path.add_extension(self.path.extension().unwrap_or_default());
        Self::resolve(path, self.max_size)
    }

    pub fn cannot_write(&self) -> String {
        cannot_write(&self.path)
    }

    pub fn new_file(&self) -> NewFile {
        NewFile {
            output: self.clone(),
            file: None,
            room: self.max_size.unwrap_or(u64::MAX),
        }
    }
}

fn cannot_write(path: &Path) -> String {
    format!(
        "cannot write {} (choose another file with -o)",
        path.display()
    )
}

/// Comes into being with its first bytes, and never passes its size limit.
pub struct NewFile {
    output: OutputPath,
    file: Option<File>,
    room: u64,
}

impl NewFile {
    /// A network file system may save its errors for this moment.
    pub fn close(self) -> io::Result<()> {
        Ok(self.file.map_or(Ok(()), nix::unistd::close)?)
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = (self.room.checked_sub(bytes.len() as u64))
            .ok_or_else(|| io::Error::other("--max-size has no room for the list of probes"))?;
        match &mut self.file {
            Some(file) => file.write_all(bytes)?,
            None => self.file = Some(self.output.resolved.create(bytes, &self.output.path)?),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
