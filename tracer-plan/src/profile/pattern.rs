//! Globs for the names of functions, probes and binaries.

use std::fmt;

use wildmatch::WildMatch;

use crate::elf::{Binary, FunctionPart, Symbol};

/// A name in which `*` and `?` are wildcards.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    glob: WildMatch,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            glob: WildMatch::new(text),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, name: &str) -> bool {
        self.glob.matches(name)
    }

    /// By path, by file name, or by a start such as `libc` for `libc.so.6`.
    pub fn matches_binary(&self, binary: &Binary) -> bool {
        let name = binary.file_name();
        let is_start = name
            .strip_prefix(&self.text)
            .is_some_and(|rest| rest.starts_with(['.', '-']));
        let is_path = || {
            let resolved = std::fs::canonicalize(&self.text);
            self.matches(&binary.path().to_string_lossy())
                || resolved.is_ok_and(|it| it == binary.path())
        };
        is_start || self.matches(&name) || self.text.contains('/') && is_path()
    }

    /// The functions that match, each address once, with the name to record each under.
    pub fn functions<'b>(&self, binary: &'b Binary) -> Vec<(&'b Symbol, String)> {
        let code = || binary.symbols().all().iter().filter(|it| it.is_code());
        // `operator*` and `f(char*)` mean themselves, if they exist.
        let mut found: Vec<_> = code()
            .filter_map(|it| self.label(it, |name| name == self.text))
            .collect();
        if found.is_empty() && self.text.contains(['*', '?']) {
            found = code()
                .filter_map(|it| self.label(it, |name| self.matches(name)))
                .collect();
        }
        found.dedup_by_key(|(symbol, _)| symbol.address);
        found
    }

    fn label<'b>(
        &self,
        symbol: &'b Symbol,
        is_match: impl Fn(&str) -> bool,
    ) -> Option<(&'b Symbol, String)> {
        let name = symbol.name();
        let label = match name.part {
            FunctionPart::Cold => return None,
            _ if *symbol.linker_name == self.text => self.text.clone(),
            // Its head has counted the call already.
            FunctionPart::Tail => return None,
            _ if is_match(name.stem) => name.readable(),
            _ if !self.may_be_inside(name.stem) => return None,
            _ if self.text.contains('(') && is_match(&name.with_parameters()) => {
                name.with_parameters()
            }
            _ => Some(name.readable()).filter(|it| is_match(it))?,
        };
        Some((symbol, label))
    }

    /// Spares demangling every symbol: a plain identifier stands in its mangled name as it is.
    fn may_be_inside(&self, linker_name: &str) -> bool {
        let is_identifier = self
            .text
            .bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'_');
        linker_name.starts_with('_') && (!is_identifier || linker_name.contains(&self.text))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
