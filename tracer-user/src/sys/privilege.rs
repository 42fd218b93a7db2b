//! Whether this process may load probes.
//!
//! This is only the least that every recording needs. What else a kernel or a traced process
//! demands is found by trying, and named where that fails.

use anyhow::bail;
pub use rustix::thread::CapabilitySet as Capability;

/// Whether this thread holds any of `wanted`.
pub fn holds(wanted: Capability) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|held| held.effective.intersects(wanted))
}

pub fn check() -> anyhow::Result<()> {
    let needed = [
        (Capability::BPF, "CAP_BPF"),
        (Capability::PERFMON, "CAP_PERFMON"),
    ];
    // The kernel takes `CAP_SYS_ADMIN` for either.
    let if_lacking = |(one, name)| (!holds(one | Capability::SYS_ADMIN)).then_some(name);
    let lacking = Vec::from_iter(needed.into_iter().filter_map(if_lacking)).join(" and ");
    if lacking.is_empty() {
        return Ok(());
    }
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
    let words = std::iter::once(program.into_os_string()).chain(std::env::args_os().skip(1));
    let words = Vec::from_iter(words.map(|word| word.to_string_lossy().into_owned()));
    let quoted = shlex::try_join(words.iter().map(String::as_str));
    format!("sudo {}", quoted.unwrap_or_default())
}
