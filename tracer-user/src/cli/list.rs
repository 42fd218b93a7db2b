//! `tracer list`: what a process or a binary offers.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use trace_format::printable;
use tracer_plan::Binary;
use tracer_plan::arch::ShadowStack;
use tracer_plan::elf::{FunctionPart, SymbolKind};
use tracer_plan::plan::{Diagnostics, Planner};
use tracer_plan::profile::{Pattern, Profile};

use super::attach::open_running;
use crate::process::{BinaryCache, print_warnings};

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
            let mappings = BinaryCache::default().mappings(&open_running(pid)?)?;
            binaries.extend(mappings.into_iter().map(|mapping| mapping.binary));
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
            let lines = (runtimes(&planner, &binary).into_iter())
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

fn runtimes(planner: &Planner, binary: &Arc<Binary>) -> Vec<String> {
    let mut diagnostics = Diagnostics::default();
    for diagnostic in planner
        .plan(std::slice::from_ref(binary), 1, ShadowStack::Harmless)
        .diagnostics
    {
        diagnostics.add(diagnostic);
    }
    let line = |index: usize| format!("runtime   {}", planner.profiles[index].name);
    diagnostics.profiles().map(line).collect()
}

fn usdt_probes(binary: &Binary, pattern: &Pattern) -> impl Iterator<Item = String> {
    let mut probes = BTreeMap::<_, Vec<_>>::new();
    for note in binary.usdt_notes() {
        let name = format!("{}:{}", note.provider, note.name);
        probes.entry(name).or_default().push(note);
    }
    probes.retain(|name, _| pattern.matches(name));
    probes.into_iter().map(|(name, notes)| {
        let (arguments, sites) = (notes[0].operands.len(), notes.len());
        let semaphore = notes[0].semaphore.map_or("", |_| ", semaphore");
        format!("usdt      {name}  (arguments: {arguments}, sites: {sites}{semaphore})")
    })
}

fn functions(binary: &Binary, pattern: &Pattern) -> impl Iterator<Item = String> {
    let mut lines = BTreeSet::new();
    for symbol in (binary.symbols().all().iter()).filter(|symbol| symbol.is_code()) {
        let name = symbol.name();
        if matches!(name.part, FunctionPart::Whole | FunctionPart::Clone)
            && (pattern.matches(&name.readable()) || pattern.matches(name.stem))
        {
            let note = match symbol.kind {
                SymbolKind::Resolver => "  (IFUNC: cannot be probed by this name)",
                _ => "",
            };
            lines.insert(format!("function  {}{note}", name.with_parameters()));
        }
    }
    lines.into_iter()
}
