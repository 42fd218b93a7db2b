//! Fills in the placeholders of `-o`, so that each process of a job can name a file of its own.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::bail;
use nix::sys::utsname::uname;

/// Open MPI, PMIx, MPICH, MVAPICH and Slurm set these.
const RANK_VARIABLES: [&str; 5] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "SLURM_PROCID",
];

pub fn expand(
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
            Some(b'h') => uname()?.nodename().to_string_lossy().replace('/', "_"),
            Some(b'r') => {
                let rank_in = |name| variable(name)?.parse::<u32>().ok();
                let Some(rank) = RANK_VARIABLES.into_iter().find_map(rank_in) else {
                    let names = RANK_VARIABLES.join(", ");
                    bail!("-o has %r, but there is no MPI rank in {names}: use %p");
                };
                rank.to_string()
            }
            _ => bail!(
                "in -o, `%` must be followed by p (the pid), h (the host), r (the MPI rank) or %"
            ),
        };
        path.extend(value.bytes());
    }
    Ok(OsString::from_vec(path).into())
}
