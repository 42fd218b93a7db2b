//! Numbers the names of tasks, spans, instants and counters, so that no event allocates.

use std::ops::Index;
use std::sync::Arc;

use foldhash::HashMap;

use super::limits::{self, Limit};

/// More than the bytes in which most chunks list their names.
const GUESSES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u32);

impl Name {
    pub const UNNAMED: Self = Self(0);
    /// Stands for every name beyond a limit.
    pub const OTHER: Self = Self(1);

    /// Names are numbered from 0, as they appear.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct Names {
    numbers: HashMap<Arc<str>, Name>,
    texts: Vec<Arc<str>>,
    /// The name that was last found at an address. A chunk's events borrow each name from one place.
    guesses: Box<[Name; GUESSES]>,
    bytes: usize,
    refused: u64,
}

impl Default for Names {
    fn default() -> Self {
        let texts: Vec<Arc<str>> = vec!["(unnamed)".into(), "(other names)".into()];
        Self {
            numbers: texts.iter().cloned().zip((0..).map(Name)).collect(),
            guesses: Box::new([Name::UNNAMED; GUESSES]),
            texts,
            bytes: 0,
            refused: 0,
        }
    }
}

impl Names {
    #[inline(always)]
    pub fn intern(&mut self, text: &str) -> Name {
        let guess = text.as_ptr().addr() % GUESSES;
        if self[self.guesses[guess]] != *text {
            self.guesses[guess] = self.find(text);
        }
        self.guesses[guess]
    }

    #[inline(never)]
    fn find(&mut self, text: &str) -> Name {
        match self.numbers.get(text) {
            Some(&name) => name,
            None => self.add(text),
        }
    }

    #[cold]
    fn add(&mut self, text: &str) -> Name {
        if self.texts.len() == limits::NAMES.most || self.bytes + text.len() > limits::NAME_BYTES {
            self.refused += 1;
            return Name::OTHER;
        }
        self.bytes += text.len();
        let (name, text) = (Name(self.texts.len() as u32), Arc::from(text));
        self.texts.push(Arc::clone(&text));
        self.numbers.insert(text, name);
        name
    }

    pub fn excess(&self) -> (Limit, u64) {
        (limits::NAMES, self.refused)
    }
}

impl Index<Name> for Names {
    type Output = str;

    #[inline]
    fn index(&self, name: Name) -> &str {
        &self.texts[name.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_text_at_the_same_address_is_another_name() {
        let (mut names, mut text) = (Names::default(), String::from("gemm"));
        let lower = names.intern(&text);
        text.make_ascii_uppercase();
        let upper = names.intern(&text);
        assert_eq!([&names[lower], &names[upper]], ["gemm", "GEMM"]);
        assert_eq!(names.intern("gemm"), lower);
    }
}
