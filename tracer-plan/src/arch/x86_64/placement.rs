//! Moves a probe to a nearby instruction that the kernel emulates, when that provably changes
//! nothing:
//!
//! - control neither enters nor leaves between the two, so both run equally often;
//! - nothing between them can take long;
//! - every wanted value can still be read.
//!
//! When any of these is in doubt, the probe stays where it is.

use iced_x86::{CpuidFeature, FlowControl, Instruction, Mnemonic, OpKind};

use super::binary::Binary;
use super::body::Body;
use super::decode::{Cost, instruction_at, is_nop, taken};
use super::machine::Machine;
use crate::expr::{Condition, Expr};
use crate::refusal::Result;

/// The most instructions that a move crosses.
const MAX_DISTANCE: usize = 24;

/// Where a probe goes, and how it finds its values there.
#[derive(Debug, PartialEq)]
pub struct Placement {
    pub address: u64,
    /// The wanted values, in terms of the registers at `address`.
    pub values: Vec<Expr>,
    /// A hit counts only if this holds, as when a probed branch may lead elsewhere.
    pub condition: Option<Condition>,
}

impl Placement {
    pub fn at(address: u64, values: impl Into<Vec<Expr>>) -> Self {
        Self {
            address,
            values: values.into(),
            condition: None,
        }
    }
}

/// Places a probe for a function's entry on or after `address`.
pub fn place_entry(
    binary: &Binary,
    address: u64,
    wanted: &[Expr],
    may_move: bool,
) -> Result<Placement> {
    let first = instruction_at(binary, address).ok_or("there is no instruction there")?;
    let is_cheap = |site: &Instruction| Cost::of(binary, site.ip()) == Cost::Emulated;
    if may_move
        && !is_cheap(&first)
        && let Some(moved) = move_forward(binary, address, wanted, is_cheap)
    {
        return Ok(moved);
    }
    let is_safe = |site: &Instruction| hazard(binary, site).is_none();
    match hazard(binary, &first) {
        None => Ok(Placement::at(address, wanted)),
        Some(hazard) => move_forward(binary, address, wanted, is_safe)
            .ok_or_else(|| format!("it is on {hazard}").into()),
    }
}

/// Places a probe for an instruction inside a function, after it if that is cheap, or else before.
pub fn place_mark(
    binary: &Binary,
    address: u64,
    wanted: &[Expr],
    may_move: bool,
) -> Result<Placement> {
    let forward = place_entry(binary, address, wanted, may_move)?;
    let is_costly = may_move && Cost::of(binary, forward.address) == Cost::Stepped;
    let back = is_costly.then(|| move_back(&Body::decode(binary, address).ok()?, address, wanted));
    Ok(back.flatten().unwrap_or(forward))
}

/// Places a probe for the `ret` at `address` on or before it.
pub fn place_exit(body: &Body<'_>, address: u64, wanted: &[Expr]) -> Placement {
    move_back(body, address, wanted).unwrap_or_else(|| Placement::at(address, wanted))
}

fn move_forward(
    binary: &Binary,
    from: u64,
    wanted: &[Expr],
    is_good: impl Fn(&Instruction) -> bool,
) -> Option<Placement> {
    let body = Body::decode(binary, from).ok()?;
    let ahead = &body.instructions[body.position(from)?..];
    let distance = ahead.iter().take(MAX_DISTANCE + 1).position(is_good)?;
    let (crossed, address) = (&ahead[..distance], ahead[distance].ip());
    let is_sound = crossed.iter().all(is_brief)
        && !body.may_jump_anywhere()
        && !binary.branches().enters(from + 1..=address);
    if !is_sound {
        return None;
    }

    let mut machine = match from == body.range.start {
        true => Machine::at_entry(),
        false => Machine::mid_function(),
    };
    crossed.iter().for_each(|next| machine.execute(next));
    let values: Option<Vec<_>> = wanted.iter().map(|value| machine.recover(value)).collect();
    Some(Placement::at(address, values?))
}

fn move_back(body: &Body<'_>, from: u64, wanted: &[Expr]) -> Option<Placement> {
    use FlowControl::{IndirectBranch, Return, UnconditionalBranch};

    let (binary, before) = (body.binary, &body.instructions[..body.position(from)?]);
    let is_cheap = |site: &Instruction| Cost::of(binary, site.ip()) == Cost::Emulated;
    let at = before.iter().rposition(is_cheap)?;
    let (site, crossed) = (&before[at], &before[at + 1..]);
    // A nop that nothing leads to is padding, and what follows it is entered some other way.
    let is_reached = before[..at].last().is_none_or(|previous| {
        let flow = previous.flow_control();
        !matches!(flow, UnconditionalBranch | IndirectBranch | Return) && !is_nop(previous)
    }) || binary.branches().enters(site.ip()..=site.ip());
    let is_sound = crossed.len() < MAX_DISTANCE
        && crossed.iter().all(is_brief)
        && match site.flow_control() {
            FlowControl::Next => true,
            // The trap is paid whichever way it goes, and so on every turn of a loop.
            FlowControl::ConditionalBranch => !body.loops_through(site),
            _ => false,
        }
        && is_reached
        && !body.has_computed_jump()
        && !binary.branches().enters(site.ip() + 1..=from);
    if !is_sound {
        return None;
    }

    let mut machine = Machine::mid_function();
    before[at..].iter().for_each(|next| machine.execute(next));
    let predict = |value: &Expr| {
        let early = machine.resolve(value);
        // A load that the code makes later may see another thread's store.
        let is_sure = !early.is_opaque() && early.loads() == value.loads();
        (is_sure && !machine.may_have_changed(&early)).then_some(early)
    };
    Some(Placement {
        address: site.ip(),
        values: wanted.iter().map(predict).collect::<Option<_>>()?,
        condition: taken(site).ok()?.map(Condition::negated),
    })
}

/// Whether `instruction` goes on to the next without a wait or a trap.
fn is_brief(instruction: &Instruction) -> bool {
    use CpuidFeature as F;
    use Mnemonic as M;

    let is_ordinary = |feature: &F| {
        matches!(
            feature,
            F::INTEL8086
                | F::INTEL186
                | F::INTEL286
                | F::INTEL386
                | F::INTEL486
                | F::X64
                | F::CMOV
                | F::MULTIBYTENOP
                | F::CET_IBT
                | F::BMI1
                | F::BMI2
                | F::POPCNT
                | F::LZCNT
                | F::SSE
                | F::SSE2
                | F::SSE3
                | F::SSSE3
                | F::SSE4_1
                | F::SSE4_2
                | F::AVX
                | F::AVX2
                | F::FMA
        )
    };
    let is_atomic = instruction.has_lock_prefix()
        || instruction.mnemonic() == M::Xchg
            && instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    let waits_or_traps = matches!(
        instruction.mnemonic(),
        M::Lfence | M::Mfence | M::Sfence | M::Div | M::Idiv | M::Popfq | M::Wait
    );
    instruction.flow_control() == FlowControl::Next
        && instruction.cpuid_features().iter().all(is_ordinary)
        && !(is_atomic
            || waits_or_traps
            || instruction.is_string_instruction()
            || instruction.is_privileged())
}

/// What `instruction` is, if a probe on it could harm the program.
fn hazard(binary: &Binary, instruction: &Instruction) -> Option<&'static str> {
    // Kernels 6.18 to 7.2 turn a probe on one into a call, which overwrites the red zone.
    if is_nop(instruction) && instruction.len() == 5 {
        return Some("a 5-byte nop, where a probe can corrupt the stack");
    }
    // Older kernels look at the opcode and not at a VEX or EVEX prefix. They skip an instruction
    // that has the opcode of a jump, and lose their way after one that has that of a return.
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67);
    let bytes = binary.bytes_from(instruction.ip());
    let bytes = &bytes[bytes.iter().take_while(is_prefix).count()..];
    let ([0xc5, _, opcode, ..] | [0xc4, _, _, opcode, ..] | [0x62, _, _, _, opcode, ..]) = bytes
    else {
        return None;
    };
    matches!(opcode, 0x70..=0x7f | 0x90 | 0x9a | 0x9d | 0xc2 | 0xc3 | 0xca | 0xcb | 0xe8..=0xeb)
        .then_some("a vector instruction that some kernels take for a branch")
}
