//! Puts the lines of several files in one order of time, which Paje demands.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::mem;
use std::path::PathBuf;

use super::stream::Stream;
use crate::files::{Reopened, Staging};

/// Scratch files, each with lines in the order of their second word, which is a time.
pub struct Parts<'a> {
    /// What is written here comes before all the parts.
    pub whole: Stream,
    staging: &'a Staging,
    paths: Vec<PathBuf>,
}

impl<'a> Parts<'a> {
    /// Takes `out` for the whole, and leaves the first part in its place.
    pub fn divert(out: &mut Stream, staging: &'a Staging) -> io::Result<Self> {
        let first = staging.scratch()?;
        let whole = mem::replace(out, BufWriter::new(File::create(&first)?));
        let paths = vec![first];
        Ok(Self {
            whole,
            staging,
            paths,
        })
    }

    pub fn begin_next(&mut self, out: &mut Stream) -> io::Result<()> {
        let next = self.paths.push_mut(self.staging.scratch()?);
        mem::replace(out, BufWriter::new(File::create(next)?)).flush()
    }

    pub fn merge(mut self) -> io::Result<()> {
        let count = self.paths.len();
        let mut parts = Vec::from_iter(
            self.paths
                .into_iter()
                .map(|path| BufReader::new(Reopened::new(path))),
        );
        let mut next = |part: usize, mut line: String| {
            line.clear();
            parts[part].read_line(&mut line)?;
            let digits = line
                .split(' ')
                .nth(1)
                .unwrap_or_default()
                .bytes()
                .filter(u8::is_ascii_digit);
            let time_ns = digits.fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
            io::Result::Ok((!line.is_empty()).then_some(Reverse((time_ns, part, line))))
        };
        let mut heads = BinaryHeap::new();
        for part in 0..count {
            heads.extend(next(part, String::new())?);
        }
        while let Some(Reverse((_, part, line))) = heads.pop() {
            self.whole.write_all(line.as_bytes())?;
            heads.extend(next(part, line)?);
        }
        self.whole.flush()
    }
}
