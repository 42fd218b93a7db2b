//! Finds the binaries that a process has mapped, and opens the very files that it runs.
//!
//! `/proc/PID/maps` lists them. Each is opened through `map_files`, which reaches it even if it was
//! deleted or lies in another mount namespace.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use foldhash::{HashMap, HashSet};
use tracer_plan::Binary;
use tracer_plan::elf::OpenError;
use tracer_plan::plan::{FileRegion, Obstacle, Site};

use super::access;
use super::handle::Process;
use crate::terminal;

/// A binary, and where one process has it.
#[derive(Clone)]
pub struct Mapping {
    pub binary: Arc<Binary>,
    /// Added to a stated address, it gives the address at run time.
    pub load_bias: u64,
    /// Every mapping of the file, of its data too.
    pub regions: Vec<FileRegion>,
    /// Whether other memory lies where more of its code should be.
    has_copy: bool,
}

impl Mapping {
    pub(super) fn without_regions(binary: Arc<Binary>, load_bias: u64) -> Self {
        Self {
            binary,
            load_bias,
            regions: Vec::new(),
            has_copy: false,
        }
    }

    /// The address that the binary states for `address`, if that lies in it.
    pub fn stated(&self, address: u64) -> Option<u64> {
        Some(address.wrapping_sub(self.load_bias)).filter(|stated| self.binary.contains(*stated))
    }

    /// Whether the program runs a copy of the site's instruction, where no probe can fire.
    pub fn is_copied(&self, site: &Site) -> bool {
        self.has_copy && site.check_mappings(&self.regions) == Err(Obstacle::UnmappedCode)
    }
}

/// Whether the kernel would make the probe of `site` work. One in a binary that is gone for now
/// waits for its return.
pub fn check_mappings(site: &Site, mappings: &[Mapping]) -> Result<(), Obstacle> {
    let own = (mappings.iter()).find(|mapping| Arc::ptr_eq(&mapping.binary, &site.binary));
    own.map_or(Ok(()), |mapping| site.check_mappings(&mapping.regions))
}

/// A binary is read piece by piece, so any lookup in it may leave a warning.
pub fn print_warnings(binary: &Binary) {
    binary.take_warnings().into_iter().for_each(terminal::warn);
}

/// Opens each file once, however many processes map it.
#[derive(Default)]
pub struct BinaryCache {
    /// `None` marks one that is no binary.
    files: HashMap<FileIdentity, Option<Arc<Binary>>>,
    warnings: HashSet<String>,
}

/// Inode numbers repeat between file systems, and overlayfs shows several as one device.
#[derive(PartialEq, Eq, Hash)]
struct FileIdentity {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

/// A stretch of memory that is mapped from a file, or with inode 0 from none.
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub place: FileRegion,
    pub inode: u64,
    pub path: PathBuf,
    /// Whether this part of the file would be here, had something else not been mapped over it.
    pub is_covered: bool,
}

impl BinaryCache {
    /// Each binary once. A process that has exited has none.
    pub fn mappings(&mut self, process: &Process) -> anyhow::Result<Vec<Mapping>> {
        self.mappings_since(process, &[])
    }

    /// One of the `earlier` mappings that is still in its place is taken to be of the same file. An
    /// interpreter opens hundreds of libraries, and to ask about them all each time would be slow.
    pub fn mappings_since(
        &mut self,
        process: &Process,
        earlier: &[Mapping],
    ) -> anyhow::Result<Vec<Mapping>> {
        let places = earlier.iter().flat_map(|mapping| {
            let code = mapping.regions.iter().filter(|place| place.is_executable);
            code.map(|place| (&place.addresses, &mapping.binary))
        });
        let earlier = HashMap::from_iter(places);
        let directory = process.directory();
        access::check(process.pid, &directory)?;
        let mut mappings: Vec<Mapping> = Vec::new();
        let regions = file_regions(&directory).unwrap_or_default();
        let mut by_file = HashMap::<_, Vec<_>>::default();
        for region in regions.iter().filter(|region| !region.is_covered) {
            (by_file.entry(region.file()).or_default()).push(region.place.clone());
        }
        for region in regions.iter().filter(|region| region.place.is_executable) {
            let opened = match earlier.get(&region.place.addresses) {
                Some(&binary) if binary.path() == region.path => Ok(Some(binary.clone())),
                _ => self.binary(&directory, region),
            };
            let opened =
                opened.with_context(|| format!("cannot open {}", region.path.display()))?;
            let file_offset = region.place.file_offset;
            let Some((address, binary)) =
                opened.and_then(|binary| Some((binary.code_address(file_offset)?, binary)))
            else {
                continue;
            };
            match (mappings.iter_mut()).find(|known| Arc::ptr_eq(&known.binary, &binary)) {
                Some(known) => known.has_copy |= region.is_covered,
                None => mappings.push(Mapping {
                    binary,
                    load_bias: region.place.addresses.start.wrapping_sub(address),
                    regions: by_file.get(&region.file()).cloned().unwrap_or_default(),
                    has_copy: region.is_covered,
                }),
            }
        }
        if mappings.is_empty()
            && let Some(refusal) = access::foreign_program(&directory)
        {
            // One such program among others does not end their recording.
            if self.files.values().all(Option::is_none) {
                bail!(refusal);
            }
            self.warn_once(refusal);
        }
        if process.has_exited() {
            mappings.clear();
        }
        Ok(mappings)
    }

    /// The binary of a region that may have been unmapped since.
    pub fn of_region(&mut self, process: &Process, region: Region) -> Option<Arc<Binary>> {
        // Its addresses may be another file's by now, so it is found by its name.
        let region = Region {
            place: FileRegion::default(),
            ..region
        };
        self.binary(&process.directory(), &region).ok()?
    }

    fn warn_once(&mut self, warning: String) {
        if self.warnings.insert(warning.clone()) {
            terminal::warn(warning);
        }
    }

    fn binary(&mut self, directory: &Path, region: &Region) -> io::Result<Option<Arc<Binary>>> {
        let root = directory.join("root");
        let (path, metadata) = match region.locate(directory, &root) {
            Ok((path, metadata)) if metadata.is_file() => (path, metadata),
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && !region.place.addresses.is_empty() =>
            {
                self.warn_once(format!(
                    "{} is left out: a file that was deleted or replaced needs root or CAP_CHECKPOINT_RESTORE",
                    region.path.display()
                ));
                return Ok(None);
            }
            _ => return Ok(None),
        };
        let identity = FileIdentity {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        };
        if let Some(known) = self.files.get(&identity) {
            return Ok(known.clone());
        }
        let file = match File::open(path) {
            // It was unmapped this very moment.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => {
                return Ok(None);
            }
            file => file?,
        };
        let binary = Binary::new(file, region.path.clone(), root);
        if let Err(OpenError::OverLimit(reason)) = &binary {
            terminal::warn(format!("{} is not read: {reason}", region.path.display()));
        }
        let binary = binary.ok().map(Arc::new);
        Ok(self.files.entry(identity).or_insert(binary).clone())
    }
}

impl Region {
    /// It tells the files of one process apart.
    fn file(&self) -> (u64, &OsStr) {
        (self.inode, self.path.as_os_str())
    }

    /// A path to the very file that is mapped, even if it was deleted, replaced, or lies in another
    /// mount namespace. Without privilege there is only its name, which must prove itself.
    fn locate(&self, directory: &Path, root: &Path) -> io::Result<(PathBuf, std::fs::Metadata)> {
        let Range { start, end } = self.place.addresses;
        let direct = directory.join(format!("map_files/{start:x}-{end:x}"));
        let by_name = || {
            let path = root.join(self.path.strip_prefix("/").ok()?);
            let metadata = path
                .metadata()
                .ok()
                .filter(|file| file.ino() == self.inode)?;
            Some((path, metadata))
        };
        match direct.metadata() {
            _ if self.is_covered => by_name().ok_or(io::ErrorKind::NotFound.into()),
            Ok(metadata) => Ok((direct, metadata)),
            Err(error) => by_name().ok_or(error),
        }
    }
}

/// Where other code follows a file's region directly, that file's next part is listed too, as covered.
/// Paths need not be UTF-8, which rules out the procfs crate here.
pub fn file_regions(directory: &Path) -> io::Result<Vec<Region>> {
    let parse = |line: &[u8]| {
        let mut columns = line.splitn(6, |byte| *byte == b' ');
        let mut next = || str::from_utf8(columns.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = next()?.split_once('-')?;
        let permissions = next()?;
        let (file_offset, _device, inode) = (hex(next()?)?, next()?, next()?.parse().ok()?);
        let path = columns.next().unwrap_or_default().trim_ascii_start();
        Some(Region {
            place: FileRegion {
                addresses: hex(start)?..hex(end)?,
                file_offset,
                is_executable: permissions.contains('x'),
                is_writable: permissions.contains('w'),
                is_shared: permissions.contains('s'),
            },
            inode,
            path: OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
            is_covered: false,
        })
    };
    let (maps, mut regions) = (std::fs::read(directory.join("maps"))?, Vec::<Region>::new());
    for region in maps.split(|byte| *byte == b'\n').filter_map(parse) {
        if let Some(before) = regions.last().filter(|before| !before.is_covered)
            && let Range { start, end } = before.place.addresses
            && (region.place.is_executable
                && end == region.place.addresses.start
                && before.inode != region.inode)
        {
            let file_offset = before.place.file_offset.wrapping_add(end - start);
            let place = FileRegion {
                file_offset,
                ..region.place.clone()
            };
            regions.push(Region {
                place,
                is_covered: true,
                ..before.clone()
            });
        }
        regions.extend((region.inode != 0).then_some(region));
    }
    Ok(regions)
}
