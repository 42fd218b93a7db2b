//! Opens a file, gzipped or not, and tells its format by its first bytes.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use super::coreprof::begins_coreprof;
use super::fxt::begins_fxt;
use super::projections::{begins_log, begins_sts};
use crate::files;

const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];
const HEAD_LEN: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// It is ours or of no known format, which our own reader then says.
    Own,
    Fxt,
    Projections,
    ProjectionsLog,
    Coreprof,
}

impl Format {
    fn of(head: &[u8]) -> Self {
        if begins_fxt(head) {
            Self::Fxt
        } else if begins_coreprof(head) {
            Self::Coreprof
        } else if begins_sts(head) {
            Self::Projections
        } else if begins_log(head) {
            Self::ProjectionsLog
        } else {
            Self::Own
        }
    }

    /// How many bytes gzip may give freely, and how many more for each that it takes. Real traces
    /// shrink 5 to 30 times, and far more than that is a bomb.
    fn most_expansion(self) -> (u64, u64) {
        match self {
            // Its chunks are compressed already, and the two expansions multiply.
            Self::Own => (1 << 20, 20),
            // A run may have thousands.
            Self::ProjectionsLog => (1 << 20, 250),
            _ => (16 << 20, 250),
        }
    }
}

pub struct Input {
    pub format: Format,
    pub is_gzipped: bool,
    /// These are expanded, from the first byte.
    pub bytes: Box<dyn Read>,
}

impl Input {
    pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<Self> {
        let mut file = progress.wrap_read(files::open(path)?);
        let head = take_head(&mut file)?;
        let (is_gzipped, format) = (head.starts_with(&GZIP_MARK), Format::of(&head));
        let bytes = Cursor::new(head).chain(file);
        if !is_gzipped {
            return Ok(Self {
                format,
                is_gzipped,
                bytes: Box::new(bytes),
            });
        }
        let input = BufReader::new(bytes);
        let mut gunzip = Gunzip {
            decoder: MultiGzDecoder::new(Counted { input, taken: 0 }),
            given: 0,
            format,
        };
        let head = take_head(&mut gunzip)?;
        gunzip.format = Format::of(&head);
        Ok(Self {
            format: gunzip.format,
            is_gzipped,
            bytes: Box::new(Cursor::new(head).chain(gunzip)),
        })
    }
}

fn take_head(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    input.take(HEAD_LEN).read_to_end(&mut head)?;
    Ok(head)
}

struct Gunzip<R> {
    decoder: MultiGzDecoder<Counted<R>>,
    given: u64,
    format: Format,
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
        let (free, times) = self.format.most_expansion();
        if self.given > free + times * self.decoder.get_ref().taken {
            return Err(io::Error::other(format!(
                "it expands more than {times} times, which no real trace does. \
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
