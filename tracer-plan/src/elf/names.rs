//! What a linker name says: the function that it belongs to, and which part of it.
//!
//! An optimiser copies and splits functions, and marks each result with a suffix, as in
//! `f.isra.0.cold`. What precedes the suffixes may be mangled, for C++ or for Rust.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

use super::limits::{AMBIGUITIES, DEMANGLED_BYTES};

#[derive(Clone, Copy, Debug)]
pub struct SymbolName<'a> {
    /// The linker name without the suffixes that an optimiser added.
    pub stem: &'a str,
    pub part: FunctionPart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionPart {
    Whole,
    /// A copy for some callers, whose arguments the compiler has rearranged.
    Clone,
    /// The function's tail, called from its head.
    Tail,
    /// Its unlikely blocks, which are jumped to and never called.
    Cold,
}

/// A name with several suffixes is the part that comes first here.
const SUFFIXES: [(&str, FunctionPart); 9] = [
    (".cold", FunctionPart::Cold),
    (".part", FunctionPart::Tail),
    (".constprop", FunctionPart::Clone),
    (".isra", FunctionPart::Clone),
    (".specialized", FunctionPart::Clone),
    (".llvm", FunctionPart::Whole),
    (".lto_priv", FunctionPart::Whole),
    (".localalias", FunctionPart::Whole),
    (".__uniq", FunctionPart::Whole),
];

impl<'a> SymbolName<'a> {
    pub fn new(linker_name: &'a str) -> Self {
        let (mut stem, mut part) = (linker_name, FunctionPart::Whole);
        if linker_name.contains('.') {
            for (suffix, marked) in SUFFIXES.into_iter().rev() {
                let next_byte = |at| linker_name.as_bytes().get(at + suffix.len());
                let mut starts = linker_name.match_indices(suffix).map(|(at, _)| at);
                if let Some(at) = starts.find(|&at| matches!(next_byte(at), None | Some(b'.'))) {
                    (stem, part) = (&stem[..at.min(stem.len())], marked);
                }
            }
        }
        Self { stem, part }
    }

    pub fn is_mangled(&self) -> bool {
        self.stem.starts_with("_Z") || self.stem.starts_with("_R")
    }

    /// If this is a function through which a C++ coroutine is resumed or destroyed, gives the linker
    /// name of the coroutine, and the suffix that tells this part from it.
    pub fn coroutine_part(&self) -> Option<(&'a str, &'static str)> {
        let (head, suffix) = self.stem.rsplit_once('.').filter(|_| self.is_mangled())?;
        let suffix = match suffix {
            "actor" | "resume" => ".resume",
            "destroy" | "cleanup" => ".destroy",
            _ => return None,
        };
        // gcc names it as a function of the coroutine's frame, whose type is named after the
        // coroutine. Like any name in a mangled one, that follows its own length.
        let Some(head) = head.strip_suffix(".Frame") else {
            return Some((head, suffix));
        };
        let mut splits = head.match_indices("_Z").map(|(at, _)| head.split_at(at));
        let is_counted = |(before, name): &(&str, &str)| {
            before.ends_with(&(name.len() + ".Frame".len()).to_string())
        };
        Some((
            splits.find(is_counted).map_or(head, |(_, name)| name),
            suffix,
        ))
    }

    /// Gives the name as the source has it, without parameters or Rust's hash.
    pub fn readable(&self) -> String {
        self.demangled(DemangleOptions::new().no_params().no_return_type())
    }

    /// Includes a C++ function's parameters, which tell overloads apart.
    pub fn with_parameters(&self) -> String {
        self.demangled(DemangleOptions::new().no_return_type())
    }

    fn demangled(&self, options: DemangleOptions) -> String {
        let (stem, suffix) = self.coroutine_part().unwrap_or((self.stem, ""));
        let demangled = Self { stem, ..*self }.try_demangle(options);
        demangled.map_or_else(|| self.stem.to_owned(), |name| name + suffix)
    }

    fn try_demangle(&self, options: DemangleOptions) -> Option<String> {
        if !self.stem.starts_with('_') || self.stem.len() > DEMANGLED_BYTES {
            return None;
        }
        let mut text = Demangled(String::new());
        // Rust's older names are also valid C++ names, so Rust is asked first.
        if let Ok(rust) = rustc_demangle::try_demangle(self.stem) {
            write!(text, "{rust:#}").ok()?;
        } else if self.stem.starts_with("_Z") && ambiguities(self.stem) <= AMBIGUITIES {
            let symbol = cpp_demangle::Symbol::new(self.stem).ok()?;
            symbol.structured_demangle(&mut text, &options).ok()?;
        } else {
            return None;
        }
        Some(text.0)
    }
}

/// Leaves out the tags, such as `[abi:cxx11]`, that a compiler adds to a name for its result's type.
pub fn without_abi_tags(readable: &str) -> String {
    let mut parts = readable.split("[abi:");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once(']').map_or(part, |(_, after)| after));
    std::iter::once(first).chain(rest).collect()
}

/// Counts the parts that the demangler may read twice, and that double its time when they nest:
/// `new` and `delete` in an expression, and a template parameter with arguments (`T_I`, `T0_I`,
/// ...) in a conversion operator. The same letters in an identifier count too, which errs on the
/// safe side.
fn ambiguities(mangled: &str) -> usize {
    let is_operator = |pair: &&[u8]| matches!(*pair, b"nw" | b"na" | b"dl" | b"da");
    let operators = mangled.as_bytes().windows(2).filter(is_operator);
    let (_, conversion) = mangled.split_once("cv").unwrap_or_default();
    let has_arguments = |rest: &&str| rest.trim_start_matches(char::is_numeric).starts_with("_I");
    operators.count() + conversion.split('T').skip(1).filter(has_arguments).count()
}

/// Stops the demangler at the limit.
struct Demangled(String);

impl Write for Demangled {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        let fits = self.0.len() <= DEMANGLED_BYTES;
        fits.then_some(()).ok_or(fmt::Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_split_and_demangled() {
        for (linker_name, readable, part) in [
            ("f", "f", FunctionPart::Whole),
            ("main.partition", "main.partition", FunctionPart::Whole),
            ("f.constprop.0.isra.0", "f", FunctionPart::Clone),
            ("f.part.0.constprop.1", "f", FunctionPart::Tail),
            ("_ZN2ns4workEi.isra.0.cold", "ns::work", FunctionPart::Cold),
            (
                "_ZN4pool3run17h0123456789abcdefE.llvm.42",
                "pool::run",
                FunctionPart::Whole,
            ),
        ] {
            let name = SymbolName::new(linker_name);
            assert_eq!((&*name.readable(), name.part), (readable, part));
        }
        assert_eq!(
            SymbolName::new("_ZN2ns4workEi").with_parameters(),
            "ns::work(int)"
        );
    }

    #[test]
    fn a_name_that_explodes_or_nests_without_end_stays_mangled() {
        // Each parameter is `p<T, T>` of the one before.
        let doubling = |count| {
            let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().take(count);
            let parameters = String::from_iter(digits.map(|n| format!("S_IS{n}_S{n}_E")));
            format!("_Z1f1pIiiE{parameters}")
        };
        assert_eq!(
            SymbolName::new(&doubling(1)).with_parameters(),
            "f(p<int, int>, p<p<int, int>, p<int, int> >)"
        );
        assert_eq!(
            SymbolName::new("_ZN1acvT_IiEEv").readable(),
            "a::operator int<int>"
        );
        for name in [
            doubling(36),
            format!("_Z1f{}i", "P".repeat(10_000)),
            format!("_Z{}", "cvT_I".repeat(29)),
            format!("_Z1fIX{}", "nw".repeat(40)),
            format!("_Z1fIX{}", "dadl".repeat(20)),
        ] {
            assert_eq!(SymbolName::new(&name).with_parameters(), name);
        }
    }
}
