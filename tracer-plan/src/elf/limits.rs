//! What an ELF file may ask of the tracer. `docs/functions.md` states each of these.

use super::OpenError;

/// A file that exceeds one of these is not read.
pub struct Limit {
    pub most: u64,
    excess: &'static str,
}

const fn limit(most: u64, excess: &'static str) -> Limit {
    Limit { most, excess }
}

pub const SEGMENTS: Limit = limit(256, "it has over 256 segments");
pub const SECTIONS: Limit = limit(16_384, "it has over 16,384 sections");
pub const LOADED_BYTES: Limit = limit(4 << 30, "it loads over 4 GiB");
pub const CODE_BYTES: Limit = limit(1 << 30, "it has over 1 GiB of code");
pub const TABLE_BYTES: Limit = limit(
    1 << 30,
    "it has over 1 GiB of symbols, relocations and notes",
);
pub const CHECKSUMMED_BYTES: Limit = limit(4 << 30, "it is over 4 GiB, and has no build id");
pub const EMBEDDED_BYTES: Limit = limit(256 << 20, "it expands to over 256 MiB");
pub const DWARF_BYTES: Limit = limit(512 << 20, "it is over 512 MiB");

/// Source lines are kept for this much DWARF, of all binaries together.
pub const ALL_DWARF_BYTES: u64 = 1 << 30;

/// Segments end below this, as user space does, so that no sum of addresses overflows.
pub const ADDRESS: u64 = 1 << 57;

pub const NAME_BYTES: usize = 64 << 10;
pub const BUILD_ID_BYTES: usize = 256;

/// Symbols may share one string, so their names can add up to more than the file holds: this many
/// times as much, and this much in all.
pub const NAME_SHARING: u64 = 16;
pub const ALL_NAME_BYTES: u64 = 2 << 30;

/// A mangled name can refer to its own parts, and so double with every few letters.
pub const DEMANGLED_BYTES: usize = 16 << 10;

/// How many parts of a C++ name may each double the time to demangle it.
pub const AMBIGUITIES: usize = 16;

pub const FUNCTION_BYTES: u64 = 16 << 20;

/// How many other functions may begin inside a function. Each is decoded on its own.
pub const INNER_FUNCTIONS: usize = 32;

pub const USDT_NOTE_BYTES: usize = 16 << 10;
pub const USDT_OPERANDS: usize = 64;

impl Limit {
    pub fn check(&self, amount: u64) -> Result<(), OpenError> {
        if amount > self.most {
            return Err(OpenError::OverLimit(self.excess));
        }
        Ok(())
    }
}

/// Notes lie inside segments, so a few bytes count twice. Beyond that, a small file could pass for
/// a huge one.
pub fn sum_of_sizes(file_len: u64) -> Limit {
    let most = file_len.saturating_mul(2);
    limit(most, "its sections or segments overlap")
}
