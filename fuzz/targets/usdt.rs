//! A USDT note with its operands. An input is the note's content.

#![no_main]

const OPERANDS: [&str; 4] = [
    "8@%rbx %rbx -4@%ebp 1@%dil -1@%r15b -2@%r13w 4f@%edi 8f@%xmm0",
    "-4@$-1 4@$0x10 8@$stats+8 4@(%r12) 8@-80(%rbx) -4@(%r8, %r9, 4)",
    "8@stats(,%rax,8) -4@40+stats(%rip) -4@stats-40(%rip) 4@8(%rip)",
    "-4@%fs:local@tpoff 8@%fs:(%rax) 4@%gs:0",
];

fn seed() {
    let note = |operands| format!("{:24}provider\0name\0{operands}\0", "");
    tracer_fuzz::seed("usdt", OPERANDS.map(note));
}

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| tracer_plan::fuzzing::usdt_note(input));
