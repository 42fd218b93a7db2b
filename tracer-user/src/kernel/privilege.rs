//! Whether this process may load probes.

use anyhow::bail;

const CAP_SYS_ADMIN: u64 = 1 << 21;

/// Perf-event uprobes, and opening the files that a process has mapped, need this capability.
pub fn check_privilege() -> anyhow::Result<()> {
    if procfs::process::Process::myself()?.status()?.capeff & CAP_SYS_ADMIN != 0 {
        return Ok(());
    }
    if nix::unistd::geteuid().is_root() {
        bail!(
            "placing probes needs CAP_SYS_ADMIN, which root lacks here: trace from the host, or start the container with --privileged"
        );
    }
    bail!(
        "placing probes needs root privileges. Run:\n  {}",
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
