//! `tracer list`: what a process or a binary offers.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use trace_format::printable;
use tracer_plan::Binary;
use tracer_plan::elf::{FunctionPart, SymbolKind};
use tracer_plan::plan::{Diagnostics, Planner};
use tracer_plan::profile::{Pattern, Profile};

use super::attach::open_running;
use crate::target::{BinaryCache, print_warnings};

#[derive(clap::Args)]
#[group(skip)]
pub struct List {
    /// A running process, with all its libraries
    #[arg(short, long, value_name = "N", conflicts_with = "binary")]
    pid: Option<u32>,

    /// A program or a library
    #[arg(required_unless_present = "pid")]
    binary: Option<PathBuf>,

    /// Show only the USDT probes and functions that match this glob
    #[arg(long = "match", value_name = "GLOB", default_value = "*")]
    glob: String,
}

impl List {
    pub fn execute(self) -> anyhow::Result<()> {
        let mut binaries = Vec::new();
        if let Some(pid) = self.pid {
            binaries.extend(
                BinaryCache::default()
                    .images(&open_running(pid)?)?
                    .into_iter()
                    .map(|it| it.binary),
            );
        }
        if let Some(path) = &self.binary {
            let binary = Binary::open(path).with_context(|| {
                format!(
                    "cannot list {} (give the path of a program or a library)",
                    path.display()
                )
            })?;
            binaries.push(Arc::new(binary));
        }

        let planner = Planner {
            profiles: Profile::built_in().collect(),
            may_move: false,
        };
        let pattern = Pattern::new(&self.glob);
        let mut out = BufWriter::new(std::io::stdout().lock());
        for binary in binaries {
            let note = if binary.symbols().is_stripped() {
                " (stripped: exported functions only)"
            } else {
                ""
            };
            writeln!(out, "{}{note}", printable(&binary.path().to_string_lossy()))?;
            let lines = runtimes(&planner, &binary)
                .chain(usdt_probes(&binary, &pattern))
                .chain(functions(&binary, &pattern));
            for line in lines {
                writeln!(out, "  {}", printable(&line))?;
            }
            print_warnings(&binary);
        }
        Ok(out.flush()?)
    }
}

fn runtimes(planner: &Planner, binary: &Arc<Binary>) -> impl Iterator<Item = String> {
    let mut findings = Diagnostics::default();
    planner
        .plan(std::slice::from_ref(binary), 1)
        .diagnostics
        .into_iter()
        .for_each(|it| findings.add(it));
    let names: Vec<_> = findings
        .profiles()
        .map(|it| format!("runtime   {}", planner.profiles[it].name))
        .collect();
    names.into_iter()
}

fn usdt_probes(binary: &Binary, pattern: &Pattern) -> impl Iterator<Item = String> {
    let mut probes = BTreeMap::<_, Vec<_>>::new();
    for note in binary.usdt_notes() {
        probes
            .entry(format!("{}:{}", note.provider, note.name))
            .or_default()
            .push(note);
    }
    probes
        .into_iter()
        .filter(|(name, _)| pattern.matches(name))
        .map(|(name, sites)| {
            let semaphore = if sites[0].semaphore.is_some() {
                ", semaphore"
            } else {
                ""
            };
            format!(
                "usdt      {name}  (arguments: {}, sites: {}{semaphore})",
                sites[0].operands.len(),
                sites.len()
            )
        })
}

fn functions(binary: &Binary, pattern: &Pattern) -> impl Iterator<Item = String> {
    let entries = binary.symbols().all().iter().filter(|it| {
        it.is_code() && matches!(it.name().part, FunctionPart::Whole | FunctionPart::Clone)
    });
    let matching = entries
        .filter(|it| pattern.matches(&it.name().readable()) || pattern.matches(it.name().stem));
    let lines: BTreeSet<_> = matching
        .map(|it| {
            let note = if it.kind == SymbolKind::Resolver {
                "  (IFUNC: cannot be probed by this name)"
            } else {
                ""
            };
            format!("function  {}{note}", it.name().with_parameters())
        })
        .collect();
    lines.into_iter()
}
