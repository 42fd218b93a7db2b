//! An ELF file, from its headers to a plan of probes and its frames, or else the name of a symbol.
//! `scripts/fuzz` compiles the files among the seeds.

#![no_main]

const NAMES: [&str; 5] = [
    "_ZN2db5TableIJiPKcEE4findIZ4mainEUlvE_EEDTclfp_EERKT_S1_.isra.0.cold",
    "_ZThn8_NSt6vectorIA3_iSaIS0_EEcvT_IiEEv",
    "_Z1fIXnwdlsrN1aIXcvT_Li1EEEE1b_iEEEvv",
    "_ZN4pool3run17h0123456789abcdefE.llvm.42",
    "_RINvNtCs1234_4pool4work3runRShB4_E",
];

libfuzzer_sys::fuzz_target!(init: tracer_fuzz::seed("elf", NAMES), |input: &[u8]| {
    if input.starts_with(b"_") {
        tracer_plan::fuzzing::symbol_name(&String::from_utf8_lossy(input));
    } else {
        let path = tracer_fuzz::scratch().join("program");
        std::fs::write(&path, input).unwrap();
        tracer_plan::fuzzing::binary(&path);
    }
});
