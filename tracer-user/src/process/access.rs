//! Says why a process cannot be looked into, before an empty list of mappings hides the reason.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::ensure;
use object::elf::{ELFCLASS32, ELFMAG};

use crate::sys::privilege::{self, sudo_hint};

/// `CAP_PERFMON` may open a process's list of mappings without its files or its memory, so each is
/// tried. Otherwise the tracer would find nothing there, or no names, and not know why.
pub fn check(pid: u32, directory: &Path) -> anyhow::Result<()> {
    let is_denied = |name| {
        File::open(directory.join(name))
            .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    };
    // A mere plan reads no memory, and root is denied it only where nobody can have it.
    let needs_memory = || !nix::unistd::geteuid().is_root() && privilege::check().is_ok();
    ensure!(
        !(is_denied("maps") || is_denied("exe") || is_denied("mem") && needs_memory()),
        "looking into process {pid} needs root, or CAP_SYS_PTRACE and, if it is another user's, CAP_DAC_READ_SEARCH. Run:\n  {}",
        sudo_hint()
    );
    Ok(())
}

/// The refusal, if the process runs 32-bit code, which is all that an x86-64 kernel runs besides.
pub fn foreign_program(directory: &Path) -> Option<String> {
    let program = directory.join("exe");
    let mut header = [0; 5];
    File::open(&program).ok()?.read_exact(&mut header).ok()?;
    let name = program.read_link().ok()?;
    (header[..4] == ELFMAG && header[4] == ELFCLASS32).then(|| {
        format!(
            "{} is a 32-bit program, and only x86-64 code can be traced",
            name.display()
        )
    })
}
