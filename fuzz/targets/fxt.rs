//! StarPU's FxT. An input is a command and a file.

#![no_main]

use tracer_fuzz::{run_command, scratch, seed_commands};

/// A worker, and then a record of every code that is read.
fn file(worker: &[u64], parameters: &[u64]) -> Vec<u8> {
    let codes = (0x5101..=0x513d).chain([0x5158, 0x5159, 0x516a, 0x5178, 0x517e, 0x517f, 0xffff]);
    let mut events = Vec::new();
    let records = [(0x5100, worker)].into_iter();
    for (code, parameters) in records.chain(codes.map(|it| (it, parameters))) {
        let time_ns = events.len() as u64;
        events.extend([time_ns, 0, code << 8 | (parameters.len() as u64 + 1)]);
        events.extend(parameters);
    }
    let description = [72, 1, 32, 0x10, 1 << 32 | 1, 42 << 32, 24, 0x11, 0];
    // A block of size 0 ends with the file, so records can be added and removed.
    let words = description.into_iter().chain([0, 0x201]).chain(events);
    let bytes = words.flat_map(u64::to_le_bytes);
    [0, 0, 0, 2].into_iter().chain(bytes).collect()
}

fn seed() {
    let files = [
        file(&[0x101, 0, 0, 1], &[1, 1, 1]),
        file(&[0x101, 1, 0, 0, 0, 0, 1], &[1, 1, 1, 1, 1, 0x756c]),
        file(&[0x100, 1, 0, 0, 0, 0, 1], &[1, 1, 1, 1]),
    ];
    seed_commands("fxt", &files);
}

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| {
    if let [command, file @ ..] = input {
        let path = scratch().join("prof_file");
        std::fs::write(&path, file).unwrap();
        run_command(*command, &path, Default::default());
    }
});
