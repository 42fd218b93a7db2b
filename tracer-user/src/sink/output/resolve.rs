//! Finds and makes the output file, so that no other user can steer root's write.
//!
//! The path is walked one name at a time, and each step is held by a descriptor. What is checked is
//! therefore what is used, whatever is renamed meanwhile.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use anyhow::{bail, ensure};
use nix::fcntl::{AT_FDCWD, AtFlags, readlinkat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{getuid, linkat};
use tracer_plan::descriptor::{by_descriptor, hold};

use crate::process::Invoker;
use crate::terminal;

/// This is the kernel's own limit.
const MAX_LINKS: usize = 40;

pub enum Resolved {
    /// A regular file, which may not exist yet.
    Entry { directory: File, name: OsString },
    /// Such as `/dev/null`, or a pipe to a compressor.
    Stream(File),
}

impl Resolved {
    pub fn find(path: &Path) -> anyhow::Result<Self> {
        ensure!(
            !path.as_os_str().as_bytes().ends_with(b"/"),
            "it names a directory"
        );
        let mut directory = hold(Path::new("."), 0)?;
        let mut rest = last_first(path);
        let mut links = 0;
        while let Some(name) = rest.pop() {
            let entry = by_descriptor(&directory).join(&name);
            let mut found = match hold(&entry, libc::O_NOFOLLOW) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && rest.is_empty() => {
                    return Self::entry(directory, name);
                }
                found => found?,
            };
            let metadata = found.metadata()?;
            ensure!(
                metadata.is_dir() || metadata.is_file() || is_trusted(metadata.uid()),
                "`{}` is another user's symbolic link or pipe",
                name.display()
            );
            if metadata.is_symlink() {
                // A link in /proc leads to something open, which may have no name.
                let is_in_proc = fstatfs(&found)?.filesystem_type() == PROC_SUPER_MAGIC;
                if !is_in_proc || entry.is_file() {
                    links += 1;
                    ensure!(links <= MAX_LINKS, "it has too many symbolic links");
                    rest.extend(last_first(readlinkat(&found, "")?.as_ref()));
                    continue;
                }
                found = hold(&entry, 0)?;
            }
            match found.metadata()? {
                kind if kind.is_dir() || !rest.is_empty() => directory = found,
                kind if kind.is_file() => return Self::entry(directory, name),
                _ => return Ok(Self::Stream(found)),
            }
        }
        bail!("it is a directory")
    }

    /// Checks that a file can be made in `directory`.
    fn entry(directory: File, name: OsString) -> anyhow::Result<Self> {
        claim(&by_descriptor(&directory).join(&name))?;
        if create_unnamed(&directory).is_err() {
            let trial = by_descriptor(&directory).join(format!(".tracer-{}", std::process::id()));
            create_named(&trial)?;
            fs::remove_file(trial)?;
        }
        Ok(Self::Entry { directory, name })
    }

    /// Where the file system allows, the file has its `header` before it has a name. A killed
    /// tracer then leaves no empty file, and a full disk displaces no earlier one.
    pub fn create(&self, header: &[u8], shown: &Path) -> io::Result<File> {
        let (directory, name) = match self {
            Self::Entry { directory, name } => (directory, name),
            Self::Stream(held) => {
                let mut stream = OpenOptions::new().write(true).open(by_descriptor(held))?;
                return stream.write_all(header).map(|()| stream);
            }
        };
        let path = by_descriptor(directory).join(name);
        let fill = |mut file: File| {
            give_to_invoker(&file, shown);
            // This tells other tracers that it is being written, where the file system has locks.
            drop(file.try_lock());
            file.write_all(header).map(|()| file)
        };
        let unnamed = create_unnamed(directory).ok().map(fill).transpose()?;
        keep_earlier(&path, shown)?;
        let link = |file: &File| {
            let flags = AtFlags::AT_SYMLINK_FOLLOW;
            linkat(AT_FDCWD, &by_descriptor(file), AT_FDCWD, &path, flags).is_ok()
        };
        match unnamed.filter(link) {
            Some(file) => Ok(file),
            None => fill(create_named(&path)?),
        }
    }
}

fn last_first(path: &Path) -> Vec<OsString> {
    path.iter().rev().map(OsString::from).collect()
}

fn is_trusted(uid: u32) -> bool {
    uid == 0
        || uid == getuid().as_raw()
        || Invoker::from_sudo().is_some_and(|user| user.uid.as_raw() == uid)
}

fn private() -> OpenOptions {
    OpenOptions::new().write(true).mode(0o600).clone()
}

fn create_unnamed(directory: &File) -> io::Result<File> {
    private()
        .custom_flags(libc::O_TMPFILE)
        .open(by_descriptor(directory))
}

/// Fails if anything is there, a link included.
fn create_named(path: &Path) -> io::Result<File> {
    private().create_new(true).open(path)
}

/// Locks the file that is at `path`, so that no other tracer moves it too. Fails if one is writing it.
fn claim(path: &Path) -> io::Result<Option<File>> {
    let file = private()
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
        .ok();
    let is_there = |file: &File| {
        file.metadata().ok().map(|own| own.ino()) == path.metadata().ok().map(|now| now.ino())
    };
    match &file {
        Some(file)
            if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !is_there(file) =>
        {
            Err(io::Error::new(
                io::ErrorKind::ResourceBusy,
                "another tracer is writing it; a %p in the name gives each its own",
            ))
        }
        _ => Ok(file),
    }
}

fn keep_earlier(path: &Path, shown: &Path) -> io::Result<()> {
    // Whatever appears after this look is another tracer's, and makes the link fail.
    if path.symlink_metadata().is_err() {
        return Ok(());
    }
    let older = path.with_added_extension("old");
    let _locks = (claim(path)?, claim(&older)?);
    let old = shown.with_file_name(older.file_name().unwrap_or_default());
    match fs::rename(path, older) {
        Ok(()) => terminal::say(format_args!("kept the earlier file as {}", old.display())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => {
            let message = format!("cannot keep the earlier file as {}: {error}", old.display());
            return Err(io::Error::new(error.kind(), message));
        }
    }
    Ok(())
}

fn give_to_invoker(file: &File, shown: &Path) {
    if let Some(user) = Invoker::from_sudo()
        && let Err(error) = fchown(file, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
    {
        terminal::warn(format_args!(
            "cannot give {} to the user who ran sudo: {error}",
            shown.display()
        ));
    }
}
