//! USDT probes: the notes that `<sys/sdt.h>` leaves, and the assembler operands in them.

use object::LittleEndian;
use object::read::elf::SectionHeader;

use super::{Binary, Elf, limits, section};
use crate::arch::x86_64::register_named;
use crate::expr::{Expr, Int};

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

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub value: Expr,
    pub bytes: u8,
    pub is_signed: bool,
    pub is_float: bool,
}

pub(super) fn read_notes(elf: &Elf<'_>) -> Vec<Note> {
    let base = section(elf, ".stapsdt.base").map(|(address, _)| address);
    let mut found = Vec::new();
    for header in elf.elf_section_table().iter() {
        let Ok(Some(mut notes)) = header.notes(LittleEndian, elf.data()) else {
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
    let shifted = |word| {
        Some(u64::from_le_bytes(word))
            .filter(|it| *it != 0)
            .map(|it| it.wrapping_add(shift))
    };
    let mut strings = text.split(|byte| *byte == 0).map(String::from_utf8_lossy);
    Some(Note {
        address: shifted(address)?,
        semaphore: shifted(semaphore),
        provider: strings.next()?.into_owned(),
        name: strings.next()?.into_owned(),
        operands: strings
            .next()?
            .replace(", ", ",")
            .split_whitespace()
            .take(limits::USDT_OPERANDS)
            .map(str::to_owned)
            .collect(),
    })
}

impl Binary {
    /// Parses an operand such as `-4@8(%rbp)`.
    pub fn usdt_argument(&self, operand: &str) -> Result<Argument, String> {
        parse_argument(operand, &|name| self.locate(name))
    }
}

type Locate<'a> = &'a dyn Fn(&str) -> Result<Expr, String>;

pub fn parse_argument(operand: &str, locate: Locate<'_>) -> Result<Argument, String> {
    let has_size = |(size, _): &(&str, &str)| size.trim_matches(['-', 'f']).parse::<u8>().is_ok();
    let (size, place) = operand
        .split_once('@')
        .filter(has_size)
        .unwrap_or(("8", operand));
    let (is_signed, is_float) = (size.starts_with('-'), size.ends_with('f'));
    let Ok(bytes @ (1 | 2 | 4 | 8)) = size.trim_matches(['-', 'f']).parse() else {
        return Err(format!("`{operand}` is not 1, 2, 4 or 8 bytes wide"));
    };
    let int = if is_signed && !is_float {
        Int::signed(bytes)
    } else {
        Int::unsigned(bytes)
    };
    let value = if let Some(immediate) = place.strip_prefix('$') {
        displacement(immediate, locate)?.cast(int)
    } else if place.starts_with('%') && !place.contains(':') {
        register(place)?.cast(int)
    } else {
        memory(place, locate)?.load(int)
    };
    Ok(Argument {
        value,
        bytes,
        is_signed,
        is_float,
    })
}

/// `%fs:displacement(base,index,scale)`, where every part is optional.
fn memory(place: &str, locate: Locate<'_>) -> Result<Expr, String> {
    let (in_thread, place) = place
        .strip_prefix("%fs:")
        .map_or((false, place), |rest| (true, rest));
    let (offset, registers) = place.split_once('(').unwrap_or((place, ""));
    let mut address = displacement(offset, locate)?;
    // A located thread-local already includes the thread pointer; `@tpoff` means its distance.
    let thread_pointer = || Expr::register(tracer_abi::slot::THREAD_POINTER);
    if offset.contains("@tpoff") {
        address = address - thread_pointer();
    }
    if in_thread {
        address = address + thread_pointer();
    }

    let mut parts = registers.trim_end_matches(')').split(',');
    match parts.next().unwrap_or_default() {
        "%rip" if address.as_constant().is_some() => {
            return Err(format!("`{place}` names no symbol to count from"));
        }
        "" | "%rip" => {}
        base => address = address + register(base)?,
    }
    if let Some(index) = parts.next() {
        let scale = number(parts.next().unwrap_or("1")).ok_or("the scale is not a number")?;
        address = address + register(index)? * scale;
    }
    Ok(address)
}

/// Numbers and symbols, joined by `+` and `-`.
fn displacement(text: &str, locate: Locate<'_>) -> Result<Expr, String> {
    let mut sum = Expr::default();
    for term in text
        .replace('-', "+-")
        .split('+')
        .filter(|it| !it.is_empty())
    {
        let word = term.trim_start_matches('-');
        let value = match number(word) {
            Some(number) => number.into(),
            None => locate(word.trim_end_matches("@tpoff"))?,
        };
        sum = if term.starts_with('-') {
            sum - value
        } else {
            sum + value
        };
    }
    Ok(sum)
}

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn register(name: &str) -> Result<Expr, String> {
    let found = name.strip_prefix('%').and_then(register_named);
    found.ok_or_else(|| format!("a probe cannot read the register `{name}`"))
}

#[cfg(test)]
mod tests {
    use tracer_abi::slot::THREAD_POINTER;

    use super::*;

    fn parse(operand: &str) -> Result<Expr, String> {
        let locate = |name: &str| match name {
            "stats" => Ok(Expr::address(0x4000)),
            "t" => Ok(Expr::register(THREAD_POINTER) - 16.into()),
            _ => Err(format!("no {name}")),
        };
        parse_argument(operand, &locate).map(|it| it.value)
    }

    #[test]
    fn every_operand_form_is_understood() {
        let r = Expr::register;
        for (operand, value) in [
            ("8@%rbx", r(3)),
            ("%rbx", r(3)),
            ("-4@%ebp", r(5).cast(Int::I32)),
            ("1@%dil", r(7).cast(Int::unsigned(1))),
            ("-1@%r15b", r(15).cast(Int::signed(1))),
            ("-2@%r13w", r(13).cast(Int::signed(2))),
            ("4f@%edi", r(7).cast(Int::U32)),
            ("-4@$-1", u64::MAX.into()),
            ("4@$-1", 0xffff_ffff.into()),
            ("4@(%r12)", r(12).load(Int::U32)),
            ("8@-80(%rbx)", (r(3) - 80.into()).load(Int::U64)),
            ("-4@(%r8,%r9,4)", (r(8) + r(9) * 4).load(Int::I32)),
            (
                "8@stats(,%rax,8)",
                (Expr::address(0x4000) + r(0) * 8).load(Int::U64),
            ),
            ("-4@40+stats(%rip)", Expr::address(0x4028).load(Int::I32)),
            ("-4@stats+40(%rip)", Expr::address(0x4028).load(Int::I32)),
            (
                "-4@%fs:t@tpoff",
                (r(THREAD_POINTER) - 16.into()).load(Int::I32),
            ),
            ("8@%fs:(%rax)", (r(THREAD_POINTER) + r(0)).load(Int::U64)),
        ] {
            assert_eq!(parse(operand), Ok(value), "{operand}");
        }
    }

    #[test]
    fn a_note_has_a_size_and_a_number_of_operands_at_most() {
        let operands = |count| {
            let content = format!("{:24}p\0n\0{}\0", "", "4@$1 ".repeat(count));
            parse_note(content.as_bytes(), None).map(|it| it.operands.len())
        };
        assert_eq!([12, 1000, 10_000].map(operands), [Some(12), Some(64), None]);
    }

    #[test]
    fn what_cannot_be_read_is_refused() {
        for operand in [
            "8f@%xmm0",
            "1@%ah",
            "16f@(%rax)",
            "4@gone(%rip)",
            "4@8(%rip)",
            "4@%gs:0",
        ] {
            assert!(parse(operand).is_err(), "{operand}");
        }
    }
}
