//! An ELF file of x86-64 code, with the answers that take its instructions as well as its tables.

use std::fmt;
use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use iced_x86::Instruction;
use object::{Architecture, Object};
use tracer_abi::slot::THREAD_POINTER;

use super::abi::RELOCATION_TYPES;
use super::accessor::Accessor;
use super::branches::Branches;
use super::decode::{BranchTarget, instruction_at, is_nop, target};
use super::usdt::usdt_argument;
use crate::descriptor::open_regular;
use crate::elf::{ElfFile, OpenError, Symbol, SymbolKind, usdt};
use crate::expr::{Expr, Int, NumberFormat};
use crate::refusal::{Result, refuse};

/// A program or a library. Each index is built when it is first needed.
pub struct Binary {
    elf: ElfFile,
    branches: OnceLock<Branches>,
    usdt_notes: OnceLock<Vec<usdt::Note>>,
    accessors: Mutex<HashMap<u64, Accessor>>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Self::new(open_regular(path)?, path.canonicalize()?, "/".into())
    }

    /// Reads a file that a process knows as `path`, under its own `root` directory.
    pub fn new(file: File, path: PathBuf, root: PathBuf) -> Result<Self, OpenError> {
        let elf = ElfFile::new(file, path, root, RELOCATION_TYPES)?;
        if elf.content.elf().architecture() != Architecture::X86_64 {
            return Err(OpenError::Unsupported("it is not x86-64 code"));
        }
        Ok(Self {
            elf,
            branches: OnceLock::new(),
            usdt_notes: OnceLock::new(),
            accessors: Mutex::default(),
        })
    }

    pub(crate) fn branches(&self) -> &Branches {
        self.branches.get_or_init(|| Branches::scan(self))
    }

    pub(crate) fn accessor(&self, entry: u64) -> Accessor {
        let mut known = (self.accessors.lock()).unwrap_or_else(PoisonError::into_inner);
        let explore = || Accessor::explore(self, entry);
        known.entry(entry).or_insert_with(explore).clone()
    }

    pub fn usdt_notes(&self) -> &[usdt::Note] {
        self.usdt_notes.get_or_init(|| {
            // A linker that discards a function may keep its notes, which then point anywhere.
            let is_probe =
                |at| self.is_code(at) && instruction_at(self, at).as_ref().is_some_and(is_nop);
            let mut notes = usdt::read_notes(&self.content);
            notes.retain(|note| is_probe(note.address));
            notes
        })
    }

    pub(crate) fn usdt_argument(&self, operand: &str) -> Result<(Expr, NumberFormat)> {
        usdt_argument(operand, &|name| self.locate(name))
    }

    /// Where the variable or function `name` is at run time, for the thread that asks.
    pub(crate) fn locate(&self, name: &str) -> Result<Expr> {
        let mut found = self.symbols().named(name);
        let Some(symbol) = found.next() else {
            refuse!("{self} has no symbol `{name}`");
        };
        if found.any(|other| other.address != symbol.address) {
            refuse!("{self} has several symbols named `{name}`");
        }
        if symbol.kind == SymbolKind::ThreadLocal {
            let Some(size) = self.program_tls_size else {
                refuse!(
                    "`{name}` is thread-local in a library, where only the loader knows its place"
                );
            };
            // The program's block ends at the thread pointer.
            return Ok(Expr::register(THREAD_POINTER) + symbol.address.wrapping_sub(size).into());
        }
        // A program may hold the live copy of a library's variable. The library's own slot knows.
        Ok(match self.relocations().slots_of(name).min() {
            Some(slot) if symbol.kind == SymbolKind::Data => Expr::address(slot).load(Int::U64),
            _ => Expr::address(symbol.address),
        })
    }

    /// Does as [`ElfFile::describe`] does, except that a body which clang has outlined under a name
    /// such as `.omp_task_entry..7` gets the name of the function that it came from in front.
    pub fn describe_body(&self, address: u64) -> String {
        let is_outlined = |symbol: &&Symbol| symbol.linker_name.starts_with(".omp");
        let user = |body: &&Symbol| {
            let mut takers = self.branches().takers(body.address);
            takers.find_map(|taker| self.symbols().containing(taker))
        };
        let first = self.symbols().containing(address).filter(is_outlined);
        let mut users = std::iter::successors(first, user).take(16);
        let source = users.find(|function| !is_outlined(function));
        let prefix = source.map(|function| function.name().readable());
        prefix.unwrap_or_default() + &self.describe(address)
    }

    /// The calls and jumps to `address`, or through it if it is a slot.
    pub(crate) fn branches_to(&self, address: u64) -> impl Iterator<Item = Instruction> {
        let sources = self.branches().sources(address);
        sources.filter_map(|source| instruction_at(self, source))
    }

    /// This binary's calls and tail calls of the function `name`, wherever that is defined.
    pub fn calls_of(&self, name: &str) -> Vec<Instruction> {
        let mut targets = Vec::from_iter(self.symbols().functions(name));
        for slot in self.relocations().slots_of(name) {
            targets.push(slot);
            // A stub is entered at its jump, or at the 4-byte `endbr64` before it.
            let stubs = (self.branches().sources(slot)).filter(|jump| self.is_linkage_table(*jump));
            targets.extend(stubs.flat_map(|jump| [jump, jump.wrapping_sub(4)]));
        }
        let is_call = |branch: &Instruction| match target(self, branch) {
            Some(BranchTarget::Address(address)) => {
                let own = self.function_range(address).unwrap_or_default();
                let loops = !branch.is_call_near() && own.contains(&branch.ip());
                !loops && !self.is_linkage_table(address)
            }
            Some(BranchTarget::Import(import)) => {
                import == name && !self.is_linkage_table(branch.ip())
            }
            None => false,
        };
        let branches = targets.iter().flat_map(|target| self.branches_to(*target));
        branches.filter(is_call).collect()
    }

    /// The addresses of the instructions that take that of a string which begins with `start`.
    pub(crate) fn uses_of_string(&self, start: &str) -> Vec<u64> {
        let segments = self.segments.iter().map(|segment| segment.addresses.start);
        let strings = segments.flat_map(|segment| {
            let offsets = memchr::memmem::find_iter(self.bytes_from(segment), start);
            offsets.map(move |offset| segment + offset as u64)
        });
        Vec::from_iter(strings.flat_map(|string| self.branches().takers(string)))
    }
}

impl Deref for Binary {
    type Target = ElfFile;

    fn deref(&self) -> &ElfFile {
        &self.elf
    }
}

impl fmt::Display for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file_name())
    }
}
