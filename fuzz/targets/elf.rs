//! An ELF file, from its headers to a plan of probes. `scripts/fuzz` compiles the seeds.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = tracer_fuzz::scratch().join("program");
    std::fs::write(&path, input).unwrap();
    tracer::fuzzing::binary(&path);
});
