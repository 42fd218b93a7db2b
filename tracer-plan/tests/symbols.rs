//! What compilers and linkers do to functions, and what the planner says of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracer_plan::Binary;
use tracer_plan::arch::ShadowStack;
use tracer_plan::plan::{explain_miss, explain_no_runtime};
use tracer_plan::profile::{Profile, call_probe, span_probe};
use tracer_plan::testing::{compiled, named, plan};

/// The names that `--span` records, and its warnings as one text.
fn spans(binary: &Arc<Binary>, name: &str) -> (Vec<String>, String) {
    let (sites, warnings) = plan(binary, named(span_probe(name)), ShadowStack::Harmless);
    let purposes = sites
        .iter()
        .filter_map(|site| site.purpose.strip_prefix("span "));
    let names = purposes.map(|purpose| purpose.trim_end_matches(", return").to_owned());
    (
        Vec::from_iter(BTreeSet::from_iter(names)),
        warnings.join("\n"),
    )
}

/// The warnings for a profile whose tasks start at `function`.
fn task_warnings(binary: &Arc<Binary>, function: &str) -> String {
    let text = format!(
        "version = 1\nname = 'pool'\n[[probe]]\nevent = 'task_start'\nfunction = '{function}'\ntask = 'arg0'"
    );
    let profile = Profile::parse("pool", &text).unwrap();
    plan(binary, profile, ShadowStack::Harmless).1.join("\n")
}

#[test]
fn folded_functions_have_one_name_and_aliases_keep_theirs() {
    let source = "
        int first(int n) { return n * 7; }
        int second(int n) { return n * 7; }
        int alone(int n) { return n * 9; }
        int __alone(int) __attribute__((alias(\"alone\")));
        int main(int n) { return first(n) + second(n) + alone(n); }";
    for linker in ["gold", "lld", "mold"] {
        let script = format!("cc -ffunction-sections -fuse-ld={linker} -Wl,--icf=all a.c");
        let binary = compiled("a.c", source, &script);
        let (names, warnings) = spans(&binary, "second");
        assert_eq!(names, ["second or first (folded)"], "{linker}");
        assert!(warnings.contains("count together"), "{warnings}");
        let address = binary.symbols().function("second").unwrap();
        assert_eq!(binary.describe(address), "first or second (folded)");
        assert!(task_warnings(&binary, "first").contains("folded into one function with `second`"));
        for name in ["alone", "__alone"] {
            assert_eq!(spans(&binary, name), (vec![name.into()], "".into()));
        }
    }
    let source = "int work() { return 1; } int toil() __attribute__((KIND alias(\"work\")));";
    for flags in ["-fuse-ld=bfd -DKIND=", "-fuse-ld=lld -DKIND=weak,"] {
        let binary = compiled("a.c", source, &format!("cc -shared {flags} a.c"));
        assert_eq!(spans(&binary, "toil").0, ["toil"], "{flags}");
    }
}

#[test]
fn constructors_and_overloads_are_one_function_until_one_is_chosen() {
    let source = "
        struct Box { Box(); int n; };
        Box::Box() : n(3) {}
        int size(int*) { return 1; }
        int size(long*) { return 1; }
        int main(int n, char**) { return Box().n + size(&n) + size((long*)0); }";
    let script = "g++ -ffunction-sections -fuse-ld=lld -Wl,--icf=all a.cpp";
    let binary = compiled("a.cpp", source, script);
    assert_eq!(spans(&binary, "Box::Box").0, ["Box::Box"]);
    assert_eq!(spans(&binary, "size").0, ["size"]);
    assert_eq!(
        spans(&binary, "size(int*)").0,
        ["size(int*) or size(long*) (folded)"]
    );
}

#[test]
fn a_name_is_found_with_its_abi_tag_or_without() {
    let source = "
        #include <string>
        namespace db { std::string key(int) { return {}; } }
        int main() { db::key(1); }";
    let binary = compiled("a.cpp", source, "g++ a.cpp");
    for name in ["db::key", "db::key(int)", "db::key[abi:cxx11]"] {
        assert_eq!(spans(&binary, name).0, [name]);
    }
    assert_eq!(spans(&binary, "db::*y").0, ["db::key"]);
}

#[test]
fn a_result_behind_a_hidden_pointer_is_noticed() {
    let source = "
        #include <memory>
        #include <string>
        struct Pair { long a, b; Pair() = default; Pair(int); static std::string name; };
        typedef struct { long a, b, c; } Triple;
        struct Copied { Copied() {} Copied(const Copied&) {} int n; };
        struct Holder { std::unique_ptr<int> held; };
        struct Shape { virtual void draw() {} };
        struct Maker { Triple hidden_method(int); };
        Triple Maker::hidden_method(int) { return {}; }
        const Triple hidden_large(int) { return {}; }
        Copied hidden_copied(int) { return {}; }
        Holder hidden_holder(int) { return {}; }
        Shape hidden_virtual(int) { return {}; }
        std::string hidden_string(int) { return {}; }
        Pair plain_pair(int) { return {}; }
        std::pair<int, int> plain_library_pair(int) { return {}; }
        Triple* plain_pointer(int) { return {}; }
        void plain_nothing(int) {}
        int main() {}";
    let hidden = [
        "Maker::hidden_method",
        "hidden_large",
        "hidden_copied",
        "hidden_holder",
        "hidden_virtual",
        "hidden_string",
    ];
    for compiler in [
        "g++ -g",
        "g++ -gdwarf-4 -O2 -fno-ipa-icf -gz",
        "clang++ -g -O2",
    ] {
        let binary = compiled("a.cpp", source, &format!("{compiler} a.cpp"));
        let is_shifted = |name: &str| {
            let probe = named(call_probe(&format!("{name}(i32)")));
            let (sites, warnings) = plan(&binary, probe, ShadowStack::Harmless);
            assert!(!sites.is_empty(), "{name}");
            warnings.iter().any(|warning| warning.contains("shifted"))
        };
        for name in hidden {
            assert!(is_shifted(name), "{name} by {compiler}");
            assert!(!spans(&binary, name).1.contains("shifted"));
        }
        assert!(!is_shifted("plain_*"), "{compiler}");
    }
}

#[test]
fn libc_names_musl_too() {
    let script = "cp /lib/ld-musl-x86_64.so.1 .; ln -s ld-musl-x86_64.so.1 a.out";
    let musl = compiled("empty", "", script);
    assert_eq!(musl.file_name(), "ld-musl-x86_64.so.1");
    assert_eq!(spans(&musl, "libc:puts").0, ["puts"]);
    assert!(spans(&musl, "libm:puts").0.is_empty());
}

#[test]
fn a_span_on_a_coroutine_says_that_only_its_start_is_timed() {
    let source = "
        #include <coroutine>
        struct Job { struct promise_type {
            Job get_return_object() { return {}; }
            std::suspend_never initial_suspend() { return {}; }
            std::suspend_never final_suspend() noexcept { return {}; }
            void return_void() {}
            void unhandled_exception() {}
        }; };
        struct Server { Job serve(int); };
        Job Server::serve(int) { co_await std::suspend_always{}; }
        Job forward() { return Server().serve(1); }
        int main() { forward(); }";
    for compiler in ["g++", "clang++"] {
        let binary = compiled("a.cpp", source, &format!("{compiler} -std=c++20 a.cpp"));
        let (names, warnings) = spans(&binary, "Server::serve");
        assert_eq!(names, ["Server::serve"], "{compiler}");
        assert!(
            warnings.contains("only the start"),
            "{compiler}: {warnings}"
        );
        assert_eq!(spans(&binary, "forward").1, "");
        let parts = ["", ".destroy", ".resume"].map(|part| format!("Server::serve{part}"));
        assert_eq!(spans(&binary, "Server::*").0, parts, "{compiler}");
    }
}

#[test]
fn a_span_on_an_async_function_says_so_too() {
    let source = "async fn serve() {} fn main() { drop(serve()); }";
    let binary = compiled("a.rs", source, "rustc --edition 2021 -g a.rs -o a.out");
    assert!(spans(&binary, "a::serve").1.contains("only the start"));
    assert_eq!(spans(&binary, "a::main").1, "");
}

const INLINED: &str = "
    #define INLINE __attribute__((always_inline)) inline
    volatile int sink;
    static INLINE void gone(int n) { sink = n; }
    extern INLINE void kept(int n) { sink += n; }
    extern INLINE void partly(int n) { sink -= n; }
    void (*volatile pointer)(int) = partly;
    __attribute__((noinline)) void whole(int n) { sink *= n; }
    int main(int n, char **words) { gone(n); kept(n); partly(n); pointer(n); whole(n); }";

#[test]
fn dwarf_tells_of_inlined_calls() {
    for script in [
        "gcc -O2 -g a.c",
        "gcc -O2 -gdwarf-4 -flto a.c",
        "clang -O2 -g a.c",
        "gcc -O2 -g a.c; objcopy --compress-debug-sections=zstd a.out",
        "gcc -O2 -g a.c; objcopy --only-keep-debug --compress-debug-sections a.out a.debug
        strip a.out; objcopy --add-gnu-debuglink=a.debug a.out",
    ] {
        let binary = compiled("a.c", INLINED, script);
        for name in ["gone", "kept", "partly"] {
            let expected = format!("inlined calls of `{name}`");
            assert!(
                spans(&binary, name).1.contains(&expected),
                "{name}: {script}"
            );
            let warnings = task_warnings(&binary, name);
            assert!(
                warnings.contains("task_start is not observable"),
                "{warnings}"
            );
            assert!(warnings.contains(&expected), "{warnings}");
        }
        assert_eq!(spans(&binary, "whole").1, "");
        assert!(spans(&binary, "*").1.contains("`gone`, `kept`, `partly`"));
        let miss = explain_miss(&span_probe("gone").unwrap(), &[binary]);
        assert!(miss.message.contains("inlined everywhere"), "{script}");
    }
}

#[test]
fn an_inlined_cpp_function_has_its_whole_name() {
    let source = "
        volatile int sink;
        namespace db { static void flush() { sink = 1; } }
        namespace { struct Log { void add() { sink = 2; } }; }
        int main() { db::flush(); Log().add(); }";
    for compiler in ["g++", "clang++"] {
        let binary = compiled("a.cpp", source, &format!("{compiler} -O2 -g a.cpp"));
        for name in ["db::flush", "(anonymous namespace)::Log::add"] {
            assert!(
                spans(&binary, name).1.contains(name),
                "{name} by {compiler}"
            );
        }
    }
}

#[test]
fn without_dwarf_a_function_that_nothing_calls_is_in_doubt() {
    for flags in ["-pie", "-no-pie -fno-pic", "-Wl,-z,pack-relative-relocs"] {
        let binary = compiled("a.c", INLINED, &format!("gcc -O2 {flags} a.c"));
        assert!(
            spans(&binary, "kept").1.contains("inlined everywhere"),
            "{flags}"
        );
        assert!(task_warnings(&binary, "kept").contains("not observable"));
        for name in ["main", "partly", "whole", "k*"] {
            assert_eq!(spans(&binary, name).1, "", "{name} with {flags}");
        }
    }
}

#[test]
fn dwarf_that_is_cut_or_too_large_does_not_stop_the_plan() {
    let replace = |content: &str, flags: &str| {
        let script = format!(
            "gcc -O2 -g {flags} a.c; {content} >info; at=$(readelf -SW a.out | sed -n 's/.*debug_info *PROGBITS *[0-9a-f]* \\([0-9a-f]*\\).*/\\1/p')
            dd if=info of=a.out bs=1 seek=$((0x$at + 12)) conv=notrunc status=none"
        );
        compiled("a.c", INLINED, &script)
    };
    let garbled = replace("head -c 64 a.c", "");
    assert_eq!(spans(&garbled, "whole"), (vec!["whole".into()], "".into()));

    // These are the upper bytes of the size after expansion.
    let huge = replace("printf huge", "-gz");
    assert_eq!(spans(&huge, "whole").0, ["whole"]);
    assert!(huge.take_warnings()[0].contains("over 512 MiB"));
}

#[test]
fn a_stripped_runtime_inside_a_program_is_named() {
    let source = "int main() {\n#pragma omp parallel\n;}";
    let gomp = compiled("a.c", source, "gcc -fopenmp -static -s a.c 2>log");
    let mold = compiled("empty", "", "ln -s $(command -v mold) a.out");
    let shared = compiled("a.c", source, "gcc -fopenmp -s a.c");
    let explain =
        |profile, binary: &Arc<Binary>| explain_no_runtime(profile, &vec![binary.clone(); 300]);
    assert!(
        explain(None, &gomp).starts_with("a.out has libgomp linked statically and is stripped")
    );
    assert!(explain(Some("tbb"), &mold).starts_with("mold has oneTBB linked statically"));
    assert!(explain(Some("tbb"), &gomp).starts_with("nothing that the profile `tbb`"));
    let nothing = explain(None, &shared);
    assert!(
        nothing.contains("a.out and 292 more") && nothing.len() < 400,
        "{nothing}"
    );
}
