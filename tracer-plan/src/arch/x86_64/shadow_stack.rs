//! Tells whether a probe on a `call` could kill a process.
//!
//! With a shadow stack, the processor keeps a second copy of each return address, and a `ret` that
//! finds the two different is fatal. Before Linux 7.2 a probed `call` leaves them different: an
//! emulated one pushes no copy, and a single-stepped one pushes that of its out-of-line slot. A
//! single-stepped `ret` pops both stacks itself, and is safe.

use object::LittleEndian as Le;
use object::elf::{GNU_PROPERTY_X86_FEATURE_1_AND, GNU_PROPERTY_X86_FEATURE_1_SHSTK};
use object::read::elf::ProgramHeader;

use crate::elf::ElfFile;

/// The first release that keeps the two stacks in step. Older ones may have the fix or not.
const FIXED_IN: [u32; 2] = [7, 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShadowStack {
    /// The process will never have one, or the kernel keeps it right.
    Harmless,
    /// No probe may go on a call.
    AtRisk,
}

/// What `/proc` says of a machine and of one process on it. Each is `None` if it cannot be read.
#[derive(Clone, Copy)]
pub struct ProcessFacts<'a> {
    pub kernel_release: Option<&'a str>,
    pub cpuinfo: Option<&'a str>,
    pub status: Option<&'a str>,
    pub environment: Option<&'a [u8]>,
}

impl ShadowStack {
    /// Tells whether any process of a machine can be at risk, which spares a look at each.
    pub fn on_machine(kernel_release: Option<&str>, cpuinfo: Option<&str>) -> Self {
        let numbers = (kernel_release.unwrap_or_default().split(['.', '-', '+'])).take(2);
        let version = Vec::from_iter(numbers.map_while(|number| number.parse::<u32>().ok()));
        // The kernel shows this flag only if both it and the processor have the feature.
        let is_offered = cpuinfo.is_none_or(|text| text.contains("user_shstk"));
        Self::at_risk_if(is_offered && version[..] < FIXED_IN[..])
    }

    /// Judges a process that has mapped `binaries`. What is not known counts as a risk.
    pub fn of<'b>(facts: ProcessFacts<'_>, binaries: impl Iterator<Item = &'b ElfFile>) -> Self {
        if Self::on_machine(facts.kernel_release, facts.cpuinfo) == Self::Harmless {
            return Self::Harmless;
        }
        let Some(status) = facts.status else {
            return Self::AtRisk;
        };
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            value.unwrap_or_default().trim()
        };
        // A C library turns it on before `main`, as no function that has begun could return after.
        // Probes may go in earlier than that, unless there is a second thread already.
        let has_threads = field("Threads:").parse().is_ok_and(|count: u32| count > 1);
        let is_settled = has_threads || field("x86_Thread_features_locked:").contains("shstk");
        let mut programs = binaries.filter(|binary| binary.is_program());
        let may_come = facts.environment.is_none_or(asks_for_one) || programs.any(is_marked);
        let is_on = field("x86_Thread_features:").contains("shstk");
        Self::at_risk_if(is_on || !is_settled && may_come)
    }

    fn at_risk_if(holds: bool) -> Self {
        if holds { Self::AtRisk } else { Self::Harmless }
    }
}

/// glibc has `hwcaps=SHSTK`, and `x86_shstk=on` for a program that is not marked.
fn asks_for_one(environment: &[u8]) -> bool {
    let variables = environment.split(|byte| *byte == 0);
    let mut tunables = variables.filter_map(|variable| variable.strip_prefix(b"GLIBC_TUNABLES="));
    tunables.any(|text| (text.windows(5)).any(|word| word.eq_ignore_ascii_case(b"shstk")))
}

/// Whether all of the file was compiled to run with a shadow stack, so that a loader may give one.
fn is_marked(program: &ElfFile) -> bool {
    let elf = program.content.elf();
    let segments = elf.elf_program_headers().iter();
    let notes = segments.filter_map(|segment| segment.notes(Le, &program.content).ok()?);
    let lists = notes.flat_map(|notes| notes.map_while(Result::ok));
    let lists = lists.filter_map(|note| note.gnu_properties(Le));
    lists
        .flat_map(|list| list.map_while(Result::ok))
        .filter(|property| property.pr_type() == GNU_PROPERTY_X86_FEATURE_1_AND)
        .filter_map(|property| property.data_u32(Le).ok())
        .any(|features| features & GNU_PROPERTY_X86_FEATURE_1_SHSTK != 0)
}
