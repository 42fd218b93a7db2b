//! Reads from `/proc` what the planner needs to judge whether a process may have a shadow stack.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use tracer_plan::arch::{ProcessFacts, ShadowStack};

use super::handle::Process;
use super::mappings::Mapping;

/// This holds the first processor's flags. To list all of a large machine takes the kernel long.
const CPUINFO_BYTES: u64 = 16 << 10;
/// A file that reaches this counts as unknown, since what was cut off could matter.
const MOST_BYTES: u64 = 2 << 20;

pub struct ShadowStacks {
    /// The user has said that every process may have one.
    are_assumed: bool,
    kernel_release: Option<String>,
    cpuinfo: Option<String>,
}

impl ShadowStacks {
    pub fn new(are_assumed: bool) -> Self {
        Self {
            are_assumed,
            kernel_release: read("/proc/sys/kernel/osrelease".as_ref(), MOST_BYTES),
            cpuinfo: read("/proc/cpuinfo".as_ref(), CPUINFO_BYTES),
        }
    }

    /// Whether any process can be at risk.
    pub fn matter(&self) -> bool {
        let (kernel_release, cpuinfo) = (self.kernel_release.as_deref(), self.cpuinfo.as_deref());
        self.are_assumed || ShadowStack::on_machine(kernel_release, cpuinfo) == ShadowStack::AtRisk
    }

    pub fn of(&self, process: &Process, mappings: &[Mapping]) -> ShadowStack {
        if self.are_assumed {
            return ShadowStack::AtRisk;
        }
        if !self.matter() {
            return ShadowStack::Harmless;
        }
        let [status, environment] = ["status", "environ"].map(|name| {
            let text = read(&process.directory().join(name), MOST_BYTES);
            text.filter(|text| (text.len() as u64) < MOST_BYTES)
        });
        let facts = ProcessFacts {
            kernel_release: self.kernel_release.as_deref(),
            cpuinfo: self.cpuinfo.as_deref(),
            status: status.as_deref(),
            environment: environment.as_deref().map(str::as_bytes),
        };
        ShadowStack::of(facts, mappings.iter().map(|mapping| &**mapping.binary))
    }
}

fn read(path: &Path, most: u64) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .ok()?
        .take(most)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
