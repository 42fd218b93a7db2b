//! An ELF file, and what can be learnt from it without running it.
//!
//! An *address* here is the one that the file states. The kernel wants a file offset, and a process
//! adds its load bias; neither appears in this module under another name.

mod content;
mod debug_file;
mod frames;
pub(crate) mod limits;
mod names;
mod relocations;
mod symbols;
#[cfg(test)]
mod tests;
pub mod usdt;

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::ensure;
use foldhash::HashMap;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, LittleEndian, Object, ObjectSection, elf};

use self::content::Content;
use self::frames::Frames;
pub use self::names::{FunctionPart, SymbolName};
use self::relocations::Relocations;
pub use self::symbols::{Symbol, SymbolKind, Symbols};
use crate::arch::x86_64::{Accessor, Branches};
use crate::expr::{Expr, Int};

pub(crate) type Elf<'a> = ElfFile64<'a, LittleEndian, &'a Content>;

/// An x86-64 program or library. Each index is built when it is first needed.
pub struct Binary {
    file: Arc<File>,
    content: Content,
    /// As the process knows it. The file may since have been replaced.
    path: PathBuf,
    /// The process's root directory, under which its debug files lie.
    root: PathBuf,
    pub(crate) segments: Vec<Segment>,
    /// Where the last segment ends in memory.
    end: u64,
    linkage_tables: Vec<Range<u64>>,
    is_program: bool,
    /// The size of the thread-local block, which ends at the thread pointer, in a program.
    program_tls_size: Option<u64>,
    symbols: OnceLock<Symbols>,
    frames: OnceLock<Frames>,
    relocations: OnceLock<Relocations>,
    branches: OnceLock<Branches>,
    usdt_notes: OnceLock<Vec<usdt::Note>>,
    accessors: Mutex<HashMap<u64, Accessor>>,
}

/// Why a file is not read as a binary.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Unsupported(crate::Refusal),
    #[error(transparent)]
    OverLimit(crate::Refusal),
}

/// The part of a loadable segment that is in the file.
pub(crate) struct Segment {
    pub(crate) addresses: Range<u64>,
    file_offset: u64,
    pub(crate) flags: u32,
}

impl Binary {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = debug_file::open_regular(path)?;
        Self::read(file, path.canonicalize()?, "/".into())
    }

    /// For a file that a process has mapped. Many of those are no binaries.
    pub fn new(file: File, path: PathBuf, root: PathBuf) -> Result<Self, OpenError> {
        Self::read(file, path, root).map_err(|error| match error.is::<limits::Exceeded>() {
            true => OpenError::OverLimit(error.to_string().into()),
            false => OpenError::Unsupported(error.to_string().into()),
        })
    }

    /// The parts that could not be read since the last call. Any lookup may add one.
    pub fn take_warnings(&self) -> Vec<String> {
        self.content.warnings.take()
    }

    fn read(file: File, path: PathBuf, root: PathBuf) -> anyhow::Result<Self> {
        let file = Arc::new(file);
        let content =
            Content::of_file(path.display().to_string(), file.clone(), Default::default())?;
        let elf = content.elf();
        ensure!(
            elf.architecture() == Architecture::X86_64,
            "it is not x86-64 code"
        );

        let endian = LittleEndian;
        let headers = |kind| {
            elf.elf_program_headers()
                .iter()
                .filter(move |it| it.p_type(endian) == kind)
        };
        let segments = headers(elf::PT_LOAD).filter_map(|header| {
            let (file_offset, size) = header.file_range(endian);
            let start = header.p_vaddr(endian);
            let end = start.checked_add(size).filter(|it| *it < limits::ADDRESS)?;
            let is_in_file = content.declares(&(file_offset..file_offset.checked_add(size)?));
            is_in_file.then(|| Segment {
                addresses: start..end,
                file_offset,
                flags: header.p_flags(endian),
            })
        });
        let is_program = elf.kind() == object::ObjectKind::Executable
            || headers(elf::PT_INTERP).next().is_some() && !has_soname(&elf);
        let program_tls_size = headers(elf::PT_TLS)
            .next()
            .filter(|_| is_program)
            .and_then(|tls| {
                let start = tls.p_vaddr(endian);
                let end = start.checked_add(tls.p_memsz(endian))?;
                Some(end.checked_next_multiple_of(tls.p_align(endian).max(1))? - start)
            });
        let linkage_tables = [".plt", ".plt.sec", ".plt.got", ".iplt"]
            .into_iter()
            .filter_map(|name| {
                let table = elf.section_by_name(name)?;
                Some(table.address()..table.address().checked_add(table.size())?)
            });
        Ok(Self {
            segments: segments.collect(),
            end: headers(elf::PT_LOAD)
                .map(|it| it.p_vaddr(endian).saturating_add(it.p_memsz(endian)))
                .max()
                .unwrap_or(0),
            linkage_tables: linkage_tables.collect(),
            is_program,
            program_tls_size,
            file,
            content,
            path,
            root,
            symbols: OnceLock::new(),
            frames: OnceLock::new(),
            relocations: OnceLock::new(),
            branches: OnceLock::new(),
            usdt_notes: OnceLock::new(),
            accessors: Mutex::default(),
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn build_id(&self) -> Option<String> {
        build_id(&self.elf())
    }

    /// Go passes arguments in registers of its own. Its names, unlike those of C, have a package.
    pub fn is_go_function(&self, symbol: &Symbol) -> bool {
        symbol.name().stem.contains('.') && section(&self.elf(), ".go.buildinfo").is_some()
    }

    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::read(self))
    }

    /// The symbols named `name`. Most libraries do not hold that text, and are spared their index.
    /// A separate debug file is consulted only for a program, which need export nothing.
    pub fn lookup<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Symbol> {
        let holds_text = |table| {
            section(&self.elf(), table)
                .is_some_and(|(_, names)| memchr::memmem::find(names, name.as_bytes()).is_some())
        };
        let is_likely = self.is_program
            || self.symbols.get().is_some()
            || [".dynstr", ".strtab"].into_iter().any(holds_text);
        is_likely
            .then(|| self.symbols().named(name))
            .into_iter()
            .flatten()
    }

    pub fn accessor(&self, entry: u64) -> Accessor {
        let mut known = self
            .accessors
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        known
            .entry(entry)
            .or_insert_with(|| Accessor::explore(self, entry))
            .clone()
    }

    pub fn usdt_notes(&self) -> &[usdt::Note] {
        self.usdt_notes.get_or_init(|| {
            let mut notes = usdt::read_notes(&self.elf());
            // A linker that discards a function may keep its notes, which then point anywhere.
            notes.retain(|it| self.is_code(it.address) && self.is_nop(it.address));
            notes
        })
    }

    pub fn relocations(&self) -> &Relocations {
        self.relocations
            .get_or_init(|| Relocations::read(&self.elf()))
    }

    pub fn branches(&self) -> &Branches {
        self.branches.get_or_init(|| Branches::scan(self))
    }

    pub(crate) fn frames(&self) -> &Frames {
        self.frames.get_or_init(|| Frames::read(&self.elf()))
    }

    /// The function, or the separately placed part of one, that holds `address`.
    pub fn function_range(&self, address: u64) -> Option<Range<u64>> {
        let by_symbol = || self.symbols().containing(address).map(Symbol::range);
        self.frames().range(address).or_else(by_symbol)
    }

    pub fn function_starts(&self) -> impl Iterator<Item = u64> {
        self.frames().starts()
    }

    /// Such as `main+0x4`, or the address where no symbol holds it.
    pub fn describe(&self, address: u64) -> String {
        match self.symbols().containing(address) {
            Some(symbol) if symbol.address == address => symbol.name().readable(),
            Some(symbol) => format!(
                "{}+{:#x}",
                symbol.name().readable(),
                address - symbol.address
            ),
            None => format!("{}+{address:#x}", self.file_name()),
        }
    }

    /// As [`Self::describe`], but for a body that clang has outlined under a name such as
    /// `.omp_task_entry..7`, which gets the name of the function that it came from in front.
    pub fn describe_body(&self, address: u64) -> String {
        let is_outlined = |it: &Symbol| it.linker_name.starts_with(".omp");
        let user = |it: &&Symbol| {
            self.branches()
                .takers(it.address)
                .find_map(|at| self.symbols().containing(at))
        };
        let first = self
            .symbols()
            .containing(address)
            .filter(|it| is_outlined(it));
        let origin = std::iter::successors(first, user)
            .take(16)
            .find(|it| !is_outlined(it));
        origin.map(|it| it.name().readable()).unwrap_or_default() + &self.describe(address)
    }

    /// Where the variable or function `name` is at run time, for the thread that asks.
    pub fn locate(&self, name: &str) -> Result<Expr, String> {
        let mut found = self.symbols().named(name);
        let symbol = found
            .next()
            .ok_or_else(|| format!("{self} has no symbol `{name}`"))?;
        if found.any(|other| other.address != symbol.address) {
            return Err(format!("{self} has several symbols named `{name}`"));
        }
        if symbol.kind == SymbolKind::ThreadLocal {
            let size = self.program_tls_size.ok_or_else(|| {
                format!(
                    "`{name}` is thread-local in a library, where only the loader knows its place"
                )
            })?;
            let thread_pointer = Expr::register(tracer_abi::slot::THREAD_POINTER);
            return Ok(thread_pointer + symbol.address.wrapping_sub(size).into());
        }
        // A program may hold the live copy of a library's variable. The library's own slot knows.
        Ok(match self.relocations().slots_of(name).min() {
            Some(slot) if symbol.kind == SymbolKind::Data => Expr::address(slot).load(Int::U64),
            _ => Expr::address(symbol.address),
        })
    }

    pub fn file_offset(&self, address: u64) -> Option<u64> {
        let segment = self.segment(address)?;
        Some(segment.file_offset + (address - segment.addresses.start))
    }

    /// The address that an executable mapping begins with, given its offset in the file.
    pub fn code_address(&self, file_offset: u64) -> Option<u64> {
        let is_mapped =
            |it: &&Segment| file_offset < it.file_offset + (it.addresses.end - it.addresses.start);
        let segment = self.code_segments().find(is_mapped)?;
        Some(
            segment
                .addresses
                .start
                .wrapping_sub(segment.file_offset)
                .wrapping_add(file_offset),
        )
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> &[u8] {
        let bytes = self.segment(address).and_then(|segment| {
            let Range { start, end } = segment.addresses;
            let whole = segment.file_offset..segment.file_offset + (end - start);
            self.content.get(whole)?.get((address - start) as usize..)
        });
        bytes.unwrap_or_default()
    }

    /// The string at `address`, if no process can have changed it.
    pub fn constant_string(&self, address: u64) -> Option<&[u8]> {
        self.segment(address)
            .filter(|it| it.flags & elf::PF_W == 0)?;
        let bytes = self.bytes_from(address);
        let searched = &bytes[..bytes.len().min(limits::NAME_BYTES + 1)];
        Some(&bytes[..memchr::memchr(0, searched)?])
    }

    /// The address that the pointer at `address` holds once the file is loaded.
    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        let stored = || Some(u64::from_le_bytes(*self.bytes_from(address).first_chunk()?));
        self.relocations().pointer_at(address).or_else(stored)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.segments
            .first()
            .is_some_and(|first| (first.addresses.start..self.end).contains(&address))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.code_segments()
            .any(|it| it.addresses.contains(&address))
    }

    /// Whether `address` is among the stubs through which imported functions are called.
    pub(crate) fn is_linkage_table(&self, address: u64) -> bool {
        self.linkage_tables.iter().any(|it| it.contains(&address))
    }

    pub(crate) fn code_segments(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|it| it.flags & elf::PF_X != 0)
    }

    fn segment(&self, address: u64) -> Option<&Segment> {
        self.segments
            .iter()
            .find(|it| it.addresses.contains(&address))
    }

    pub(crate) fn elf(&self) -> Elf<'_> {
        self.content.elf()
    }
}

impl fmt::Display for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file_name())
    }
}

fn warn_of_limit(binary: &Binary, file: impl fmt::Display, error: &anyhow::Error) {
    if error.is::<limits::Exceeded>() {
        binary
            .content
            .warnings
            .push(format!("{file} is not read: {error}"));
    }
}

fn build_id(elf: &Elf<'_>) -> Option<String> {
    let id = (elf.build_id().ok()?).filter(|it| it.len() <= limits::BUILD_ID_BYTES)?;
    Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn has_soname(elf: &Elf<'_>) -> bool {
    let dynamic = elf.elf_section_table().dynamic(LittleEndian, elf.data());
    let entries = dynamic
        .ok()
        .flatten()
        .map_or(&[][..], |(entries, _)| entries);
    entries
        .iter()
        .any(|it| it.d_tag.get(LittleEndian) == elf::DT_SONAME)
}

/// A section's address and content, which is never expanded.
pub(crate) fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<(u64, &'a [u8])> {
    let section = elf.section_by_name(name)?;
    Some((section.address(), section.data().ok()?))
}
