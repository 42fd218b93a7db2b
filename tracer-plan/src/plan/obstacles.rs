//! Tells from a process's mappings whether the kernel would make a site's probe work.
//!
//! It accepts a probe on any file, and then says nothing of the mappings that it passes over. It
//! sets no breakpoint in one that is writable or shared. It raises a semaphore in the first
//! writable mapping that has the semaphore's page of the file, which need not be the one in use.

use std::ops::Range;

use super::Site;
use crate::arch::Binary;

/// A mapping of the site's binary.
#[derive(Clone, Debug, Default)]
pub struct FileRegion {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub is_executable: bool,
    pub is_writable: bool,
    pub is_shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "that code is not mapped from its file, and the kernel probes only code that is. If the program copies its code to huge pages, turn that off"
    )]
    UnmappedCode,
    #[error("that code is in a writable mapping, where the kernel installs no probe")]
    WritableCode,
    #[error("that code is in a shared mapping, where the kernel installs no probe")]
    SharedCode,
    #[error("its semaphore is not in a private writable mapping, so the kernel cannot raise it")]
    UnmappedSemaphore,
    #[error("its semaphore's page is mapped twice, and the kernel would raise the wrong copy")]
    DoubledSemaphore,
    /// lld and mold put the end of what is relocated in the same page of the file as the start of
    /// the data. This passes once the loader has made the first of the two mappings read-only.
    #[error(
        "its semaphore's page is mapped twice until the program has started, and the kernel would raise the wrong copy: attach to it then"
    )]
    UnprotectedSemaphore,
}

impl Obstacle {
    /// It names no site, so that one message serves for all those of a mapping.
    pub fn explain(self, binary: &Binary) -> String {
        format!("a probe in {binary} would never fire: {self}")
    }
}

impl FileRegion {
    /// Where the process has this byte of the file, if it is in the region.
    fn address_of(&self, file_offset: u64) -> Option<u64> {
        let distance = file_offset.checked_sub(self.file_offset)?;
        let address = self.addresses.start.checked_add(distance)?;
        self.addresses.contains(&address).then_some(address)
    }
}

impl Site {
    /// `regions` are all the mappings of its binary in one process, in the order of their addresses.
    pub fn check_mappings(&self, regions: &[FileRegion]) -> Result<(), Obstacle> {
        let holding = |address| {
            let file_offset = self.binary.file_offset(address);
            (regions.iter())
                .filter_map(move |region| Some((region, region.address_of(file_offset?)?)))
        };
        let code = || holding(self.address).filter(|(region, _)| region.is_executable);
        let (_, mapped_at) = code().next().ok_or(Obstacle::UnmappedCode)?;
        if code().any(|(region, _)| region.is_shared) {
            return Err(Obstacle::SharedCode);
        }
        if code().any(|(region, _)| region.is_writable) {
            return Err(Obstacle::WritableCode);
        }
        let Some(semaphore) = self.semaphore else {
            return Ok(());
        };
        let (_, raised_at) = holding(semaphore)
            .find(|(region, _)| region.is_writable && !region.is_shared)
            .ok_or(Obstacle::UnmappedSemaphore)?;
        let load_bias = mapped_at.wrapping_sub(self.address);
        match raised_at.wrapping_sub(load_bias) {
            raised if raised == semaphore => Ok(()),
            raised if self.binary.becomes_read_only(raised) => Err(Obstacle::UnprotectedSemaphore),
            _ => Err(Obstacle::DoubledSemaphore),
        }
    }
}
