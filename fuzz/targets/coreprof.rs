//! The Robust runtime's coreprof. An input is a command, the flags for this format, and a file.

#![no_main]

use analyzer::export::Target;
use analyzer::ingest::coreprof::{Dialect, Hints};
use clap::ValueEnum;
use tracer_fuzz::traces::exported_sample;
use tracer_fuzz::{run_command, scratch, seed_commands};

const GUESS: u8 = 7;

fn seed() {
    let last = std::fs::read(exported_sample(Target::Coreprof)).unwrap();
    let early: [&[u32]; 2] = [
        &[0, 1, 12, 0, 0, 0, 4, 10, 0, 5, 30, 0, 1, 99, 0],
        &[0, 1, 4, 0, 4, 5, 1, 0, 0, 10, 0, 30, 0, 99, 0],
    ];
    let [c, b] = early.map(|words| words.iter().flat_map(|it| it.to_le_bytes()).collect());
    seed_commands(
        "coreprof",
        &[last, c, b].map(|it| [vec![GUESS], it].concat()),
    );
}

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| {
    if let [command, flags, file @ ..] = input {
        let hints = Hints {
            dialect: Dialect::value_variants().get(usize::from(flags % 8)).copied(),
            clock_rate_hz: [None, Some(10_000), Some(1 << 31), Some(u64::MAX)][usize::from(flags >> 6)],
        };
        let path = scratch().join("coreprof.dat");
        std::fs::write(&path, file).unwrap();
        run_command(*command, &path, hints);
    }
});
