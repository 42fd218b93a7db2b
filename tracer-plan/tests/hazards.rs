//! Probes that would harm a program, and probes that the kernel would accept and never fire.

use std::path::Path;
use std::sync::Arc;

use tracer_plan::Binary;
use tracer_plan::arch::{
    Placement, ProcessFacts, Rules, ShadowStack, argument, disassemble, instructions, place_entry,
    place_mark, register_named,
};
use tracer_plan::plan::{FileRegion, Obstacle, Site};
use tracer_plan::profile::{Profile, span_probe, usdt_probe};
use tracer_plan::testing::{compiled, function, named, plan};

use ShadowStack::{AtRisk, Harmless};

fn rules(shadow_stack: ShadowStack) -> Rules {
    Rules {
        may_move: true,
        shadow_stack,
    }
}

fn mnemonic(binary: &Binary, address: u64) -> String {
    let text = disassemble(binary, address);
    text.split(' ').next().unwrap().to_owned()
}

/// Places a probe for the first argument of the last call in `code`.
fn at_last_call(code: &str, shadow_stack: ShadowStack) -> Option<Vec<(String, Placement)>> {
    let (binary, entry) = function(code);
    let addresses = instructions(&binary, entry).map(|instruction| instruction.ip());
    let calls = addresses.filter(|address| mnemonic(&binary, *address) == "call");
    let placed = place_mark(&binary, calls.last()?, &[argument(0)], rules(shadow_stack));
    let described = |placed: Placement| (mnemonic(&binary, placed.address), placed);
    Some(placed.ok()?.into_iter().map(described).collect())
}

#[test]
fn an_entry_keeps_off_a_call_only_under_a_shadow_stack() {
    let entry = |code, shadow_stack| {
        let (binary, address) = function(code);
        let placed = place_entry(&binary, address, &[], rules(shadow_stack));
        placed.map(|placed| mnemonic(&binary, placed.address))
    };
    let code = "sub rsp, 8; call f; push rbx; ret";
    assert_eq!(entry(code, Harmless).unwrap(), "call");
    assert_eq!(entry(code, AtRisk).unwrap(), "sub");
    for code in ["call f; ret", "call rax; ret", "call [rip+8]; ret"] {
        assert_eq!(entry(code, Harmless).unwrap(), "call");
        let refusal = entry(code, AtRisk).unwrap_err();
        assert!(refusal.to_string().contains("shadow stack"), "{code}");
    }
}

#[test]
fn a_probed_call_gives_way_to_the_instructions_before_it() {
    let rbx = [register_named("rbx").unwrap()];
    for (code, found) in [
        ("push rbp; mov rdi, rbx; call f; ret", "push"),
        ("call f; mov rdi, rbx; call rax; ret", "mov"),
    ] {
        let [(site, placed)] = &at_last_call(code, AtRisk).unwrap()[..] else {
            panic!("{code}");
        };
        assert_eq!((&**site, &*placed.values), (found, &rbx[..]));
    }

    let joined = "test eax, eax; jz 1f; mov rdi, rbx; 1: call f; ret";
    assert_eq!(at_last_call(joined, Harmless).unwrap()[0].0, "call");
    let [(fall, falling), (jump, jumping)] = &at_last_call(joined, AtRisk).unwrap()[..] else {
        panic!("there are two ways to the call");
    };
    assert_eq!([fall, jump], ["mov", "je"]);
    assert_eq!((&*falling.values, &falling.condition), (&rbx[..], &None));
    assert_eq!(jumping.values, [argument(0)]);
    assert!(!jumping.condition.as_ref().unwrap().wants_zero);
}

#[test]
fn a_call_with_an_unknown_or_unsafe_way_to_it_is_refused() {
    for code in [
        "call f; ret",
        "call f; call f; ret",
        "syscall; call f; ret",
        "lea rax, [rip+1f]; 1: call f; ret",
        "call f; imul rdi, rsi; call f; ret",
        "jz 1f; 1: call f; ret",
    ] {
        assert!(at_last_call(code, Harmless).is_some(), "{code}");
        assert!(at_last_call(code, AtRisk).is_none(), "{code}");
    }
}

#[test]
fn the_installed_runtimes_lose_no_event_to_a_shadow_stack() {
    for (profile, library) in [
        ("libgomp", "libgomp.so.1"),
        ("libomp", "libomp.so.5"),
        ("tbb", "libtbb.so.12"),
        ("starpu", "libstarpu-1.3.so"),
    ] {
        let path = Path::new("/usr/lib/x86_64-linux-gnu").join(library);
        let Ok(binary) = Binary::open(&path).map(Arc::new) else {
            assert!(std::env::var_os("CI").is_none(), "{library} is missing");
            continue;
        };
        let [(usual, usual_warnings), (careful, warnings)] = [Harmless, AtRisk]
            .map(|shadow_stack| plan(&binary, Profile::load(profile).unwrap(), shadow_stack));
        let is_call = |site: &Site| mnemonic(&binary, site.address) == "call";
        assert!(usual.iter().any(is_call), "{library}");
        assert!(!careful.iter().any(is_call), "{library}");
        assert_eq!(warnings, usual_warnings, "{library}");
    }
}

#[test]
fn a_process_is_at_risk_if_it_has_a_shadow_stack_or_may_get_one() {
    let [marked, plain] = ["-Wl,-z,shstk", "-fcf-protection=none"]
        .map(|flag| compiled("a.c", "int main() {}", &format!("cc {flag} a.c")));
    let status = |threads, on, locked| {
        format!(
            "Threads:\t{threads}\nx86_Thread_features:\t{on}\nx86_Thread_features_locked:\t{locked}\n"
        )
    };
    let (starting, running) = (status(1, "", ""), status(4, "", ""));
    let (on, locked_off) = (
        status(4, "shstk ", "shstk wrss "),
        status(1, "", "shstk wrss "),
    );
    let usual = ProcessFacts {
        kernel_release: Some("6.12.9-amd64"),
        cpuinfo: Some("flags\t: sse2 user_shstk avx2\n"),
        status: Some(&starting),
        environment: Some(b"HOME=/shstk\0GLIBC_TUNABLES=glibc.malloc.check=1\0"),
    };
    let release = |text| ProcessFacts {
        kernel_release: Some(text),
        status: Some(&on),
        ..usual
    };
    let with_status = |status| ProcessFacts { status, ..usual };
    let with_environment = |environment| ProcessFacts {
        environment,
        ..usual
    };
    let old_processor = ProcessFacts {
        cpuinfo: Some("flags\t: sse2\n"),
        ..usual
    };
    for (case, (facts, program, expected)) in [
        (usual, &plain, Harmless),
        (usual, &marked, AtRisk),
        (old_processor, &marked, Harmless),
        (release("6.6.0"), &plain, AtRisk),
        (release("7.1.12+deb"), &plain, AtRisk),
        (release("unknown"), &plain, AtRisk),
        (release("7.2-rc3"), &plain, Harmless),
        (release("10.0.1"), &plain, Harmless),
        (with_status(Some(&running)), &marked, Harmless),
        (with_status(Some(&locked_off)), &marked, Harmless),
        (with_status(None), &plain, AtRisk),
        (
            with_environment(Some(b"GLIBC_TUNABLES=glibc.cpu.hwcaps=SHSTK")),
            &plain,
            AtRisk,
        ),
        (
            with_environment(Some(b"A=1\0GLIBC_TUNABLES=glibc.cpu.x86_shstk=on")),
            &plain,
            AtRisk,
        ),
        (with_environment(None), &plain, AtRisk),
    ]
    .into_iter()
    .enumerate()
    {
        let judged = ShadowStack::of(facts, std::iter::once(&***program));
        assert_eq!(judged, expected, "case {case}");
    }
}

#[test]
fn no_probe_lands_on_an_instruction_that_the_loader_rewrites() {
    let source = ".globl f; .type f, @function; f: movabs $f, %rax; ret; .size f, .-f\n";
    let binary = compiled("a.s", source, "cc -shared -nostdlib -Wl,-z,notext a.s");
    let (sites, _) = plan(&binary, named(span_probe("f")), Harmless);
    let probed = Vec::from_iter(sites.iter().map(|site| mnemonic(&binary, site.address)));
    assert_eq!(probed, ["ret"]);
}

fn with_semaphore(definition: &str) -> (Vec<Site>, Vec<String>) {
    let source = format!(
        "#define _SDT_HAS_SEMAPHORES 1
        #include <sys/sdt.h>
        volatile unsigned short app_tick_semaphore {definition};
        int main() {{ if (app_tick_semaphore) STAP_PROBE(app, tick); }}"
    );
    let binary = compiled("a.c", &source, "cc -O2 -fuse-ld=lld a.c");
    plan(&binary, named(usdt_probe("app:tick")), Harmless)
}

#[test]
fn a_semaphore_in_bss_is_refused() {
    let (sites, warnings) = with_semaphore("");
    assert!(sites.is_empty());
    assert!(warnings[0].contains(".bss"), "{warnings:?}");
}

#[test]
fn mappings_that_the_kernel_passes_over_are_obstacles() {
    const PAGE: u64 = 0x1000;
    let site = with_semaphore("__attribute__((section(\".probes\")))")
        .0
        .remove(0);
    let semaphore = site.semaphore.unwrap();
    // This maps the file's page of `address`, `pages_early` before the place where it belongs.
    let region = |address: u64, pages_early: u64, permissions: &str| {
        let start = 0x5000_0000 + address / PAGE * PAGE - pages_early * PAGE;
        FileRegion {
            addresses: start..start + PAGE,
            file_offset: site.binary.file_offset(address).unwrap() / PAGE * PAGE,
            is_executable: permissions.contains('x'),
            is_writable: permissions.contains('w'),
            is_shared: permissions.contains('s'),
        }
    };
    let code = |permissions| region(site.address, 0, permissions);
    let data = |pages_early, permissions| region(semaphore, pages_early, permissions);
    for (regions, expected) in [
        (vec![code("x"), data(1, "r"), data(0, "w")], Ok(())),
        (
            vec![code("x"), data(1, "w"), data(0, "w")],
            Err(Obstacle::UnprotectedSemaphore),
        ),
        (
            vec![data(9, "w"), code("x"), data(0, "w")],
            Err(Obstacle::DoubledSemaphore),
        ),
        (
            vec![code("x"), data(0, "ws")],
            Err(Obstacle::UnmappedSemaphore),
        ),
        (vec![code("wx"), data(0, "w")], Err(Obstacle::WritableCode)),
        (vec![code("xs"), data(0, "w")], Err(Obstacle::SharedCode)),
        (vec![code("r"), data(0, "w")], Err(Obstacle::UnmappedCode)),
    ] {
        assert_eq!(site.check_mappings(&regions), expected, "{regions:x?}");
    }
}
