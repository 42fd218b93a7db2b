//! Reads the `ident_t` that clang passes first to each of libomp's entry points.
//!
//! It points to a string such as `;lu.c;solve;88;1;;`, which is ordinary data and so survives
//! stripping. Without `-g` the string is `;unknown;unknown;0;0;;`.

use trace_format::definition::Location;

use super::names;
use crate::elf::ElfFile;

/// The pointer follows four 32-bit fields.
const STRING_OFFSET: u64 = 16;

pub fn read(binary: &ElfFile, ident: u64) -> Option<Location> {
    let string = binary.constant_string(binary.pointer_at(ident.checked_add(STRING_OFFSET)?)?)?;
    let fields = str::from_utf8(string).ok()?.strip_prefix(';')?;
    // Only the file's name can hold a semicolon.
    let mut fields = fields.strip_suffix(";;")?.rsplitn(4, ';').skip(1);
    let line = fields.next()?.parse().ok().filter(|line| *line > 0)?;
    Some(Location {
        function: names::shortened(fields.next()?),
        file: Some(fields.next()?.to_owned()),
        line: Some(line),
    })
}
