//! `tracer doctor`: tries what a recording needs, and says how to fix what fails.

use std::io::Write;
use std::path::Path;

use crate::binary::x86_64::Cost;
use crate::kernel::{self, Kernel, Method};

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
        Ok(()) => checks.extend([
            ("privilege", Verdict::Good("enough".into())),
            ("probes", probes()),
        ]),
        Err(error) => checks.push(("privilege", Verdict::Broken(error.to_string()))),
    }

    let mut out = std::io::stdout().lock();
    for (name, verdict) in &checks {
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

fn ptrace() -> Verdict {
    match std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope") {
        Ok(scope) if scope.trim() == "3" => Verdict::Limited(
            "kernel.yama.ptrace_scope is 3, so `run` cannot work: use `attach`".into(),
        ),
        _ => Verdict::Good("allowed, for `run`".into()),
    }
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
