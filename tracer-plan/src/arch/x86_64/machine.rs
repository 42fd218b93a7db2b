//! Runs straight-line code on expressions instead of numbers.
//!
//! The few instructions that copy or compute addresses are followed. Whatever any other writes
//! becomes opaque, so an unfamiliar instruction loses knowledge and never invents it.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};
use tracer_abi::slot;

use super::abi::{CALLER_SAVED, RAX, RBP, RSP, argument, is_general_register, slot_of};
use super::decode::{instructions, is_write, written_slots};
use crate::elf::ElfFile;
use crate::expr::{Atom, Expr, Int};

/// A value with more atoms is given up, so that no code can make the analysis explode.
const MAX_ATOMS: usize = 64;

/// Registers and memory, in terms of what they held where the machine started.
#[derive(Clone)]
pub struct Machine {
    pub registers: [Expr; 16],
    stores: Vec<MemoryWrite>,
    /// At a function's entry, nothing can point below the stack pointer yet.
    started_at_entry: bool,
    opaque_values: u32,
}

/// The address of a write to memory, its size in bytes, and its value.
#[derive(Clone)]
struct MemoryWrite(Expr, u64, Expr);

impl Machine {
    pub fn at_entry() -> Self {
        Self {
            started_at_entry: true,
            ..Self::mid_function()
        }
    }

    pub fn mid_function() -> Self {
        Self {
            registers: std::array::from_fn(|slot| Expr::register(slot as u8)),
            stores: Vec::new(),
            started_at_entry: false,
            opaque_values: 0,
        }
    }

    pub fn register(&self, slot: u8) -> &Expr {
        &self.registers[usize::from(slot)]
    }

    /// What `now`, which speaks of the present registers, is in terms of the first ones.
    pub fn resolve(&self, now: &Expr) -> Expr {
        now.replace(|atom| match atom {
            Atom::Register(slot) => self.registers.get(usize::from(*slot)).cloned(),
            _ => None,
        })
    }

    /// What argument `n` would be if a function were entered now.
    pub fn argument(&self, n: u8) -> Expr {
        self.resolve(&argument(n))
    }

    /// Where `branch`, which goes through a register or memory, would lead now.
    pub fn target(&self, branch: &Instruction) -> Option<Expr> {
        self.clone().operand(branch, 0)
    }

    /// The reverse of [`Self::resolve`]: finds a value of the start in the present registers.
    pub fn recover(&self, value: &Expr) -> Option<Expr> {
        if self.may_have_changed(value) {
            return None;
        }
        let registers = || (0..).map(Expr::register).zip(&self.registers);
        let recovered = value.try_replace(&mut |atom| match atom {
            Atom::Register(slot::FLAGS) => Err(()),
            _ if is_general_register(atom) => {
                let copy = registers().find_map(|(register, held)| {
                    let added = held.offset_from(&atom.clone().into())?;
                    Some(register - added.cast_unsigned().into())
                });
                copy.map(Some).ok_or(())
            }
            // The low bytes may outlive the register as a whole.
            Atom::Cast(int, _) => Ok(registers()
                .find(|(_, held)| (*held).clone().cast(*int).as_atom() == Some(atom))
                .map(|(register, _)| register.cast(*int))),
            _ => Ok(None),
        });
        recovered.ok()
    }

    /// Whether each register in `value` holds what it held at the start.
    pub fn keeps_registers_of(&self, value: &Expr) -> bool {
        !value.contains(|atom| match atom {
            Atom::Register(slot @ 0..=15) => self.register(*slot).as_atom() != Some(atom),
            _ => false,
        })
    }

    /// Whether memory that `value` loads may have been written since the start.
    pub fn may_have_changed(&self, value: &Expr) -> bool {
        value.contains(|atom| match atom {
            Atom::Load(int, address) => self.last_store(address, *int).is_some(),
            _ => false,
        })
    }

    /// Runs from `address` up to the first branch, if that is within `window` instructions.
    pub fn run_to_branch(
        &mut self,
        elf: &ElfFile,
        address: u64,
        window: usize,
    ) -> Option<Instruction> {
        for next in instructions(elf, address).take(window) {
            if next.flow_control() != FlowControl::Next {
                return Some(next);
            }
            self.execute(&next);
        }
        None
    }

    pub fn execute(&mut self, instruction: &Instruction) {
        if self.follow(instruction).is_none() {
            self.forget_what_is_written(instruction);
        }
    }

    pub fn take_conditional_move(&mut self, instruction: &Instruction) {
        let mut plain = *instruction;
        plain.set_code(iced_x86::Code::Mov_r64_rm64);
        self.execute(&plain);
    }

    pub fn forget_stores(&mut self) {
        self.stores.clear();
    }

    /// Passes over a call to code that keeps to the ABI.
    pub fn skip_call(&mut self) {
        for slot in CALLER_SAVED {
            self.registers[usize::from(slot)] = self.opaque();
        }
    }

    pub fn push(&mut self, value: Expr) {
        let top = self.register(RSP).clone() - 8.into();
        self.registers[usize::from(RSP)] = top.clone();
        self.stores.push(MemoryWrite(top, 8, value));
    }

    pub fn pop(&mut self) -> Expr {
        let top = self.register(RSP).clone();
        self.registers[usize::from(RSP)] = top.clone() + 8.into();
        self.load(top, Int::U64)
    }

    /// An integer operand, zero-extended.
    pub fn operand(&mut self, instruction: &Instruction, operand: u32) -> Option<Expr> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.read(instruction.op_register(operand)),
            OpKind::Memory => {
                let int = Int::unsigned(operand_bytes(instruction, operand)?);
                Some(self.load(self.address(instruction)?, int))
            }
            _ => instruction.try_immediate(operand).ok().map(Expr::from),
        }
    }

    /// The memory that is the first operand, as a load of it.
    pub fn destination(&self, instruction: &Instruction) -> Option<Expr> {
        let int = Int::unsigned(operand_bytes(instruction, 0)?);
        (instruction.op0_kind() == OpKind::Memory).then_some(self.address(instruction)?.load(int))
    }

    /// Returns `None`, having changed nothing, for an instruction that it does not model.
    fn follow(&mut self, insn: &Instruction) -> Option<()> {
        let is_full_width = insn.stack_pointer_increment().abs() == 8;
        let has_one_register_twice =
            insn.op0_kind() == OpKind::Register && insn.op0_register() == insn.op1_register();
        let value = match insn.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movzx => self.operand(insn, 1)?,
            Mnemonic::Movsx | Mnemonic::Movsxd => self
                .operand(insn, 1)?
                .cast(Int::signed(operand_bytes(insn, 1)?)),
            Mnemonic::Lea if insn.segment_prefix() == Register::None => self.address(insn)?,
            Mnemonic::Add => self.operand(insn, 0)? + self.operand(insn, 1)?,
            Mnemonic::Sub => self.operand(insn, 0)? - self.operand(insn, 1)?,
            Mnemonic::Xor if has_one_register_twice => 0.into(),
            Mnemonic::Shl if insn.op1_kind() == OpKind::Immediate8 && insn.immediate8() < 32 => {
                self.operand(insn, 0)? * (1 << insn.immediate8())
            }
            Mnemonic::Imul if insn.op_count() == 3 => self.operand(insn, 1)? * insn.immediate(2),
            Mnemonic::Cdqe => return self.set(RAX, self.register(RAX).clone().cast(Int::I32)),
            Mnemonic::Push if is_full_width => {
                return self.operand(insn, 0).map(|value| self.push(value));
            }
            Mnemonic::Pop if is_full_width && insn.op0_register().is_gpr64() => self.pop(),
            Mnemonic::Leave if insn.code() == iced_x86::Code::Leaveq => {
                self.set(RSP, self.register(RBP).clone());
                let saved = self.pop();
                return self.set(RBP, saved);
            }
            _ => return None,
        };
        let bytes = operand_bytes(insn, 0)?;
        let value = value.cast(Int::unsigned(bytes));
        match insn.op0_kind() {
            OpKind::Memory => {
                let address = self.address(insn)?;
                self.stores.push(MemoryWrite(address, bytes.into(), value));
                Some(())
            }
            // A narrower write keeps the rest of the register, which a sum cannot express.
            _ if bytes >= 4 => self.set(slot_of(insn.op0_register())?, value),
            _ => None,
        }
    }

    fn forget_what_is_written(&mut self, instruction: &Instruction) {
        use Mnemonic::{Btc, Btr, Bts};

        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(instruction);
        for memory in (info.used_memory().iter()).filter(|used| is_write(used.access())) {
            let bytes = memory.memory_size().size() as u64;
            let is_plain = bytes > 0
                && instruction.op0_kind() == OpKind::Memory
                && !instruction.is_stack_instruction()
                && !matches!(instruction.mnemonic(), Bts | Btr | Btc);
            let address = self.address(instruction).filter(|_| is_plain);
            let (address, value) = (address.unwrap_or_else(|| self.opaque()), self.opaque());
            self.stores.push(MemoryWrite(address, bytes, value));
        }
        for slot in written_slots(info) {
            self.registers[usize::from(slot)] = self.opaque();
        }
    }

    fn set(&mut self, slot: u8, value: Expr) -> Option<()> {
        let is_small = value.count(|_| true) <= MAX_ATOMS;
        self.registers[usize::from(slot)] = if is_small { value } else { self.opaque() };
        Some(())
    }

    fn read(&self, register: Register) -> Option<Expr> {
        let whole = self.register(slot_of(register)?).clone();
        Some(whole.cast(Int::unsigned(register.size() as u8)))
    }

    fn address(&self, insn: &Instruction) -> Option<Expr> {
        let part = |register| match register {
            Register::None => Some(Expr::default()),
            _ if register.is_gpr64() => self.read(register),
            _ => None,
        };
        let offset = match insn.memory_base() {
            Register::RIP => Expr::address(insn.ip_rel_memory_address()),
            base => {
                let index = part(insn.memory_index())? * insn.memory_index_scale().into();
                part(base)? + index + insn.memory_displacement64().into()
            }
        };
        match insn.segment_prefix() {
            Register::FS => Some(offset + Expr::register(slot::THREAD_POINTER)),
            Register::GS => None,
            _ => Some(offset),
        }
    }

    fn load(&mut self, address: Expr, int: Int) -> Expr {
        match self.last_store(&address, int) {
            None => address.load(int),
            Some(MemoryWrite(at, bytes, value)) if *at == address && *bytes >= int.bytes.into() => {
                value.clone().cast(int)
            }
            Some(_) => self.opaque(),
        }
    }

    /// The latest store that may have touched the `int` at `address`.
    fn last_store(&self, address: &Expr, int: Int) -> Option<&MemoryWrite> {
        let may_overlap = |MemoryWrite(at, bytes, _): &&MemoryWrite| match at.offset_from(address) {
            Some(offset) => -(*bytes as i64) < offset && offset < int.bytes.into(),
            None if at.is_opaque() => true,
            None => !self.is_private(at, *bytes) && !self.is_private(address, int.bytes.into()),
        };
        self.stores.iter().rfind(may_overlap)
    }

    /// Whether only the stack pointer leads to these bytes: the new frame, and its return address.
    fn is_private(&self, address: &Expr, bytes: u64) -> bool {
        let offset = address.offset_from(&Expr::register(RSP));
        self.started_at_entry
            && offset.is_some_and(|offset| offset.saturating_add_unsigned(bytes) <= 8)
    }

    fn opaque(&mut self) -> Expr {
        self.opaque_values += 1;
        Atom::Opaque(self.opaque_values).into()
    }
}

/// The address that `store` writes a pointer to, if that is a field at `offset` in some struct.
pub fn stored_field(store: &Instruction, offset: u64) -> Option<Expr> {
    let is_match = store.mnemonic() == Mnemonic::Mov
        && store.op1_register().is_gpr64()
        && store.memory_displacement64() == offset
        && store.memory_base() != Register::RSP;
    let field = is_match.then(|| Machine::mid_function().destination(store))??;
    Some(field.as_load()?.1.clone())
}

fn operand_bytes(instruction: &Instruction, operand: u32) -> Option<u8> {
    let bytes = match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        OpKind::Memory => instruction.memory_size().size(),
        _ => return None,
    };
    matches!(bytes, 1 | 2 | 4 | 8).then_some(bytes as u8)
}
