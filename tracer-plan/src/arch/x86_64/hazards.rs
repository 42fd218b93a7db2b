//! The instructions on which a probe could harm the program.

use iced_x86::{Instruction, Mnemonic};

use super::decode::is_nop;
use super::shadow_stack::ShadowStack;
use crate::elf::ElfFile;

/// What `instruction` is, if it must not be probed.
pub fn hazard(
    elf: &ElfFile,
    instruction: &Instruction,
    shadow_stack: ShadowStack,
) -> Option<&'static str> {
    let addresses = instruction.ip()..instruction.next_ip();
    if shadow_stack == ShadowStack::AtRisk && instruction.mnemonic() == Mnemonic::Call {
        Some("a call, where a probe can kill a program that has a shadow stack")
    } else if is_nop(instruction) && instruction.len() == 5 {
        // Kernels 6.18 to 7.2 turn a probe on one into a call, which overwrites the red zone.
        Some("a 5-byte nop, where a probe can corrupt the stack")
    } else if elf.relocations().rewrites_code(addresses) {
        // The kernel takes its copy of a probed instruction from the file, not from memory.
        Some("an instruction that the loader rewrites, which a probe would undo")
    } else if looks_like_a_branch(elf.bytes_from(instruction.ip())) {
        Some("a vector instruction that some kernels take for a branch")
    } else {
        None
    }
}

/// Older kernels look at the opcode and not at a VEX or EVEX prefix. They skip an instruction that
/// has the opcode of a jump, and lose their way after one that has that of a return.
fn looks_like_a_branch(bytes: &[u8]) -> bool {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67);
    let bytes = &bytes[bytes.iter().take_while(is_prefix).count()..];
    let ([0xc5, _, opcode, ..] | [0xc4, _, _, opcode, ..] | [0x62, _, _, _, opcode, ..]) = bytes
    else {
        return false;
    };
    matches!(opcode, 0x70..=0x7f | 0x90 | 0x9a | 0x9d | 0xc2 | 0xc3 | 0xca | 0xcb | 0xe8..=0xeb)
}
