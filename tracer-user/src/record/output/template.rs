//! The placeholders of `-o`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

/// As Open MPI, PMIx, MPICH, MVAPICH and Slurm set them.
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
