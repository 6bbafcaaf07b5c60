//! Runs one way to a call, on values that may be unknown.
//!
//! What is known is the state *after* it: the preserved registers and the memory. So a register or a word of memory counts only
//! from where nothing overwrites it any more.

use std::ops::Range;

use iced_x86::{ConditionCode, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::flags::{Flags, low, signed};
use crate::arguments::caller::Caller;
use crate::arguments::memory::{Memory, overlap};

/// With their numbers in DWARF.
const PRESERVED: [(Register, u16); 6] = [
    (Register::RBX, 3),
    (Register::RBP, 6),
    (Register::R12, 12),
    (Register::R13, 13),
    (Register::R14, 14),
    (Register::R15, 15),
];
/// So much below the caller's frame is the library's by now.
const CALLEES: u64 = 1 << 20;

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

pub fn written_registers(instruction: &Instruction) -> Vec<Register> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers().iter();
    used.filter(|it| is_write(it.access())).map(|it| it.register().full_register()).filter(|it| it.is_gpr64()).collect()
}

/// `None` unless the instruction moves the stack pointer by a constant.
pub fn stack_growth(instruction: &Instruction) -> Option<i64> {
    let constant = instruction.try_immediate(1).ok().filter(|_| instruction.op0_register() == Register::RSP);
    match instruction.mnemonic() {
        Mnemonic::Push | Mnemonic::Pop if instruction.op0_register() != Register::RSP => {
            Some(-i64::from(instruction.stack_pointer_increment()))
        }
        Mnemonic::Sub => constant.map(|it| it as i64),
        Mnemonic::Add => constant.map(|it| -(it as i64)),
        _ => None,
    }
}

struct Store {
    step: usize,
    /// All of memory, if the address is unknown.
    place: Range<u64>,
    value: Option<u64>,
}

pub struct Machine<'m> {
    caller: &'m Caller,
    memory: &'m Memory<'m>,
    /// Each with how many of its low bytes are known.
    registers: [(u64, usize); 16],
    flags: Option<Flags>,
    step: usize,
    /// The step, address and size of each.
    loads: Vec<(usize, u64, u64)>,
    stores: Vec<Store>,
    /// The steps whose memory has been overwritten since.
    stale: Vec<usize>,
    /// The state cannot have come about in this way.
    is_refuted: bool,
}

impl<'m> Machine<'m> {
    /// `None` if `path` cannot be how the thread came to the call at `end`.
    pub fn replay(path: &[Instruction], end: u64, caller: &'m Caller, memory: &'m Memory<'m>) -> Option<Self> {
        let mut stale = Vec::new();
        loop {
            let (registers, flags, loads, stores) = Default::default();
            let mut machine =
                Self { caller, memory, registers, flags, step: 0, loads, stores, stale, is_refuted: false };
            machine.run(path, end);
            let is_overwritten = |(step, address, size): &&(usize, u64, u64)| {
                machine.stores.iter().any(|store| store.step >= *step && overlap(&store.place, *address, *size))
            };
            let overwritten: Vec<usize> = machine.loads.iter().filter(is_overwritten).map(|(step, ..)| *step).collect();
            if overwritten.is_empty() {
                return Some(machine).filter(|machine| !machine.is_refuted);
            }
            stale = [machine.stale, overwritten].concat();
        }
    }

    fn run(&mut self, path: &[Instruction], end: u64) {
        let written: Vec<Vec<Register>> = path.iter().map(written_registers).collect();
        let last_write = |register| written.iter().rposition(|its| its.contains(&register));
        let growth: i64 = path.iter().filter_map(stack_growth).sum();
        self.set(Register::RSP, Some(self.caller.stack().wrapping_add_signed(growth)));
        for (register, number) in PRESERVED.into_iter().filter(|(register, _)| last_write(*register).is_none()) {
            self.set(register, self.caller.register(number));
        }
        for (step, instruction) in path.iter().enumerate() {
            self.step = step;
            if instruction.is_jcc_short_or_near() && instruction.near_branch_target() != instruction.next_ip() {
                let is_taken = path.get(step + 1).map_or(end, Instruction::ip) != instruction.next_ip();
                self.is_refuted |= self.meets(instruction.condition_code()) == Some(!is_taken);
            }
            self.execute(instruction, &written[step]);
            for (register, number) in PRESERVED.into_iter().filter(|(register, _)| last_write(*register) == Some(step))
            {
                let Some(value) = self.caller.register(number) else { continue };
                self.is_refuted |= self.get(register).is_some_and(|replayed| replayed != value);
                self.set(register, Some(value));
                if instruction.mnemonic() == Mnemonic::Mov {
                    self.learn(instruction.op1_register(), Some(value));
                }
            }
        }
    }

    fn is_modelled(register: Register) -> bool {
        register.is_gpr() && !matches!(register, Register::AH | Register::BH | Register::CH | Register::DH)
    }

    pub fn low_bytes(&self, register: Register, size: usize) -> Option<u64> {
        let (value, known) = Self::is_modelled(register).then(|| self.registers[register.full_register().number()])?;
        (known >= size).then(|| low(value, size))
    }

    fn get(&self, register: Register) -> Option<u64> {
        self.low_bytes(register, register.size())
    }

    fn set(&mut self, register: Register, value: Option<u64>) {
        if register.is_gpr() {
            let (size, slot) = (register.size(), &mut self.registers[register.full_register().number()]);
            *slot = match value.filter(|_| Self::is_modelled(register)).map(|value| low(value, size)) {
                None => (0, 0),
                Some(value) if size >= 4 => (value, 8),
                Some(value) => (slot.0 - low(slot.0, size) + value, slot.1.max(size)),
            };
        }
    }

    /// Takes note of what a register must have held, going by a copy of it.
    fn learn(&mut self, register: Register, value: Option<u64>) {
        if let Some(value) = value.filter(|_| Self::is_modelled(register) && self.get(register).is_none()) {
            self.registers[register.full_register().number()] = (value, register.size());
        }
    }

    fn meets(&self, condition: ConditionCode) -> Option<bool> {
        self.flags?.meet(condition)
    }

    /// Of the operand in memory. Thread-local storage has none.
    pub fn address(&self, instruction: &Instruction) -> Option<u64> {
        let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory)?;
        let address = instruction.virtual_address(operand as u32, 0, |register, _, _| match register {
            Register::CS | Register::DS | Register::ES | Register::SS => Some(0),
            register => self.get(register),
        })?;
        Some(address.wrapping_add(if instruction.is_ip_rel_memory_operand() { self.caller.bias } else { 0 }))
    }

    /// What this way has last written there.
    pub fn stored(&self, address: u64, size: usize) -> Option<u64> {
        let last = self.stores.iter().rfind(|store| overlap(&store.place, address, size as u64))?;
        let is_whole = last.place.start == address && last.place.end - address >= size as u64;
        last.value.filter(|_| is_whole).map(|value| low(value, size))
    }

    /// What was there before the stores from step `since` on.
    fn load(&mut self, address: u64, size: usize, since: usize) -> Option<u64> {
        let callees = self.caller.stack().saturating_sub(CALLEES)..self.caller.stack();
        (!self.stale.contains(&since) && !overlap(&callees, address, size as u64)).then_some(())?;
        self.loads.push((since, address, size as u64));
        self.memory.load(address, size)
    }

    fn operand(&mut self, instruction: &Instruction, operand: u32) -> Option<u64> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.get(instruction.op_register(operand)),
            OpKind::Memory => {
                let (address, size) = (
                    self.address(instruction)?,
                    Some(instruction.memory_size().size()).filter(|it| (1..=8).contains(it))?,
                );
                self.stored(address, size).or_else(|| self.load(address, size, self.step))
            }
            _ => instruction.try_immediate(operand).ok(),
        }
    }

    fn execute(&mut self, instruction: &Instruction, written: &[Register]) {
        let (stack, address) = (self.get(Register::RSP), self.address(instruction));
        let (results, flags) = self.results(instruction).unwrap_or_default();
        let result = results.first().and_then(|(_, value)| *value);
        if instruction.rflags_modified() != 0 {
            self.flags = flags;
        }
        let mut factory = InstructionInfoFactory::new();
        if let Some(used) = factory.info(instruction).used_memory().iter().find(|it| is_write(it.access())) {
            let size = used.memory_size().size() as u64;
            let start =
                if instruction.mnemonic() == Mnemonic::Push { stack.map(|it| it.wrapping_sub(size)) } else { address };
            let place = start.filter(|_| size > 0).map_or(0..u64::MAX, |start| start..start.saturating_add(size));
            if let (Mnemonic::Mov, Some(start), None) = (instruction.mnemonic(), start, result) {
                let copy = self.load(start, size as usize, self.step + 1);
                self.learn(instruction.op1_register(), copy);
            }
            self.stores.push(Store { step: self.step, place, value: result });
        }
        let is_result = |register: &&Register| results.iter().any(|(its, _)| its.full_register() == **register);
        written.iter().filter(|it| !is_result(it)).for_each(|register| self.set(*register, None));
        results.into_iter().for_each(|(register, value)| self.set(register, value));
        if let Some(growth) = stack_growth(instruction) {
            self.set(Register::RSP, stack.map(|stack| stack.wrapping_add_signed(-growth)));
        }
    }

    /// The registers that an instruction sets, where none stands for its memory, and its flags. `None` if nothing is known.
    #[allow(clippy::type_complexity)]
    fn results(&mut self, instruction: &Instruction) -> Option<(Vec<(Register, Option<u64>)>, Option<Flags>)> {
        use Mnemonic::*;
        let (mnemonic, target) = (instruction.mnemonic(), instruction.op0_register());
        let size_of = |operand| match instruction.op_kind(operand) {
            OpKind::Register => instruction.op_register(operand).size(),
            _ => instruction.memory_size().size(),
        };
        let (size, is_with_itself) = (size_of(0), target != Register::None && target == instruction.op1_register());
        let (value, flags) = match mnemonic {
            Mov | Movzx => (self.operand(instruction, 1)?, None),
            Movsx | Movsxd => (signed(self.operand(instruction, 1)?, size_of(1)) as u64, None),
            Lea => (self.address(instruction)?, None),
            Push => return Some((vec![(Register::None, self.operand(instruction, 0))], None)),
            Cdqe => return Some((vec![(Register::RAX, Some(signed(self.get(Register::EAX)?, 4) as u64))], None)),
            Cdq => {
                return Some((vec![(Register::EDX, Some((signed(self.get(Register::EAX)?, 4) >> 32) as u64))], None));
            }
            Idiv if size == 4 => {
                let dividend = (self.get(Register::EDX)? << 32 | self.get(Register::EAX)?) as i64;
                let divisor = signed(self.operand(instruction, 0)?, 4);
                let [quotient, rest] =
                    [dividend.checked_div(divisor), dividend.checked_rem(divisor)].map(|it| it.map(|it| it as u64));
                return Some((vec![(Register::EAX, quotient), (Register::EDX, rest)], None));
            }
            Xor | Sub if is_with_itself => (0, Some(Flags::of_logic(0, size))),
            Sbb if is_with_itself => (u64::from(self.flags?.carry).wrapping_neg(), None),
            Not => (!self.operand(instruction, 0)?, None),
            Neg => self.operand(instruction, 0).map(|it| (it.wrapping_neg(), Some(Flags::of_sum(0, -1, it, size))))?,
            Inc | Dec => {
                (self.operand(instruction, 0)?.wrapping_add_signed(if mnemonic == Inc { 1 } else { -1 }), None)
            }
            Imul if instruction.op_count() > 1 => {
                let last = instruction.op_count() - 1;
                (self.operand(instruction, last - 1)?.wrapping_mul(self.operand(instruction, last)?), None)
            }
            Add | Sub | Cmp | Adc | Sbb | And | Test | Or | Xor | Shl | Sal | Shr | Sar => {
                let (a, b) = (self.operand(instruction, 0)?, self.operand(instruction, 1)?);
                let (logic, shift) = (|it| (it, Some(Flags::of_logic(it, size))), b & if size == 8 { 63 } else { 31 });
                match mnemonic {
                    Add => (a.wrapping_add(b), Some(Flags::of_sum(a, 1, b, size))),
                    Sub | Cmp => (a.wrapping_sub(b), Some(Flags::of_sum(a, -1, b, size))),
                    Adc => (a.wrapping_add(b).wrapping_add(self.flags?.carry.into()), None),
                    Sbb => (a.wrapping_sub(b).wrapping_sub(self.flags?.carry.into()), None),
                    And | Test => logic(a & b),
                    Or => logic(a | b),
                    Xor => logic(a ^ b),
                    Shr => (a >> shift, None),
                    Sar => ((signed(a, size) >> shift) as u64, None),
                    _ => (a << shift, None),
                }
            }
            // Of the instructions with a condition, only a jump has no operand to set.
            _ if instruction.condition_code() != ConditionCode::None
                && instruction.op0_kind() != OpKind::NearBranch64 =>
            {
                let is_met = self.meets(instruction.condition_code())?;
                (
                    if instruction.op_count() == 1 { is_met.into() } else { self.operand(instruction, is_met.into())? },
                    None,
                )
            }
            _ => return None,
        };
        Some((if matches!(mnemonic, Cmp | Test) { Vec::new() } else { vec![(target, Some(value))] }, flags))
    }
}
