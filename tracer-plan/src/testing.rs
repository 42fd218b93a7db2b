//! Assembles small binaries for tests.

use std::process::Command;

use crate::arch::Binary;
pub use crate::arch::{RAX, RSP};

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
