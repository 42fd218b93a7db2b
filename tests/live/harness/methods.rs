//! The ways of attaching that this kernel has.

use std::process::Command;
use std::sync::LazyLock;

use procfs::KernelVersion;

use super::TRACER;

pub const MULTI: &str = "--attach-method=multi";
pub const PERF: &str = "--attach-method=perf";

/// The best comes first. It is found by trying, since distributions backport.
pub fn attach_methods() -> Vec<&'static str> {
    static HAS_MULTI: LazyLock<bool> = LazyLock::new(|| {
        let doctor = Command::new(TRACER).arg("doctor").output().unwrap();
        let works = String::from_utf8_lossy(&doctor.stdout).contains("multi links work");
        // Or a fault in the tracer would switch off the tests that could find it.
        let is_old = KernelVersion::current().unwrap() < KernelVersion::new(6, 10, 0);
        assert!(works || is_old, "multi links should work: {doctor:?}");
        works
    });
    HAS_MULTI
        .then_some(MULTI)
        .into_iter()
        .chain([PERF])
        .collect()
}
