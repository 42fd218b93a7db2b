//! Parses the expressions in a profile.
//!
//! ```text
//! condition = value [("==" | "!=") value]
//! value     = sum {"&" sum}
//! sum       = product {("+" | "-") product}
//! product   = term {"*" term}
//! term      = number | "-" term | "(" value ")" | TYPE "(" value ")" | TYPE "[" value "]"
//!           | "arg" N | "result" | "row" | "stack" | "&" SYMBOL | "$" NAME ["(" value {"," value} ")"]
//! ```

use crate::arch;
use crate::expr::{Atom, Condition, Expr, Int, NumberFormat, parse_number};

/// Nesting is bounded, so that no profile can exhaust the stack.
const MAX_DEPTH: u32 = 32;

/// A layout's value may repeat its argument, so each of these levels multiplies the size.
const MAX_LAYOUT_DEPTH: u32 = 3;

/// The most arguments that a probe can name.
pub const MAX_ARGS: u8 = 16;

/// A mistake, and its byte offset in the text.
#[derive(Debug, PartialEq)]
pub struct Mistake {
    pub at: usize,
    pub message: String,
}

pub type Parsed<T> = Result<T, Mistake>;

pub fn fail<T>(at: usize, message: impl Into<String>) -> Parsed<T> {
    let message = message.into();
    Err(Mistake { at, message })
}

/// How a type's name says to read and to show a value.
pub fn type_named(name: &str) -> Option<(Int, NumberFormat)> {
    let bytes = || name[1..].parse::<u8>().ok().map(|bits| bits / 8);
    Some(match name {
        "u8" | "u16" | "u32" | "u64" => (Int::unsigned(bytes()?), NumberFormat::Unsigned),
        "i8" | "i16" | "i32" | "i64" => (Int::signed(bytes()?), NumberFormat::Signed),
        "f32" => (Int::U32, NumberFormat::F32),
        "f64" => (Int::U64, NumberFormat::F64),
        "ptr" => (Int::U64, NumberFormat::Address),
        _ => return None,
    })
}

pub struct Parser<'t> {
    text: &'t str,
    pub at: usize,
    depth: u32,
    layout_depth: u32,
}

impl<'t> Parser<'t> {
    /// Parses the whole of `text`.
    pub fn all<T>(text: &'t str, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let mut parser = Self {
            text,
            at: 0,
            depth: 0,
            layout_depth: 0,
        };
        let parsed = parse(&mut parser)?;
        parser.skip_space();
        if !parser.rest().is_empty() {
            return parser.fail("expected an operator or the end here");
        }
        Ok(parsed)
    }

    pub fn condition(&mut self) -> Parsed<Condition> {
        let (mut value, _) = self.value()?;
        let wants_zero = self.eat("==");
        if wants_zero || self.eat("!=") {
            value = value - self.value()?.0;
        }
        Ok(Condition { value, wants_zero })
    }

    /// A value has the format of its first term.
    pub fn value(&mut self) -> Parsed<(Expr, NumberFormat)> {
        let (mut value, format) = self.sum()?;
        while self.eat("&") {
            let Some(mask) = self.sum()?.0.as_constant() else {
                return self.fail("the mask after `&` must be a number");
            };
            self.deepen()?;
            value = value.and(mask);
        }
        Ok((value, format))
    }

    fn sum(&mut self) -> Parsed<(Expr, NumberFormat)> {
        let (mut sum, format) = self.product()?;
        loop {
            if self.eat("+") {
                sum = sum + self.product()?.0;
            } else if self.eat("-") {
                sum = sum - self.product()?.0;
            } else {
                return Ok((sum, format));
            }
        }
    }

    fn product(&mut self) -> Parsed<(Expr, NumberFormat)> {
        let (mut product, format) = self.term()?;
        while self.eat("*") {
            let (factor, _) = self.term()?;
            product = match (product.as_constant(), factor.as_constant()) {
                (_, Some(by)) => product * by,
                (Some(by), _) => factor * by,
                _ => return self.fail("one side of `*` must be a number"),
            };
        }
        Ok((product, format))
    }

    fn term(&mut self) -> Parsed<(Expr, NumberFormat)> {
        let depth = self.depth;
        self.deepen()?;
        let term = if self.eat("-") {
            (Expr::default() - self.term()?.0, NumberFormat::Signed)
        } else if self.eat("(") {
            self.value_until(")")?
        } else if self.eat("&") {
            let name = self.word("a symbol")?.to_owned();
            (Atom::Symbol(name).into(), NumberFormat::Address)
        } else if self.eat("$") {
            (self.layout_value()?, NumberFormat::Unsigned)
        } else {
            self.named_term()?
        };
        self.depth = depth;
        Ok(term)
    }

    fn layout_value(&mut self) -> Parsed<Expr> {
        let name = self.word("a name")?.to_owned();
        let mut args = Vec::new();
        if self.eat("(") {
            if self.layout_depth == MAX_LAYOUT_DEPTH {
                return self.fail(format!("`$` values nest at most {MAX_LAYOUT_DEPTH} deep"));
            }
            self.layout_depth += 1;
            while args.is_empty() || self.eat(",") {
                args.push(self.value()?.0);
            }
            self.layout_depth -= 1;
            self.expect(")")?;
        }
        Ok(Atom::Layout(name, args).into())
    }

    fn named_term(&mut self) -> Parsed<(Expr, NumberFormat)> {
        let word = self.word("a value, such as `arg0` or `u32[arg0 + 8]`")?;
        if let Some((int, format)) = type_named(word) {
            if self.eat("[") {
                return Ok((self.value_until("]")?.0.load(int), format));
            }
            self.expect("(")?;
            return Ok((self.value_until(")")?.0.cast(int), format));
        }
        let arg = word.strip_prefix("arg").and_then(|n| n.parse().ok());
        let value = match (word, parse_number(word), arg) {
            (_, Some(number), _) => number.into(),
            (_, _, Some(n)) if n < MAX_ARGS => Atom::Arg(n).into(),
            ("result", ..) => Atom::Result.into(),
            ("stack", ..) => arch::stack_pointer(),
            ("row", ..) => Atom::Row.into(),
            _ => {
                self.at -= word.len();
                let last = MAX_ARGS - 1;
                return self.fail(format!(
                    "unknown name `{word}`: use arg0 to arg{last}, result, a number, a type such as u32, or &{word} for a symbol's address"
                ));
            }
        };
        Ok((value, NumberFormat::Unsigned))
    }

    pub fn value_until(&mut self, closer: &str) -> Parsed<(Expr, NumberFormat)> {
        let value = self.value()?;
        self.expect(closer)?;
        Ok(value)
    }

    pub fn word(&mut self, expected: &str) -> Parsed<&'t str> {
        self.skip_space();
        let rest = self.rest();
        let len = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
        let word = &rest[..len.unwrap_or(rest.len())];
        if word.is_empty() {
            return self.fail(format!("expected {expected}"));
        }
        self.at += word.len();
        Ok(word)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        let is_there = self.rest().starts_with(token);
        self.at += if is_there { token.len() } else { 0 };
        is_there
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        match self.eat(token) {
            true => Ok(()),
            false => self.fail(format!("expected `{token}`")),
        }
    }

    pub fn rest(&self) -> &'t str {
        &self.text[self.at..]
    }

    pub fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        fail(self.at, message)
    }

    fn deepen(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return self.fail(format!("expressions nest at most {MAX_DEPTH} deep"));
        }
        Ok(())
    }

    fn skip_space(&mut self) {
        self.at = self.text.len() - self.rest().trim_start().len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_bind_as_documented() {
        let arg = |n| Expr::from(Atom::Arg(n));
        let parsed = Parser::all(
            "i32[arg0 + 4 * u16(arg1) - 0x10] & 0xf0 == -1",
            Parser::condition,
        );
        let address = arg(0) + arg(1).cast(Int::unsigned(2)) * 4 - 16.into();
        let value = address.load(Int::I32).and(0xf0) + 1.into();
        assert_eq!(
            parsed,
            Ok(Condition {
                value,
                wants_zero: true
            })
        );
    }

    #[test]
    fn mistakes_have_a_position() {
        let deep = "(".repeat(1000);
        for (text, at, message) in [
            ("arg0 + argv", 7, "unknown name `argv`"),
            ("u32[arg0", 8, "expected `]`"),
            ("arg0 * arg1", 11, "must be a number"),
            ("arg0 arg1", 5, "expected an operator"),
            ("é", 0, "expected a value"),
            (&deep, 32, "nest at most"),
        ] {
            let mistake = Parser::all(text, Parser::value).unwrap_err();
            assert!(
                mistake.at == at && mistake.message.contains(message),
                "{text}: {mistake:?}"
            );
        }
    }
}
