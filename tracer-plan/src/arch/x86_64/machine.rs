//! Runs straight-line code on expressions instead of numbers.
//!
//! The few instructions that copy or compute addresses are followed. Whatever any other writes
//! becomes opaque, so an unfamiliar instruction loses knowledge and never invents it.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use tracer_abi::slot;

use super::{RAX, RSP, slot_of};
use crate::expr::{Atom, Expr, Int};

const RBP: u8 = 5;
const CALLER_SAVED: [u8; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];

/// A value with more atoms is given up, so that no code can make the analysis explode.
const MAX_ATOMS: usize = 64;

/// Registers and memory, in terms of what they held where the machine started.
#[derive(Clone)]
pub struct Machine {
    registers: [Expr; 16],
    stores: Vec<Store>,
    /// At a function's entry, nothing can point below the stack pointer yet.
    started_at_entry: bool,
    opaque_values: u32,
}

#[derive(Clone)]
struct Store {
    address: Expr,
    bytes: u64,
    value: Expr,
}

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

    /// Whether memory that `value` loads may have been written since the start.
    pub fn may_have_changed(&self, value: &Expr) -> bool {
        value.contains(|atom| match atom {
            Atom::Load(int, address) => self.last_store(address, *int).is_some(),
            _ => false,
        })
    }

    pub fn step(&mut self, instruction: &Instruction) {
        if self.follow(instruction).is_none() {
            self.forget_what_is_written(instruction);
        }
    }

    pub fn take_conditional_move(&mut self, instruction: &Instruction) {
        let mut plain = *instruction;
        plain.set_code(iced_x86::Code::Mov_r64_rm64);
        self.step(&plain);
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
        self.stores.push(Store {
            address: top,
            bytes: 8,
            value,
        });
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
    pub fn place(&self, instruction: &Instruction) -> Option<Expr> {
        let int = Int::unsigned(operand_bytes(instruction, 0)?);
        (instruction.op0_kind() == OpKind::Memory).then_some(self.address(instruction)?.load(int))
    }

    /// Returns `None`, having changed nothing, for an instruction that it does not model.
    fn follow(&mut self, it: &Instruction) -> Option<()> {
        let is_full_width = it.stack_pointer_increment().abs() == 8;
        let value = match it.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movzx => self.operand(it, 1)?,
            Mnemonic::Movsx | Mnemonic::Movsxd => self
                .operand(it, 1)?
                .cast(Int::signed(operand_bytes(it, 1)?)),
            Mnemonic::Lea if it.segment_prefix() == Register::None => self.address(it)?,
            Mnemonic::Add => self.operand(it, 0)? + self.operand(it, 1)?,
            Mnemonic::Sub => self.operand(it, 0)? - self.operand(it, 1)?,
            Mnemonic::Xor
                if it.op0_kind() == OpKind::Register && it.op0_register() == it.op1_register() =>
            {
                0.into()
            }
            Mnemonic::Shl if it.op1_kind() == OpKind::Immediate8 && it.immediate8() < 32 => {
                self.operand(it, 0)? * (1 << it.immediate8())
            }
            Mnemonic::Imul if it.op_count() == 3 => self.operand(it, 1)? * it.immediate(2),
            Mnemonic::Cdqe => return self.set(RAX, self.register(RAX).clone().cast(Int::I32)),
            Mnemonic::Push if is_full_width => {
                return self.operand(it, 0).map(|value| self.push(value));
            }
            Mnemonic::Pop if is_full_width && it.op0_register().is_gpr64() => self.pop(),
            Mnemonic::Leave if it.code() == iced_x86::Code::Leaveq => {
                self.set(RSP, self.register(RBP).clone());
                let saved = self.pop();
                return self.set(RBP, saved);
            }
            _ => return None,
        };
        let bytes = operand_bytes(it, 0)?;
        let value = value.cast(Int::unsigned(bytes));
        match it.op0_kind() {
            OpKind::Memory => {
                let address = self.address(it)?;
                self.stores.push(Store {
                    address,
                    bytes: bytes.into(),
                    value,
                });
                Some(())
            }
            // A narrower write keeps the rest of the register, which a sum cannot express.
            _ if bytes >= 4 => self.set(slot_of(it.op0_register())?, value),
            _ => None,
        }
    }

    fn forget_what_is_written(&mut self, instruction: &Instruction) {
        let writes = |access| {
            !matches!(
                access,
                OpAccess::None | OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
            )
        };
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(instruction);
        for memory in info.used_memory().iter().filter(|it| writes(it.access())) {
            let bytes = memory.memory_size().size() as u64;
            let is_plain = bytes > 0
                && instruction.op0_kind() == OpKind::Memory
                && !instruction.is_stack_instruction()
                && !matches!(
                    instruction.mnemonic(),
                    Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc
                );
            let address = self.address(instruction).filter(|_| is_plain);
            let (address, value) = (address.unwrap_or_else(|| self.opaque()), self.opaque());
            self.stores.push(Store {
                address,
                bytes,
                value,
            });
        }
        for used in info
            .used_registers()
            .iter()
            .filter(|it| writes(it.access()))
        {
            if let Some(slot) = slot_of(used.register().full_register()) {
                self.registers[usize::from(slot)] = self.opaque();
            }
        }
    }

    fn set(&mut self, slot: u8, value: Expr) -> Option<()> {
        let is_small = value.count(|_| true) <= MAX_ATOMS;
        self.registers[usize::from(slot)] = if is_small { value } else { self.opaque() };
        Some(())
    }

    fn read(&self, register: Register) -> Option<Expr> {
        Some(
            self.register(slot_of(register)?)
                .clone()
                .cast(Int::unsigned(register.size() as u8)),
        )
    }

    fn address(&self, it: &Instruction) -> Option<Expr> {
        let part = |register| match register {
            Register::None => Some(Expr::default()),
            _ if register.is_gpr64() => self.read(register),
            _ => None,
        };
        let offset = match it.memory_base() {
            Register::RIP => Expr::address(it.ip_rel_memory_address()),
            base => {
                let index = part(it.memory_index())? * it.memory_index_scale().into();
                part(base)? + index + it.memory_displacement64().into()
            }
        };
        match it.segment_prefix() {
            Register::FS => Some(offset + Expr::register(slot::THREAD_POINTER)),
            Register::GS => None,
            _ => Some(offset),
        }
    }

    fn load(&mut self, address: Expr, int: Int) -> Expr {
        match self.last_store(&address, int) {
            None => address.load(int),
            Some(store) if store.address == address && store.bytes >= int.bytes.into() => {
                store.value.clone().cast(int)
            }
            Some(_) => self.opaque(),
        }
    }

    /// The latest store that may have touched the `int` at `address`.
    fn last_store(&self, address: &Expr, int: Int) -> Option<&Store> {
        self.stores
            .iter()
            .rfind(|store| match store.address.offset_from(address) {
                Some(offset) => -(store.bytes as i64) < offset && offset < int.bytes.into(),
                None => {
                    store.address.is_opaque()
                        || !self.is_private(&store.address, store.bytes)
                            && !self.is_private(address, int.bytes.into())
                }
            })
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

fn operand_bytes(instruction: &Instruction, operand: u32) -> Option<u8> {
    let bytes = match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        OpKind::Memory => instruction.memory_size().size(),
        _ => return None,
    };
    matches!(bytes, 1 | 2 | 4 | 8).then_some(bytes as u8)
}
