//! Takes breakpoints out of code that a program has copied.
//!
//! A uprobe is a breakpoint in a page of a file. A program that moves its code to huge pages copies
//! those too, into memory where the kernel knows no uprobe, and would die of SIGTRAP at the first.
//! Putting the file's own byte back is the only write that the tracer ever makes to a program.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tracer_plan::Binary;
use tracer_plan::arch::BREAKPOINT;

/// This much of the memory must be as in the file, so that other code is never taken for a copy.
const COMPARED_BYTES: usize = 16;

/// Where a site is in one process image.
#[derive(Clone)]
pub struct Breakpoint {
    pub binary: Arc<Binary>,
    pub stated: u64,
    pub address: u64,
}

impl Breakpoint {
    /// Returns whether the instruction is now as it is in the file, in the memory of thread `tid`.
    pub fn remove(&self, tid: u32) -> bool {
        let original = self.binary.bytes_from(self.stated);
        let original = &original[..original.len().min(COMPARED_BYTES)];
        let mut found = original.to_vec();
        let memory = OpenOptions::new()
            .read(true)
            .write(true)
            .open(format!("/proc/{tid}/mem"));
        let Ok(memory) = memory
            .and_then(|file: File| file.read_exact_at(&mut found, self.address).and(Ok(file)))
        else {
            return false;
        };
        let is_copy =
            (found.iter().zip(original)).all(|(&found, &own)| found == own || found == BREAKPOINT);
        match (original, is_copy) {
            ([own, ..], true) if *own != BREAKPOINT => {
                found[0] == *own || memory.write_all_at(&[*own], self.address).is_ok()
            }
            _ => false,
        }
    }
}

/// Whether a binary calls what it would take to move its own code.
pub fn may_copy_itself(binary: &Binary) -> bool {
    let imports = |name: &str| (binary.symbols().imports().iter()).any(|import| **import == *name);
    imports("mprotect") && (imports("mremap") || imports("madvise"))
}
