//! Reads x86-64 code: what a probe costs where, and what the registers hold there.

mod accessor;
mod body;
mod branches;
mod flow;
mod machine;
mod placement;
mod pointers;
mod reach;

use iced_x86::{ConditionCode, Decoder, DecoderOptions, FlowControl, Formatter, Instruction};
use iced_x86::{IntelFormatter, Mnemonic, OpKind, Register};
use tracer_abi::slot;

pub use self::accessor::Accessor;
pub use self::body::{Body, Exit};
pub use self::branches::Branches;
pub use self::flow::ArgumentHomes;
pub use self::machine::Machine;
pub use self::placement::{Placement, place_entry, place_exit, place_mark, recover};
use crate::elf::Binary;
use crate::expr::{Atom, Condition, Expr, Int};

pub const RAX: u8 = 0;
pub const RSP: u8 = 4;

/// The registers of the first six integer arguments in the System V ABI.
const ARGUMENT_REGISTERS: [u8; 6] = [7, 6, 2, 1, 8, 9];

/// Integer argument `n`, at a function's first instruction.
pub fn argument(n: u8) -> Expr {
    match ARGUMENT_REGISTERS.get(usize::from(n)) {
        Some(register) => Expr::register(*register),
        None => stack_argument(n - ARGUMENT_REGISTERS.len() as u8),
    }
}

/// The `n`th argument that did not fit in the registers, at a function's first instruction.
pub fn stack_argument(n: u8) -> Expr {
    (Expr::register(RSP) + (8 + 8 * u64::from(n)).into()).load(Int::U64)
}

/// What `at_entry` is at the `call` that leads there, before the return address is pushed.
pub fn before_call(at_entry: &Expr) -> Expr {
    at_entry.replace(|atom| (*atom == Atom::Register(RSP)).then(|| Expr::register(RSP) - 8.into()))
}

/// The value of a general register, such as `rax` or `r8d`.
pub fn register_named(name: &str) -> Option<Expr> {
    // The disassembler calls `r8b` by Intel's name for it, `r8l`.
    let name = match name.strip_suffix('b') {
        Some(stem) if stem.starts_with('r') => format!("{stem}l"),
        _ => name.to_owned(),
    };
    let register = Register::values().find(|it| format!("{it:?}").eq_ignore_ascii_case(&name))?;
    Some(Expr::register(slot_of(register)?).cast(Int::unsigned(register.size() as u8)))
}

/// The slot whose low bytes are `register`.
fn slot_of(register: Register) -> Option<u8> {
    let is_high_byte = matches!(
        register,
        Register::AH | Register::BH | Register::CH | Register::DH
    );
    (register.is_gpr() && !is_high_byte).then(|| register.full_register().number() as u8)
}

/// How the kernel gets past a probed instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// In the trap's handler.
    Emulated,
    /// By a single step, which takes a second trap.
    Stepped,
}

impl Cost {
    /// Goes by the forms that every supported kernel emulates, none of which has a legacy prefix.
    pub fn of(binary: &Binary, address: u64) -> Self {
        match binary.bytes_from(address) {
            // nop, push, short jcc, call, jmp; then push of r8 to r15, and long jcc.
            [0x90 | 0x50..=0x57 | 0x70..=0x7f | 0xe8 | 0xe9 | 0xeb, ..]
            | [0x41, 0x50..=0x57, ..]
            | [0x0f, 0x80..=0x8f, ..] => Self::Emulated,
            _ => Self::Stepped,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Emulated => "emulated",
            Self::Stepped => "stepped",
        }
    }
}

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'b> {
    Address(u64),
    /// Wherever the loader finds this symbol, which may be in the same binary.
    Import(&'b str),
    Unknown,
}

impl Binary {
    /// The instructions from `address` on, to the end of the segment.
    pub fn instructions(&self, address: u64) -> impl Iterator<Item = Instruction> {
        Decoder::with_ip(64, self.bytes_from(address), address, DecoderOptions::NONE).into_iter()
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        self.instructions(address)
            .next()
            .filter(|it| !it.is_invalid())
    }

    pub fn is_nop(&self, address: u64) -> bool {
        self.instruction_at(address)
            .is_some_and(|it| it.mnemonic() == Mnemonic::Nop)
    }

    pub fn disassemble(&self, address: u64) -> String {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        let mut text = String::new();
        formatter.format(&self.instruction_at(address).unwrap_or_default(), &mut text);
        text
    }

    /// Where `branch` leads, looking through the procedure linkage table.
    pub fn target(&self, branch: &Instruction) -> Target<'_> {
        let through_slot = |branch: &Instruction| {
            let symbol = self.relocations().symbol_in(branch.ip_rel_memory_address());
            symbol.map_or(Target::Unknown, Target::Import)
        };
        if branch.is_ip_rel_memory_operand() {
            return through_slot(branch);
        }
        if branch.op0_kind() != OpKind::NearBranch64 {
            return Target::Unknown;
        }
        let address = branch.near_branch_target();
        if !self.is_linkage_table(address) {
            return Target::Address(address);
        }
        let jump = self
            .instructions(address)
            .find(|it| it.mnemonic() != Mnemonic::Endbr64);
        jump.map_or(Target::Unknown, |jump| through_slot(&jump))
    }

    /// Where `branch` leads, if that is code in this binary.
    pub fn local_target(&self, branch: &Instruction) -> Option<u64> {
        match self.target(branch) {
            Target::Address(address) => Some(address),
            Target::Import(name) => self.symbols().function(name),
            Target::Unknown => None,
        }
    }
}

/// When `branch` is taken, for a probe on it. `None` means always.
pub fn taken(branch: &Instruction) -> Result<Option<Condition>, String> {
    use ConditionCode as C;
    const CARRY: u64 = 1;
    const PARITY: u64 = 1 << 2;
    const ZERO: u64 = 1 << 6;
    const SIGN: u64 = 1 << 7;
    const OVERFLOW: u64 = 1 << 11;

    if branch.flow_control() != FlowControl::ConditionalBranch {
        return Ok(None);
    }
    if !branch.is_jcc_short_or_near() {
        return Err("a branch there depends on more than the flags".to_owned());
    }
    let flags = |mask| Expr::register(slot::FLAGS).and(mask);
    // The sum carries a set sign flag up to the overflow flag, where it makes their exclusive or.
    let less_or =
        |other| (flags(SIGN | OVERFLOW | other) + (OVERFLOW - SIGN).into()).and(OVERFLOW | other);
    let code = branch.condition_code();
    let value = match code {
        C::o | C::no => flags(OVERFLOW),
        C::b | C::ae => flags(CARRY),
        C::e | C::ne => flags(ZERO),
        C::be | C::a => flags(CARRY | ZERO),
        C::s | C::ns => flags(SIGN),
        C::p | C::np => flags(PARITY),
        C::l | C::ge => less_or(0),
        _ => less_or(ZERO),
    };
    let wants_zero = matches!(
        code,
        C::no | C::ae | C::ne | C::a | C::ns | C::np | C::ge | C::g
    );
    Ok(Some(Condition { value, wants_zero }))
}
