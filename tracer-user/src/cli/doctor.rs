//! `tracer doctor`: tries what a recording needs, and says how to fix what fails.

use std::io::Write;
use std::path::Path;

use super::options::SAMPLE_RATE;
use crate::engine::HitCosts;
use crate::engine::bpf::{self, KernelRequest, Scheduler};
use crate::sys::bpf::Method;
use crate::sys::privilege::{self, Capability, holds};

const SMALLEST_RING: u32 = 4096;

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
    let uprobes = present(
        "/sys/bus/event_source/devices/uprobe",
        "use a kernel with CONFIG_UPROBE_EVENTS",
    );
    let btf = present(
        "/sys/kernel/btf/vmlinux",
        "switches, samples, thread-locals and a tracer inside a container, need CONFIG_DEBUG_INFO_BTF",
    );
    let mut checks = vec![
        ("kernel", Verdict::Good(version)),
        ("lockdown", lockdown()),
        ("uprobes", uprobes.unwrap_or_else(Verdict::Broken)),
        ("BTF", btf.unwrap_or_else(Verdict::Limited)),
        ("ptrace", ptrace()),
    ];
    match privilege::check() {
        Ok(()) => {
            checks.push(("privilege", reach()));
            checks.extend(try_loading());
        }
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
        let text = text.replace('\n', "\n                 ");
        writeln!(out, "{mark:5} {name:10} {text}")?;
    }
    Ok(!(checks.iter()).any(|(_, verdict)| matches!(verdict, Verdict::Broken(_))))
}

fn present(path: &str, fix: &str) -> Result<Verdict, String> {
    match Path::new(path).exists() {
        true => Ok(Verdict::Good("present".into())),
        false => Err(format!("{path} is missing: {fix}")),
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
    let limit = match (scope.trim(), holds(Capability::SYS_PTRACE)) {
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
    if !holds(Capability::SYS_PTRACE)
        || !holds(Capability::DAC_READ_SEARCH | Capability::DAC_OVERRIDE)
    {
        limits.push("other users' processes need CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
    }
    if !holds(Capability::CHECKPOINT_RESTORE | Capability::SYS_ADMIN) {
        limits.push("binaries that were deleted or replaced need CAP_CHECKPOINT_RESTORE");
    }
    if limits.is_empty() {
        Verdict::Good("enough".into())
    } else {
        Verdict::Limited(limits.join("\n"))
    }
}

fn try_loading() -> Vec<(&'static str, Verdict)> {
    let sample_rate = SAMPLE_RATE;
    match bpf::load(
        SMALLEST_RING,
        None,
        KernelRequest::Scheduling { sample_rate },
    ) {
        Ok(loaded) => vec![
            ("probes", probes(loaded.test.method, loaded.test.costs)),
            ("scheduler", scheduler(loaded.scheduler)),
        ],
        Err(error) => vec![("probes", Verdict::Broken(format!("{error:#}")))],
    }
}

fn scheduler(scheduler: Scheduler) -> Verdict {
    match scheduler.shortfall {
        Some(shortfall) => Verdict::Limited(shortfall),
        None => Verdict::Good("switches, wake-ups and samples can be recorded".into()),
    }
}

fn probes(method: Method, costs: HitCosts) -> Verdict {
    let [emulated, stepped] = [costs.emulated_ns, costs.stepped_ns].map(|ns| ns as f64 / 1e3);
    let costs = format!(
        "a hit costs {emulated:.2} µs on an emulated instruction, {stepped:.2} µs on a stepped one"
    );
    match method {
        Method::Multi => Verdict::Good(format!("multi links work\n{costs}")),
        Method::Perf => Verdict::Limited(format!(
            "perf events work; Linux 6.10 removes many probes far faster\n{costs}"
        )),
    }
}
