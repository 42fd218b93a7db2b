//! Writes an output beside its predecessor, and puts it in place only once it is whole.

use std::cell::{Cell, RefCell};
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, ErrorKind};
use std::path::{self, Path, PathBuf};

use tempfile::TempDir;

const BUFFER_BYTES: usize = 64 << 10;

/// A hidden folder on the output's file system, which goes when this is dropped.
pub struct Staging {
    folder: TempDir,
    /// How many files are in it.
    count: Cell<u64>,
    /// Each draft, and where it belongs.
    drafts: RefCell<Vec<(PathBuf, PathBuf)>>,
}

/// A pipe, a terminal or an inherited descriptor cannot be replaced, and is written directly.
fn is_stream(path: &Path) -> bool {
    let is_special = path
        .metadata()
        .is_ok_and(|file| !file.is_file() && !file.is_dir());
    is_special
        || ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"]
            .iter()
            .any(|root| path.starts_with(root))
}

/// A link stays a link, and what it names is replaced.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| path::absolute(path))
}

impl Staging {
    /// Fails now if `path` could not be written later.
    pub fn for_file(path: &Path) -> io::Result<Self> {
        if is_stream(path) {
            return Self::within(&std::env::temp_dir());
        }
        match OpenOptions::new().write(true).open(path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
            Ok(earlier) if matches!(earlier.try_lock(), Err(TryLockError::WouldBlock)) => {
                Err(io::Error::other("a tracer is writing it"))
            }
            _ => Self::within(resolved(path)?.parent().unwrap_or(path)),
        }
    }

    /// The folder is made when its files are put in place.
    pub fn for_folder(path: &Path) -> io::Result<Self> {
        let path = path::absolute(path)?;
        Self::within(
            path.ancestors()
                .find(|folder| folder.exists())
                .unwrap_or(&path),
        )
    }

    fn within(parent: &Path) -> io::Result<Self> {
        // The error would name the hidden folder, which the user never asked for.
        let folder = TempDir::with_prefix_in(".analyzer-", parent).map_err(|error| error.kind())?;
        Ok(Self {
            folder,
            count: Cell::new(0),
            drafts: RefCell::default(),
        })
    }

    /// Makes an empty file that is never put in place.
    pub fn scratch(&self) -> io::Result<PathBuf> {
        let path = self
            .folder
            .path()
            .join(self.count.replace(self.count.get() + 1).to_string());
        File::create(&path).and(Ok(path))
    }

    /// Makes the empty file that will become `path`.
    pub fn draft(&self, path: &Path) -> io::Result<PathBuf> {
        let draft = self.scratch()?;
        self.drafts
            .borrow_mut()
            .push((draft.clone(), resolved(path)?));
        Ok(draft)
    }

    /// Opens what will become `path`. The caller must flush it.
    pub fn create(&self, path: &Path) -> io::Result<BufWriter<File>> {
        let file = File::create(if is_stream(path) {
            path.into()
        } else {
            self.draft(path)?
        })?;
        Ok(BufWriter::with_capacity(BUFFER_BYTES, file))
    }

    pub fn commit(self) -> io::Result<()> {
        let drafts = self.drafts.into_inner();
        for (draft, path) in &drafts {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            if let Ok(earlier) = path.metadata() {
                // A network file system may not say until now that it is full.
                File::open(draft)?.sync_data()?;
                fs::set_permissions(draft, earlier.permissions())?;
            }
        }
        drafts
            .iter()
            .try_for_each(|(draft, path)| fs::rename(draft, path))
    }
}
