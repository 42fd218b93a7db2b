//! ELF files that lie about their sizes, or change under the tracer.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::ElfFile64;
use object::{LittleEndian as Le, Object, ObjectSection, pod};
use tempfile::TempDir;

use tracer_plan::arch::Body;
use tracer_plan::elf::OpenError;
use tracer_plan::testing::{function, library};
use tracer_plan::{Binary, fuzzing};

/// A library with an exported function `f`, and a function `local` that stripping hides.
struct Library(TempDir);

impl Library {
    fn new(linker_flags: &str) -> Self {
        let library = Self(TempDir::new().unwrap());
        let source = "static void local(void) {} void f(void) { local(); }";
        fs::write(library.path("f.c"), source).unwrap();
        library.shell(&format!("cc -shared -nostdlib {linker_flags} f.c -o f.so"));
        library
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn shell(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.0);
        assert!(shell.status().unwrap().success(), "{script}");
    }

    fn open(&self) -> Binary {
        Binary::open(&self.path("f.so")).unwrap()
    }

    fn knows_local(&self) -> bool {
        self.open().symbols().function("local").is_some()
    }

    /// Opens a copy with other headers, which a hole extends to `len` bytes.
    fn edited(&self, len: u64, edit: impl FnOnce(Headers<'_>)) -> Result<Binary, OpenError> {
        let mut bytes = fs::read(self.path("f.so")).unwrap();
        let parsed = ElfFile64::<Le>::parse(&*bytes).unwrap();
        let symtab = parsed.section_by_name(".symtab").unwrap().index();
        let (file, rest) = pod::from_bytes_mut::<FileHeader64<Le>>(&mut bytes).unwrap();
        let (segments, rest) = rest.split_at_mut(file.e_shoff.get(Le) as usize - size_of_val(file));
        let count = file.e_phnum.get(Le).into();
        edit(Headers {
            segments: pod::slice_from_bytes_mut(segments, count).unwrap().0,
            sections: pod::slice_from_all_bytes_mut(rest).unwrap(),
            file,
            symtab: symtab.0,
        });
        let path = self.path("edited.so");
        fs::write(&path, &bytes).unwrap();
        resize(&path, len.max(bytes.len() as u64));
        Binary::open(&path)
    }
}

struct Headers<'a> {
    file: &'a mut FileHeader64<Le>,
    segments: &'a mut [ProgramHeader64<Le>],
    sections: &'a mut [SectionHeader64<Le>],
    symtab: usize,
}

fn resize(path: &Path, len: u64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(len).unwrap();
}

#[test]
fn headers_that_ask_for_too_much_are_refused() {
    const HUGE: u64 = 1 << 40;
    let library = Library::new("");
    let refuses = |len, cause: &str, edit: &dyn Fn(Headers<'_>)| {
        let error = library.edited(len, edit).err().expect(cause).to_string();
        assert!(error.contains(cause), "{error}");
    };
    refuses(HUGE, "256 segments", &|headers| {
        headers.file.e_phnum.set(Le, !0);
    });
    refuses(HUGE, "16,384 sections", &|headers| {
        headers.file.e_shnum.set(Le, !0);
    });
    refuses(HUGE, "16,384 sections", &|headers| {
        headers.file.e_shnum.set(Le, 0);
    });
    refuses(HUGE, "loads over 4 GiB", &|headers| {
        headers.segments[0].p_filesz.set(Le, 5 << 30);
    });
    refuses(HUGE, "1 GiB of code", &|headers| {
        headers.segments[0].p_filesz.set(Le, 2 << 30);
        headers.segments[0].p_flags.set(Le, elf::PF_X);
    });
    refuses(HUGE, "1 GiB of symbols", &|headers| {
        headers.sections[headers.symtab].sh_size.set(Le, 24 << 30);
    });
    refuses(1 << 20, "overlap", &|headers| {
        (headers.sections.iter_mut()).for_each(|section| section.sh_size.set(Le, 900_000));
    });
    refuses(1 << 20, "overlap", &|headers| {
        (headers.segments.iter_mut()).for_each(|segment| segment.p_filesz.set(Le, 900_000));
    });
    assert!(library.edited(HUGE, |_| {}).is_ok());
}

#[test]
fn code_at_the_end_of_the_address_space_is_no_code() {
    let edit = |headers: Headers<'_>| {
        for segment in headers.segments {
            segment.p_vaddr.set(Le, u64::MAX - segment.p_filesz.get(Le));
        }
    };
    let binary = Library::new("").edited(0, edit).unwrap();
    assert!(!binary.is_code(u64::MAX - 1));
}

#[test]
fn a_file_that_is_cut_or_rewritten_keeps_what_was_read_and_gives_no_more() {
    for change in [": > f.so", "cat f.c f.so > new; cat new > f.so"] {
        let library = Library::new("");
        let (read, unread) = (library.open(), library.open());
        let entry = read.symbols().function("f").unwrap();
        let code = read.bytes_from(entry).to_vec();
        library.shell(change);

        assert_eq!(
            (read.bytes_from(entry), &*read.describe(entry)),
            (&*code, "f")
        );
        assert!(!code.is_empty() && unread.bytes_from(entry).is_empty());
        assert!(unread.symbols().all().is_empty() && unread.usdt_notes().is_empty());
        assert_eq!(unread.calls_of("f"), []);
    }
}

#[test]
fn only_a_regular_file_of_a_sane_size_is_a_debug_file() {
    let library = Library::new("-Wl,--build-id=none");
    library.shell("cp f.so f.debug; objcopy --strip-all --add-gnu-debuglink=f.debug f.so");
    assert!(library.knows_local());

    let debug = library.path("f.debug");
    resize(&debug, 1 << 40);
    assert!(!library.knows_local());
    library.shell("rm f.debug; mkfifo f.debug");
    assert!(!library.knows_local());
    for endless in ["/dev/zero", "f.debug"] {
        fs::remove_file(&debug).unwrap();
        symlink(endless, &debug).unwrap();
        assert!(!library.knows_local());
    }
}

#[test]
fn mini_debug_info_may_not_expand_without_end() {
    for (padding, is_read) in [("1M", true), ("257M", false)] {
        let library = Library::new("");
        library.shell(&format!(
            "head -c {padding} /dev/zero | cat f.so - | xz -0 > mini
             objcopy --strip-all --add-section .gnu_debugdata=mini f.so"
        ));
        assert_eq!(library.knows_local(), is_read);
    }
}

#[test]
fn a_name_that_is_too_long_is_left_out() {
    let [longest, too_long] = [0, 1].map(|more| "n".repeat((64 << 10) + more));
    let binary = library(&[(&longest, "ret"), (&too_long, "ret"), ("f", "ret")]);
    let is_known = |name: &str| binary.symbols().function(name).is_some();
    assert_eq!(
        [&longest, &too_long, "f"].map(is_known),
        [true, false, true]
    );
}

/// The linker stores only the longest of these names, and the others as its tails.
#[test]
fn names_may_not_add_up_to_far_more_than_their_table() {
    for (count, is_read) in [(10, true), (100, false)] {
        let names = Vec::from_iter((0..count).map(|more| "n".repeat(10_000 + more)));
        let binary = library(&Vec::from_iter(names.iter().map(|name| (&**name, "ret"))));
        assert_eq!(binary.symbols().function(&names[0]).is_some(), is_read);
    }
}

#[test]
fn a_function_that_is_huge_or_holds_many_others_is_not_decoded() {
    let inner = |count| (0..count).map(|n| format!(".type g{n}, @function; g{n}: ret;"));
    for (code, refusal) in [
        (format!("nop; {}", String::from_iter(inner(32))), None),
        (
            format!("nop; {}", String::from_iter(inner(33))),
            Some("over 32 functions begin inside it"),
        ),
        (
            ".fill 1 << 24, 1, 0x90; ret".to_owned(),
            Some("the function is over 16 MiB"),
        ),
    ] {
        let (binary, entry) = function(&code);
        assert_eq!(Body::decode(&binary, entry).err(), refusal.map(Into::into));
    }
}

#[test]
fn damaged_lines_and_unwinding_rules_are_read_without_a_panic() {
    let library = Library::new("");
    let source = "static inline int twice(int (*g)(int)) { return g(1) + g(2); }
        int f(int (*g)(int)) { return twice(g) * 3; }";
    fs::write(library.path("f.c"), source).unwrap();
    library.shell("cc -O2 -g -shared -nostdlib f.c -o f.so");
    let sound = fs::read(library.path("f.so")).unwrap();
    let mut offsets = Vec::new();
    for section in ElfFile64::<Le>::parse(&*sound).unwrap().sections() {
        let name = section.name().unwrap();
        if name.starts_with(".debug_") || name == ".eh_frame" {
            let (start, len) = section.file_range().unwrap();
            offsets.extend(start as usize..(start + len) as usize);
        }
    }
    let finds_line = |bytes: &[u8]| {
        fs::write(library.path("f.so"), bytes).unwrap();
        fuzzing::frames(library.open().into()) > 0
    };
    assert!(finds_line(&sound));
    let mut spoilt = 0;
    for (offset, byte) in offsets.into_iter().zip([0xff, 0, 0x80].into_iter().cycle()) {
        let mut damaged = sound.clone();
        damaged[offset] = byte;
        spoilt += usize::from(!finds_line(&damaged));
    }
    assert!(spoilt > 0);
}
