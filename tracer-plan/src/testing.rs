//! Builds small binaries for tests, and plans for them.

use std::process::Command;
use std::sync::Arc;

use crate::arch::{Binary, ShadowStack};
pub use crate::arch::{RAX, RSP};
use crate::plan::{Diagnostics, Planner, Site};
use crate::profile::{Probe, Profile};
use crate::refusal::Refusal;

/// A library whose function `f` is `code`: Intel syntax, with `;` between instructions.
pub fn function(code: &str) -> (Binary, u64) {
    let binary = library(&[("f", code)]);
    let entry = binary.symbols().function("f").unwrap();
    (binary, entry)
}

pub fn library(functions: &[(&str, &str)]) -> Binary {
    let mut source = ".intel_syntax noprefix\n.text\n".to_owned();
    for (name, code) in functions {
        source += &format!(
            ".globl {name}\n.type {name}, @function\n{name}: {code}\n.size {name}, .-{name}\n"
        );
    }
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("f.s"), source).unwrap();
    let mut assembler = Command::new("cc");
    assembler
        .args(["-shared", "-nostdlib", "f.s", "-o", "f.so"])
        .current_dir(&directory);
    assert!(assembler.status().unwrap().success());
    Binary::open(&directory.path().join("f.so")).unwrap()
}

/// Writes `source` to the file `name`, runs the shell `script` beside it, and opens its `a.out`.
pub fn compiled(name: &str, source: &str, script: &str) -> Arc<Binary> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), source).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&directory);
    assert!(shell.status().unwrap().success(), "{script}");
    let binary = Binary::open(&directory.path().join("a.out")).unwrap();
    // A separate debug file would be gone later.
    binary.symbols();
    binary.debug_info();
    Arc::new(binary)
}

/// The sites that `profile` gets in `binary`, and the warnings that go with them.
pub fn plan(
    binary: &Arc<Binary>,
    profile: Profile,
    shadow_stack: ShadowStack,
) -> (Vec<Site>, Vec<String>) {
    let planner = Planner {
        profiles: vec![profile],
        may_move: true,
    };
    let plan = planner.plan(std::slice::from_ref(binary), 1, shadow_stack);
    let mut diagnostics = Diagnostics::default();
    (plan.diagnostics.into_iter()).for_each(|diagnostic| diagnostics.add(diagnostic));
    (plan.sites, diagnostics.warnings(&planner.profiles))
}

/// What the command line makes of one probe.
pub fn named(probe: Result<Probe, Refusal>) -> Profile {
    Profile {
        probes: vec![probe.unwrap()],
        ..Profile::default()
    }
}
