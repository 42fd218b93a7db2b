//! The small library that the kernel maps into every process, for its clocks.
//!
//! It has no file, but it is the same in every 64-bit process, so the tracer reads its own.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use nix::sys::memfd::{MFdFlags, memfd_create};
use tracer_plan::Binary;

use super::mappings::Mapping;

static BINARY: LazyLock<Option<Arc<Binary>>> = LazyLock::new(|| {
    let own = Path::new("/proc/self");
    let (start, end) = addresses(own)?;
    let mut image = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    (File::open(own.join("mem"))
        .ok()?
        .read_exact_at(&mut image, start))
    .ok()?;
    let mut file = File::from(memfd_create("vdso", MFdFlags::MFD_CLOEXEC).ok()?);
    file.write_all(&image).ok()?;
    Some(
        Binary::new(file, "linux-vdso.so.1".into(), "/".into())
            .ok()?
            .into(),
    )
});

/// Where the process with this directory in `/proc` has it.
pub fn mapping(directory: &Path) -> Option<Mapping> {
    let (binary, (start, _)) = (BINARY.clone()?, addresses(directory)?);
    let load_bias = start.wrapping_sub(binary.code_address(0)?);
    Some(Mapping::without_regions(binary, load_bias))
}

fn addresses(directory: &Path) -> Option<(u64, u64)> {
    let maps = std::fs::read(directory.join("maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let is_vdso = |line: &&str| line.split_ascii_whitespace().skip(5).eq(["[vdso]"]);
    let (range, _) = maps.lines().rfind(is_vdso)?.split_once(' ')?;
    let (start, end) = range.split_once('-')?;
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    hex(start).zip(hex(end))
}
