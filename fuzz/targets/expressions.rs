//! Probe expressions. An input is tried as a profile, as one field of a probe, and as the value of
//! `--span`, `--call` and `--usdt`.

#![no_main]

use tracer_plan::fuzzing::{probe_flags, profile};

const SEEDS: [&str; 10] = [
    include_str!("../../examples/thread_pool.toml"),
    include_str!("../../tracer-plan/profiles/charm.toml"),
    include_str!("../../tracer-plan/profiles/libomp.toml"),
    include_str!("../../tracer-plan/profiles/tbb.toml"),
    "i32[arg0 + 4 * u16(arg1) - 0x10] & 0xf0 == -1",
    "ptr[&table + $offset(arg2, 8) * 8] - f64[stack] + i8(result)",
    "{{queue}} {str(ptr[arg1]) | symbol(arg0) | class(arg2) | named(1) | names.k(arg3) | 'x'}",
    "libc:open(str, i32, f64, u8, ptr, i64, u16, u32, f32, i8)",
    "./server:db::Table<*>::find[abi:cxx11]",
    "python:function__return(str, str, i32)",
];

const PROBE: &str = "version = 1\nname = 'x'\nnames.k.0 = 'CPU'\n\
                     [[probe]]\nevent = 'instant'\nfunction = 'f'\nat = 'exit'\n";

libfuzzer_sys::fuzz_target!(init: tracer_fuzz::seed("expressions", SEEDS), |text: &str| {
    profile(text);
    profile(&format!("{PROBE}when = '''{text}'''"));
    profile(&format!("{PROBE}name = '''{text}'''"));
    profile(&format!("{PROBE}args = ['''{text}''']"));
    probe_flags(text);
});
