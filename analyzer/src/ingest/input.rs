//! Opens a file, gzipped or not, and tells its format by its first bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use super::{coreprof, fxt, projections};

const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];
const HEAD_LEN: u64 = 64;

/// Real traces shrink 5 to 30 times. Beyond a first allowance, far more than that is a bomb.
const MOST_EXPANSION: u64 = 250;
const FREE_EXPANSION: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// Or none that is known, which our own reader then says.
    Own,
    Fxt,
    Projections,
    ProjectionsLog,
    Coreprof,
}

pub struct Input {
    pub format: Format,
    pub is_gzipped: bool,
    /// Expanded, from the first byte.
    pub bytes: Box<dyn Read>,
}

impl Input {
    pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<Self> {
        let (mut head, mut bytes) = peek(progress.wrap_read(File::open(path)?))?;
        let is_gzipped = head.starts_with(&GZIP_MARK);
        if is_gzipped {
            let input = BufReader::new(bytes);
            (head, bytes) = peek(Gunzip {
                decoder: MultiGzDecoder::new(Counted { input, taken: 0 }),
                given: 0,
            })?;
        }
        let format = if fxt::begins(&head) {
            Format::Fxt
        } else if coreprof::begins(&head) {
            Format::Coreprof
        } else {
            projections::format_of(&head).unwrap_or(Format::Own)
        };
        Ok(Self {
            format,
            is_gzipped,
            bytes,
        })
    }
}

fn peek(mut input: impl Read + 'static) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_LEN).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}

/// Whether an error means that the rest of a gzipped file is cut off or spoiled. What came before
/// it can be used.
pub fn is_damage(error: &io::Error) -> bool {
    error.kind() == ErrorKind::InvalidData
}

struct Gunzip<R> {
    decoder: MultiGzDecoder<Counted<R>>,
    given: u64,
}

impl<R: BufRead> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damage = |what| io::Error::new(ErrorKind::InvalidData, what);
        let len = (self.decoder.read(buffer)).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => damage("its gzip stream is cut short"),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                damage("its gzip stream is damaged")
            }
            _ => error,
        })?;
        self.given += len as u64;
        if self.given > FREE_EXPANSION + MOST_EXPANSION * self.decoder.get_ref().taken {
            return Err(io::Error::other(format!(
                "it expands more than {MOST_EXPANSION} times, which no real trace does. \
                 If you trust it, gunzip it first"
            )));
        }
        Ok(len)
    }
}

struct Counted<R> {
    input: R,
    taken: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (self.input.read(buffer)).inspect(|&len| self.taken += len as u64)
    }
}

impl<R: BufRead> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf()
    }

    fn consume(&mut self, len: usize) {
        self.taken += len as u64;
        self.input.consume(len);
    }
}
