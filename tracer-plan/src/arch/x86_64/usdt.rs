//! Parses the operands in a USDT note.
//!
//! The compiler writes each argument as `SIZE@OPERAND`, such as `-4@8(%rbp)`. The size is in bytes,
//! with `-` before it if the value is signed and `f` after it for a float. The operand is in AT&T
//! syntax: `$` begins a constant, `%` a register, and anything else is memory.

use tracer_abi::slot::THREAD_POINTER;

use super::abi::register_named;
use crate::expr::{Expr, Int, NumberFormat, parse_number};
use crate::refusal::{Result, refuse};

/// Gives the address of a symbol.
type Locate<'a> = &'a dyn Fn(&str) -> Result<Expr>;

pub fn usdt_argument(text: &str, locate: Locate<'_>) -> Result<(Expr, NumberFormat)> {
    let bytes_in = |size: &str| size.trim_matches(['-', 'f']).parse::<u8>().ok();
    let sized = text.split_once('@');
    let (size, operand) =
        (sized.filter(|(size, _)| bytes_in(size).is_some())).unwrap_or(("8", text));
    let Some(bytes @ (1 | 2 | 4 | 8)) = bytes_in(size) else {
        refuse!("`{text}` is not 1, 2, 4 or 8 bytes wide");
    };
    let (int, format) = match (size.ends_with('f'), size.starts_with('-')) {
        (true, _) if bytes == 4 => (Int::U32, NumberFormat::F32),
        (true, _) => (Int::unsigned(bytes), NumberFormat::F64),
        (false, true) => (Int::signed(bytes), NumberFormat::Signed),
        (false, false) => (Int::unsigned(bytes), NumberFormat::Unsigned),
    };
    let value = if let Some(immediate) = operand.strip_prefix('$') {
        displacement(immediate, locate)?.cast(int)
    } else if operand.starts_with('%') && !operand.contains(':') {
        register(operand)?.cast(int)
    } else if let Some(in_thread) = operand.strip_prefix("%fs:") {
        address(Expr::register(THREAD_POINTER), in_thread, locate)?.load(int)
    } else {
        address(Expr::default(), operand, locate)?.load(int)
    };
    Ok((value, format))
}

/// Adds `displacement(base,index,scale)`, where every part is optional, to `segment`.
fn address(segment: Expr, operand: &str, locate: Locate<'_>) -> Result<Expr> {
    let (offset, registers) = operand.split_once('(').unwrap_or((operand, ""));
    let mut address = segment + displacement(offset, locate)?;
    // A located thread-local already includes the thread pointer; `@tpoff` means its distance.
    if offset.contains("@tpoff") {
        address = address - Expr::register(THREAD_POINTER);
    }

    let mut parts = registers.trim_end_matches(')').split(',');
    match parts.next().unwrap_or_default() {
        "%rip" if address.as_constant().is_some() => {
            refuse!("`{operand}` names no symbol to count from");
        }
        "" | "%rip" => {}
        base => address = address + register(base)?,
    }
    if let Some(index) = parts.next() {
        let scale = parse_number(parts.next().unwrap_or("1")).ok_or("the scale is not a number")?;
        address = address + register(index)? * scale;
    }
    Ok(address)
}

/// Parses numbers and symbols that are joined by `+` and `-`.
fn displacement(text: &str, locate: Locate<'_>) -> Result<Expr> {
    let (mut sum, terms) = (Expr::default(), text.replace('-', "+-"));
    for term in terms.split('+').filter(|term| !term.is_empty()) {
        let word = term.trim_start_matches('-');
        let value = match parse_number(word) {
            Some(number) => number.into(),
            None => locate(word.trim_end_matches("@tpoff"))?,
        };
        sum = if word == term {
            sum + value
        } else {
            sum - value
        };
    }
    Ok(sum)
}

fn register(name: &str) -> Result<Expr> {
    let found = name.strip_prefix('%').and_then(register_named);
    Ok(found.ok_or_else(|| format!("a probe cannot read the register `{name}`"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(operand: &str) -> Result<Expr> {
        let locate = |name: &str| match name {
            "stats" => Ok(Expr::address(0x4000)),
            "t" => Ok(Expr::register(THREAD_POINTER) - 16.into()),
            _ => Err(format!("no {name}").into()),
        };
        usdt_argument(operand, &locate).map(|(value, _)| value)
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
