//! Whether this process may load probes.
//!
//! This is only the least that every recording needs. What else a kernel or a target demands is
//! found by trying, and named where that fails.

use anyhow::bail;

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const CAP_BPF: u64 = 1 << 39;

pub fn check_privilege() -> anyhow::Result<()> {
    let held = procfs::process::Process::myself()?.status()?.capeff;
    let lacking: Vec<_> = [(CAP_BPF, "CAP_BPF"), (CAP_PERFMON, "CAP_PERFMON")]
        .into_iter()
        .filter_map(|(capability, name)| (held & capability == 0).then_some(name))
        .collect();
    // The kernel takes `CAP_SYS_ADMIN` for either.
    if lacking.is_empty() || held & CAP_SYS_ADMIN != 0 {
        return Ok(());
    }
    let lacking = lacking.join(" and ");
    if nix::unistd::geteuid().is_root() {
        bail!(
            "placing probes needs {lacking}, which root lacks here: trace from the host, or start the container with --privileged"
        );
    }
    bail!(
        "placing probes needs root, or {lacking}. Run:\n  {}",
        sudo_hint()
    )
}

/// This command under sudo. The full path matters, because sudo has a `PATH` of its own.
pub fn sudo_hint() -> String {
    let program = std::env::current_exe().unwrap_or_else(|_| "tracer".into());
    let words = [program.into_os_string()]
        .into_iter()
        .chain(std::env::args_os().skip(1));
    let words: Vec<_> = words.map(|it| it.to_string_lossy().into_owned()).collect();
    format!(
        "sudo {}",
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    )
}
