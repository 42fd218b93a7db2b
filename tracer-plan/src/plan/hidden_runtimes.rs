//! Recognises a runtime that has lost its symbols, by the texts that its code needs.

use crate::arch::Binary;

struct Signature {
    profile: &'static str,
    title: &'static str,
    /// How the name of the runtime's own library begins.
    library: &'static str,
    /// The runtime has all of these. A program that only uses it may well have one.
    texts: &'static [&'static str],
}

const SIGNATURES: [Signature; 5] = [
    Signature {
        profile: "starpu",
        title: "StarPU",
        library: "libstarpu",
        texts: &["STARPU_NCPU", "STARPU_WORKERS_CPUID", "[starpu]"],
    },
    Signature {
        profile: "charm",
        title: "Charm++",
        library: "libcharm",
        texts: &["Charm++> Running"],
    },
    Signature {
        profile: "libomp",
        title: "LLVM's OpenMP runtime",
        library: "libomp",
        texts: &["KMP_FORKJOIN_BARRIER", "OMP: Warning #"],
    },
    Signature {
        profile: "libgomp",
        title: "libgomp",
        library: "libgomp",
        texts: &["GOMP_SPINCOUNT", "libgomp: "],
    },
    Signature {
        profile: "tbb",
        title: "oneTBB",
        library: "libtbb",
        texts: &["__TBB_make_rml_server"],
    },
];

/// Says which runtime `binary` holds, among those whose profile `is_wanted` and found nothing.
pub fn explain(binary: &Binary, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    let mut wanted = (SIGNATURES.iter().filter(|known| is_wanted(known.profile))).peekable();
    wanted.peek()?;
    let constants = binary.constants();
    let has = |text: &&str| memchr::memmem::find(&constants, text.as_bytes()).is_some();
    let Signature { title, library, .. } = wanted.find(|known| known.texts.iter().all(has))?;
    let is_linked_in = !binary.file_name().starts_with(library);
    Some(match is_linked_in && binary.symbols().is_stripped() {
        true => format!(
            "{binary} has {title} linked statically and is stripped, so its tasks cannot be found\n  install its debug symbols, or use a build that is not stripped"
        ),
        false => format!(
            "{binary} holds {title}, but a build that lacks the functions by which the tracer knows it"
        ),
    })
}
