//! What the writers of plain files share.

use std::fs::File;
use std::io::{self, BufWriter};

pub type Stream = BufWriter<File>;

/// Writes milliseconds with all their nanoseconds, as StarPU's tools write times.
pub fn write_ms(out: &mut impl io::Write, ns: u64) -> io::Result<()> {
    let mut digits = itoa::Buffer::new();
    out.write_all(digits.format(ns / 1_000_000).as_bytes())?;
    out.write_all(b".")?;
    out.write_all(&digits.format(1_000_000 + ns % 1_000_000).as_bytes()[1..])
}
