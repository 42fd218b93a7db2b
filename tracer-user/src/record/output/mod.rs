//! Where the trace goes, and the thread that writes it.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use anyhow::{Context, bail};

use crate::target::Invoker;
use crate::terminal;

/// As Open MPI, PMIx, MPICH, MVAPICH and Slurm set them.
const RANK_VARIABLES: [&str; 5] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "SLURM_PROCID",
];

/// The chunks that may wait for a slow disk. After that the rings fill, and the loss is counted.
const QUEUED_CHUNKS: usize = 64;

pub struct OutputPath(PathBuf);

impl OutputPath {
    /// Fills in `%p`, `%h` and `%r`, and checks that the file can be made. Nothing is touched yet,
    /// so that a recording which fails to start displaces no earlier trace.
    pub fn new(
        template: &Path,
        pid: u32,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Self> {
        let path = Self(expand(template, pid, variable)?);
        path.check().with_context(|| path.cannot_write())?;
        Ok(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn create(&self) -> anyhow::Result<Output> {
        let file = self.open().with_context(|| self.cannot_write())?;
        Ok(Output::new(file)?)
    }

    fn cannot_write(&self) -> String {
        format!(
            "cannot write {} (choose another file with -o)",
            self.0.display()
        )
    }

    fn check(&self) -> anyhow::Result<()> {
        let path = self.resolve()?;
        match path.metadata() {
            Ok(it) if it.is_dir() => bail!("it is a directory"),
            Ok(it) if !it.is_file() => Ok(()),
            _ if path.as_os_str().as_bytes().ends_with(b"/") => bail!("it names a directory"),
            _ => {
                let trial = path.with_file_name(format!(".tracer-{}", std::process::id()));
                create_private(&trial)?;
                Ok(fs::remove_file(trial)?)
            }
        }
    }

    fn open(&self) -> anyhow::Result<File> {
        let path = self.resolve()?;
        match path.metadata() {
            // Such as /dev/null, or a pipe to a compressor.
            Ok(it) if !it.is_file() => return Ok(OpenOptions::new().write(true).open(path)?),
            Ok(_) => {
                let old = path.with_added_extension("old");
                fs::rename(&path, &old).with_context(|| {
                    format!("cannot keep the earlier file as {}", old.display())
                })?;
                terminal::say(format_args!("kept the earlier file as {}", old.display()));
            }
            Err(_) => {}
        }
        let file = create_private(&path)?;
        if let Some(user) = Invoker::from_sudo()
            && let Err(error) =
                std::os::unix::fs::fchown(&file, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
        {
            terminal::warn(format_args!(
                "cannot give {} to the user who ran sudo: {error}",
                path.display()
            ));
        }
        Ok(file)
    }

    /// Follows a symbolic link, unless another user could have planted it to steer root's write.
    fn resolve(&self) -> anyhow::Result<PathBuf> {
        let trusted = [
            Some(0),
            Some(nix::unistd::getuid().as_raw()),
            Invoker::from_sudo().map(|it| it.uid.as_raw()),
        ];
        let mut path = self.0.clone();
        for _ in 0..16 {
            let Some(link) = path
                .symlink_metadata()
                .ok()
                .filter(fs::Metadata::is_symlink)
            else {
                return Ok(path);
            };
            if !trusted.contains(&Some(link.uid())) {
                bail!("{} is another user's symbolic link", path.display());
            }
            // A link in /proc leads to an open file, which may have no name.
            if path.starts_with("/proc") || path.starts_with("/dev/fd") {
                return Ok(path.canonicalize().unwrap_or(path));
            }
            path = path.with_file_name(fs::read_link(&path)?);
        }
        bail!("it has too many symbolic links")
    }
}

/// Fails if anything is there, a link included.
fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

fn expand(
    template: &Path,
    pid: u32,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<PathBuf> {
    let mut path = Vec::new();
    let mut bytes = template.as_os_str().as_bytes().iter();
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            path.push(byte);
            continue;
        }
        let value = match bytes.next() {
            Some(b'%') => "%".to_owned(),
            Some(b'p') => pid.to_string(),
            Some(b'h') => nix::sys::utsname::uname()?
                .nodename()
                .to_string_lossy()
                .replace('/', "_"),
            Some(b'r') => {
                let rank = RANK_VARIABLES
                    .into_iter()
                    .find_map(|name| variable(name)?.parse::<u32>().ok());
                let missing = || {
                    format!(
                        "-o has %r, but there is no MPI rank in {}: use %p",
                        RANK_VARIABLES.join(", ")
                    )
                };
                rank.with_context(missing)?.to_string()
            }
            _ => bail!(
                "in -o, `%` must be followed by p (the pid), h (the host), r (the MPI rank) or %"
            ),
        };
        path.extend(value.bytes());
    }
    Ok(OsString::from_vec(path).into())
}

/// Hands what is written to a thread, so that a slow disk does not hold up the rings at once.
pub struct Output {
    chunks: Option<SyncSender<Vec<u8>>>,
    writer: Option<JoinHandle<io::Result<()>>>,
}

impl Output {
    fn new(mut file: File) -> io::Result<Self> {
        let (chunks, queue) = mpsc::sync_channel::<Vec<u8>>(QUEUED_CHUNKS);
        let write_all = move || queue.iter().try_for_each(|chunk| file.write_all(&chunk));
        let writer = std::thread::Builder::new()
            .name("write".into())
            .spawn(write_all)?;
        Ok(Self {
            chunks: Some(chunks),
            writer: Some(writer),
        })
    }

    /// Waits until all is written, and returns the writer's error.
    pub fn close(&mut self) -> io::Result<()> {
        self.chunks = None;
        let writer = self.writer.take().ok_or(io::ErrorKind::BrokenPipe)?;
        writer
            .join()
            .map_err(|_| io::Error::other("the writing thread failed"))?
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.chunks.as_ref().map(|it| it.send(bytes.to_vec())) {
            Some(Ok(())) => Ok(bytes.len()),
            _ => self.close().map(|()| 0),
        }
    }

    /// The thread writes without being asked, so this only reports its failure.
    fn flush(&mut self) -> io::Result<()> {
        if self.writer.as_ref().is_none_or(JoinHandle::is_finished) {
            self.close()
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_or_refused() {
        let rank = |name: &str| (name == "PMI_RANK").then(|| "3".to_owned());
        assert_eq!(
            expand("a%p.%r%%".as_ref(), 42, rank).unwrap(),
            Path::new("a42.3%")
        );
        assert!(expand("%r".as_ref(), 42, |_| Some("../x".into())).is_err());
        assert!(expand("100%".as_ref(), 42, rank).is_err());
    }
}
