//! Lines of text, ended by LF or CRLF, in a buffer that is used again.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

/// A multicast to every PE of the largest run fits.
const LONGEST_LINE: u64 = 1 << 20;

const USUAL_LINE: usize = 4 << 10;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct Lines {
    input: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    pub number: u64,
    /// Whether the latest line had its end. One without may have lost digits.
    pub is_ended: bool,
}

impl Lines {
    pub fn new(input: Box<dyn Read>) -> Self {
        Self {
            input: BufReader::new(input),
            line: Vec::new(),
            number: 0,
            is_ended: true,
        }
    }

    /// The next line that is not blank, trimmed.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        loop {
            self.line.clear();
            let len = ((&mut self.input).take(LONGEST_LINE)).read_until(b'\n', &mut self.line)?;
            self.number += 1;
            self.is_ended = self.line.ends_with(b"\n");
            if len == 0 {
                return Ok(None);
            } else if self.number == 1 && self.line.trim_ascii().contains(&b'\r') {
                let what = "its lines end in CR alone. Convert them, as with `tr '\\r' '\\n'`";
                return Err(io::Error::new(ErrorKind::InvalidData, what));
            } else if len as u64 == LONGEST_LINE {
                let what = format!("line {} is longer than 1 MiB", self.number);
                return Err(io::Error::new(ErrorKind::InvalidData, what));
            } else if !self.line.trim_ascii().is_empty() {
                return Ok(Some(trim(&self.line)));
            }
        }
    }

    /// Gives back the room of a long line, for when many files are open at once.
    pub fn shrink(&mut self) {
        self.line.clear();
        self.line.shrink_to(USUAL_LINE);
    }
}

pub fn trim(line: &[u8]) -> &[u8] {
    (line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)).trim_ascii()
}
