//! `tracer doctor`: tries what a recording needs, and says how to fix what fails.

use std::io::Write;
use std::path::Path;

use tracer_plan::arch::Cost;

use crate::kernel::{self, Kernel, Method};

const SMALLEST_RING: u32 = 4096;

const CAP_DAC_OVERRIDE: u32 = 1;
const CAP_DAC_READ_SEARCH: u32 = 2;
const CAP_SYS_PTRACE: u32 = 19;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_CHECKPOINT_RESTORE: u32 = 40;

enum Verdict {
    Good(String),
    /// Tracing works, with a limit.
    Limited(String),
    Broken(String),
}

/// Returns whether tracing works.
pub fn execute() -> anyhow::Result<bool> {
    let system = nix::sys::utsname::uname()?;
    let version = format!(
        "Linux {} on {}",
        system.release().display(),
        system.machine().display()
    );
    if !cfg!(target_arch = "x86_64") {
        let reason = format!("{version}: the tracer needs x86-64; the analyzer runs anywhere");
        return print(&[("kernel", Verdict::Broken(reason))]);
    }
    let mut checks = vec![
        ("kernel", Verdict::Good(version)),
        ("lockdown", lockdown()),
        (
            "uprobes",
            present(
                "/sys/bus/event_source/devices/uprobe",
                Verdict::Broken,
                "use a kernel with CONFIG_UPROBE_EVENTS",
            ),
        ),
        (
            "BTF",
            present(
                "/sys/kernel/btf/vmlinux",
                Verdict::Limited,
                "thread-locals, and a tracer inside a container, need CONFIG_DEBUG_INFO_BTF",
            ),
        ),
        ("ptrace", ptrace()),
    ];
    match kernel::check_privilege() {
        Ok(()) => checks.extend([("privilege", reach()), ("probes", probes())]),
        Err(error) => checks.push(("privilege", Verdict::Broken(error.to_string()))),
    }
    print(&checks)
}

/// Returns whether nothing is broken.
fn print(checks: &[(&str, Verdict)]) -> anyhow::Result<bool> {
    let mut out = std::io::stdout().lock();
    for (name, verdict) in checks {
        let (mark, text) = match verdict {
            Verdict::Good(text) => ("ok", text),
            Verdict::Limited(text) => ("note", text),
            Verdict::Broken(text) => ("FAIL", text),
        };
        writeln!(
            out,
            "{mark:5} {name:10} {}",
            text.replace('\n', "\n                 ")
        )?;
    }
    Ok(!checks
        .iter()
        .any(|(_, verdict)| matches!(verdict, Verdict::Broken(_))))
}

fn present(path: &str, otherwise: fn(String) -> Verdict, fix: &str) -> Verdict {
    if Path::new(path).exists() {
        Verdict::Good("present".into())
    } else {
        otherwise(format!("{path} is missing: {fix}"))
    }
}

fn lockdown() -> Verdict {
    match std::fs::read_to_string("/sys/kernel/security/lockdown") {
        Ok(modes) if modes.contains("[confidentiality]") => {
            Verdict::Broken("the kernel forbids probes: boot with lockdown=integrity".into())
        }
        _ => Verdict::Good("allows probes".into()),
    }
}

/// Yama guards the reading of a process's memory as well as ptrace.
fn ptrace() -> Verdict {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let limit = match (scope.trim(), has_any(&[CAP_SYS_PTRACE])) {
        ("3", _) => "`run` cannot work, and `attach` cannot read a runtime's names and tables",
        ("2", false) => "`run` and `attach` need root or CAP_SYS_PTRACE",
        ("1", false) => "`attach` and `top` need root or CAP_SYS_PTRACE",
        _ => return Verdict::Good("allowed".into()),
    };
    Verdict::Limited(format!(
        "kernel.yama.ptrace_scope is {}, so {limit}",
        scope.trim()
    ))
}

/// What a user who may load probes still cannot trace.
fn reach() -> Verdict {
    let mut limits = Vec::new();
    if !has_any(&[CAP_SYS_PTRACE]) || !has_any(&[CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE]) {
        limits.push("other users' processes need CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
    }
    if !has_any(&[CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN]) {
        limits.push("binaries that were deleted or replaced need CAP_CHECKPOINT_RESTORE");
    }
    if limits.is_empty() {
        Verdict::Good("enough".into())
    } else {
        Verdict::Limited(limits.join("\n"))
    }
}

fn has_any(capabilities: &[u32]) -> bool {
    let status = procfs::process::Process::myself().and_then(|it| it.status());
    status.is_ok_and(|status| capabilities.iter().any(|it| status.capeff >> it & 1 == 1))
}

fn probes() -> Verdict {
    let kernel = match Kernel::load(SMALLEST_RING, None) {
        Ok(kernel) => kernel,
        Err(error) => return Verdict::Broken(format!("{error:#}")),
    };
    let [emulated, stepped] =
        [Cost::Emulated, Cost::Stepped].map(|it| kernel.costs.ns(it) as f64 / 1e3);
    let costs = format!(
        "a hit costs {emulated:.2} µs on an emulated instruction, {stepped:.2} µs on a stepped one"
    );
    match kernel.method {
        Method::Multi => Verdict::Good(format!("multi links work\n{costs}")),
        Method::Perf => Verdict::Limited(format!(
            "perf events work; Linux 6.10 removes many probes far faster\n{costs}"
        )),
    }
}
