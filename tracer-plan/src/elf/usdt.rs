//! The notes that describe USDT probes.
//!
//! `<sys/sdt.h>` compiles a probe to one `nop`, and adds a note with its address, its name, and the
//! assembler operand that holds each argument there. `arch` parses those operands.

use object::LittleEndian;
use object::read::elf::SectionHeader;

use super::content::Content;
use super::limits;

const NT_STAPSDT: u32 = 3;

/// One site of a probe. An inlined probe has several.
#[derive(Clone, Debug)]
pub struct Note {
    pub provider: String,
    pub name: String,
    pub address: u64,
    /// A counter that the program tests before it prepares the arguments.
    pub semaphore: Option<u64>,
    pub operands: Vec<String>,
}

impl Note {
    pub fn label(&self) -> String {
        format!("{}:{}", self.provider, self.name)
    }
}

pub(crate) fn read_notes(content: &Content) -> Vec<Note> {
    let base = content.section(".stapsdt.base").map(|(address, _)| address);
    let mut found = Vec::new();
    for header in content.elf().elf_section_table().iter() {
        let Ok(Some(mut notes)) = header.notes(LittleEndian, content) else {
            continue;
        };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == b"stapsdt" && note.n_type(LittleEndian) == NT_STAPSDT {
                found.extend(parse_note(note.desc(), base));
            }
        }
    }
    found
}

pub fn parse_note(content: &[u8], base: Option<u64>) -> Option<Note> {
    if content.len() > limits::USDT_NOTE_BYTES {
        return None;
    }
    let (words, text) = content.split_at_checked(24)?;
    let &[address, stated_base, semaphore] = words.as_chunks().0 else {
        return None;
    };
    // Prelinking moves the sections but not the notes.
    let shift = base.map_or(0, |base| base.wrapping_sub(u64::from_le_bytes(stated_base)));
    let shifted = |word| match u64::from_le_bytes(word) {
        0 => None,
        address => Some(address.wrapping_add(shift)),
    };
    let mut strings = text.split(|byte| *byte == 0).map(String::from_utf8_lossy);
    let (provider, name) = (strings.next()?, strings.next()?);
    let operands = strings.next()?.replace(", ", ",");
    let operands = operands.split_whitespace().take(limits::USDT_OPERANDS);
    Some(Note {
        address: shifted(address)?,
        semaphore: shifted(semaphore),
        provider: provider.into_owned(),
        name: name.into_owned(),
        operands: operands.map(str::to_owned).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_has_a_size_and_a_number_of_operands_at_most() {
        let operands = |count| {
            let content = format!("{:24}p\0n\0{}\0", "", "4@$1 ".repeat(count));
            parse_note(content.as_bytes(), None).map(|note| note.operands.len())
        };
        assert_eq!([12, 1000, 10_000].map(operands), [Some(12), Some(64), None]);
    }
}
