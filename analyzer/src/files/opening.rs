//! Opens inputs, of which thousands may be read side by side.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::reopened::Reopened;

/// This many inputs keep a descriptor, so that they can be renamed while they are read.
const MOST_HELD: usize = 16;

/// Its count of references is that of those inputs, and one more.
static HELD: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

struct Held {
    file: File,
    _token: Arc<()>,
}

impl Read for Held {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let (file, _token) = (File::open(path)?, Arc::clone(&HELD));
    Ok(
        match Arc::strong_count(&HELD) > MOST_HELD + 1 && file.metadata()?.is_file() {
            true => Box::new(Reopened::new(path.into())),
            false => Box::new(Held { file, _token }),
        },
    )
}
