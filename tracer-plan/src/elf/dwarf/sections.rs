//! Copies a file's DWARF into memory, and expands it if it is compressed.

use std::cell::LazyCell;
use std::io::Read;

use gimli::{DwarfSections, SectionId};
use object::elf::{self, CompressionHeader64};
use object::read::elf::SectionHeader;
use object::{LittleEndian as Le, Object, pod};

use crate::elf::content::Content;
use crate::elf::{OpenError, limits};

/// The lists of where variables are kept are large, and answer none of our questions.
const UNWANTED: [SectionId; 4] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

/// The file that holds the DWARF of `binary`. `debug_file` keeps a separate one.
pub fn holder<'a>(
    binary: &'a Content,
    debug_file: &'a LazyCell<Option<Content>, impl FnOnce() -> Option<Content>>,
) -> Option<&'a Content> {
    let own = Some(binary).filter(|file| are_in(file));
    own.or_else(|| debug_file.as_ref().filter(|file| are_in(file)))
}

fn are_in(content: &Content) -> bool {
    let name = SectionId::DebugInfo.name();
    content.elf().section_by_name(name).is_some()
}

pub fn load(content: &Content) -> Result<DwarfSections<Vec<u8>>, OpenError> {
    let (elf, mut total) = (content.elf(), 0u64);
    let mut admit = |bytes| {
        total = total.saturating_add(bytes);
        limits::DWARF_BYTES.check(total)
    };
    DwarfSections::load(|id| {
        let section = (elf.section_by_name(id.name())).filter(|_| !UNWANTED.contains(&id));
        let Some(header) = section.map(|section| section.elf_section_header()) else {
            return Ok(Vec::new());
        };
        let (start, size) = header.file_range(Le).unwrap_or_default();
        limits::DWARF_BYTES.check(size)?;
        if header.sh_flags(Le) & u64::from(elf::SHF_COMPRESSED) == 0 {
            admit(size)?;
            return content.copy(start, size);
        }
        let stored = content.copy(start, size)?;
        let (header, packed) = pod::from_bytes::<CompressionHeader64<Le>>(&stored)
            .map_err(|()| OpenError::Unsupported("a compressed section has no header"))?;
        admit(header.ch_size.get(Le))?;
        expand(header, packed)
    })
}

fn expand(header: &CompressionHeader64<Le>, packed: &[u8]) -> Result<Vec<u8>, OpenError> {
    let reader: Box<dyn Read> = match header.ch_type.get(Le) {
        elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed)?),
        _ => return Err(OpenError::Unsupported("its compression is unknown")),
    };
    let mut bytes = Vec::new();
    (reader.take(header.ch_size.get(Le))).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn size(sections: &DwarfSections<Vec<u8>>) -> u64 {
    let mut total = 0;
    sections.borrow(|bytes| total += bytes.len() as u64);
    total
}
