//! Numbers the names of tasks, spans, instants and counters, so that no event allocates.

use std::ops::Index;
use std::rc::Rc;

use foldhash::HashMap;

use super::limits::{self, Limit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u32);

impl Name {
    pub const UNNAMED: Self = Self(0);
    /// Stands for every name beyond a limit.
    pub const OTHER: Self = Self(1);
}

#[derive(Debug)]
pub struct Names {
    numbers: HashMap<Rc<str>, Name>,
    texts: Vec<Rc<str>>,
    refused: u64,
}

impl Default for Names {
    fn default() -> Self {
        let texts: Vec<Rc<str>> = vec!["(unnamed)".into(), "(other names)".into()];
        Self {
            numbers: texts.iter().cloned().zip((0..).map(Name)).collect(),
            texts,
            refused: 0,
        }
    }
}

impl Names {
    #[inline]
    pub fn intern(&mut self, text: &str) -> Name {
        match self.numbers.get(text) {
            Some(&name) => name,
            None => self.add(text),
        }
    }

    #[cold]
    fn add(&mut self, text: &str) -> Name {
        if self.texts.len() == limits::NAMES.most {
            self.refused += 1;
            return Name::OTHER;
        }
        let (name, text) = (Name(self.texts.len() as u32), Rc::from(text));
        self.texts.push(Rc::clone(&text));
        self.numbers.insert(text, name);
        name
    }

    pub fn excess(&self) -> (Limit, u64) {
        (limits::NAMES, self.refused)
    }
}

impl Index<Name> for Names {
    type Output = str;

    fn index(&self, name: Name) -> &str {
        &self.texts[name.0 as usize]
    }
}
