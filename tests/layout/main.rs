//! Checks the rule of imports, which `docs/architecture.md` states.

mod imports;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use imports::{Imports, Module};

/// The parts of each crate, in order. A part may import only from itself and those before it.
const LAYERS: [(&str, &str); 4] = [
    ("trace-analysis", "model pairing analyses report text"),
    ("analyzer", "files ingest analyze render export cli"),
    (
        "tracer-plan",
        "refusal descriptor expr elf arch profile source runtimes plan fuzzing testing",
    ),
    (
        "tracer-user",
        "terminal sys process engine lower sink drain session cli",
    ),
];

const SMALL_CRATES: [&str; 4] = ["command-manual", "sdk", "trace-format", "tracer-abi"];

fn workspace() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn imports_of(name: &str) -> Imports {
    imports::of(&workspace().join(name).join("src"))
}

/// Each import from a later part, and each part that is not listed.
fn upward_imports(imports: &Imports, layers: &str) -> Vec<String> {
    let rank =
        |module: &Module| (layers.split(' ')).position(|layer| module.starts_with(&[layer.into()]));
    let mut faults = Vec::new();
    for (from, all) in imports.iter().filter(|(from, _)| !from.is_empty()) {
        let name = from.join("::");
        faults.extend(
            rank(from)
                .is_none()
                .then(|| format!("{name} is in no layer")),
        );
        let upward = all.iter().filter(|to| rank(to) > rank(from));
        faults.extend(upward.map(|to| format!("{name} imports {}", to.join("::"))));
    }
    faults
}

/// The files that are on a cycle, or between two: those left once all else is peeled away.
fn tangled(imports: &Imports) -> Vec<String> {
    let mut left = imports.clone();
    loop {
        let is_tangled = |(module, all): &(&Module, &Vec<Module>)| {
            all.iter().any(|to| left.contains_key(to))
                && left.values().any(|all| all.contains(module))
        };
        let rest = BTreeMap::from_iter(
            left.iter()
                .filter(is_tangled)
                .map(|(module, all)| (module.clone(), all.clone())),
        );
        if rest.len() == left.len() {
            return rest.into_keys().map(|module| module.join("::")).collect();
        }
        left = rest;
    }
}

#[test]
fn a_part_imports_only_from_those_before_it() {
    for (name, layers) in LAYERS {
        assert_eq!(
            upward_imports(&imports_of(name), layers),
            [""; 0],
            "in {name}"
        );
    }
}

#[test]
fn no_files_import_each_other() {
    let names = LAYERS.map(|(name, _)| name).into_iter().chain(SMALL_CRATES);
    let cycles = names.map(|name| (name, tangled(&imports_of(name))));
    assert_eq!(
        Vec::from_iter(cycles.filter(|(_, files)| !files.is_empty())),
        []
    );
}

#[test]
fn each_crate_links_only_what_it_needs() {
    for (name, needed, barred) in [
        ("tracer", "trace-analysis", &["analyzer", "parquet"][..]),
        (
            "analyzer",
            "trace-analysis",
            &["tracer-plan", "tracer", "aya"],
        ),
        ("tracer-plan", "tracer-abi", &["tracer", "aya", "tokio"]),
        (
            "trace-analysis",
            "trace-format",
            &["analyzer", "tracer-plan"],
        ),
    ] {
        let arguments = [
            "tree",
            "--offline",
            "--edges=normal",
            "--prefix=none",
            "--package",
            name,
        ];
        let tree = Command::new(env!("CARGO"))
            .args(arguments)
            .current_dir(workspace())
            .output()
            .unwrap();
        let tree = String::from_utf8([tree.stdout, tree.stderr].concat()).unwrap();
        let links = |other: &str| {
            tree.lines()
                .any(|line| line.split(' ').next() == Some(other))
        };
        assert!(links(needed), "{tree}");
        assert_eq!(barred.iter().find(|other| links(other)), None, "in {name}");
    }
}

#[test]
fn the_check_sees_through_exports_and_paths() {
    let source = tempfile::tempdir().unwrap();
    std::fs::create_dir(source.path().join("low")).unwrap();
    for (path, text) in [
        ("lib.rs", "mod low; mod high; mod stray;"),
        (
            "low/mod.rs",
            "mod a; mod b; pub use a::*; pub use b::B as Bee;",
        ),
        (
            "low/a.rs",
            "use super::Bee; pub struct A; #[cfg(test)] mod tests { use crate::high; }",
        ),
        ("low/b.rs", "pub struct B; fn up() { crate::high::go(); }"),
        (
            "high.rs",
            "use crate::low; pub fn go() -> low::A { low::A }",
        ),
        ("stray.rs", "use crate::high::go;"),
    ] {
        std::fs::write(source.path().join(path), text).unwrap();
    }
    let imports = imports::of(source.path());
    assert_eq!(tangled(&imports), ["high", "low::a", "low::b"]);
    assert_eq!(
        upward_imports(&imports, "low high")[..2],
        ["low::b imports high", "stray is in no layer"]
    );
}
