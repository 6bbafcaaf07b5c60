//! Replays the instructions before a call, to find what it was given. This needs no debug information.

mod flags;
mod machine;
mod paths;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use self::machine::Machine;
use super::caller::Caller;
use super::memory::Memory;
use crate::image::Image;

const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

/// A call, with every way in which its function can come to it. Addresses are those in the file.
pub struct Approach {
    call: Instruction,
    /// The last instructions of each way, in the order in which they run.
    paths: Vec<Vec<Instruction>>,
}

impl Approach {
    pub fn to(image: &Image, returns_to: u64) -> Option<Self> {
        let (call, paths) = paths::to_call(image, returns_to)?;
        Some(Self { call, paths })
    }

    /// What all ways agree on that can have been taken.
    fn agreed(&self, caller: &Caller, memory: &Memory, value: impl Fn(&Machine) -> Option<u64>) -> Option<u64> {
        let machines = self.paths.iter().filter_map(|path| Machine::replay(path, self.call.ip(), caller, memory));
        let mut values = machines.map(|machine| value(&machine));
        values.next()?.filter(|first| values.all(|other| other == Some(*first)))
    }

    pub fn argument(&self, caller: &Caller, memory: &Memory, position: usize, size: usize) -> Option<u64> {
        self.agreed(caller, memory, |machine| match ARGUMENTS.get(position) {
            Some(register) => machine.low_bytes(*register, size),
            None => machine.stored(caller.stacked_argument(position)?, size),
        })
    }

    /// The function that was called, past the linker's stub.
    pub fn target(&self, caller: &Caller, memory: &Memory) -> Option<u64> {
        let first = match self.call.op0_kind() {
            OpKind::NearBranch64 => self.call.near_branch64().wrapping_add(caller.bias),
            OpKind::Register => {
                self.agreed(caller, memory, |machine| machine.low_bytes(self.call.op0_register(), 8))?
            }
            _ => memory.load_now(self.agreed(caller, memory, |machine| machine.address(&self.call))?, 8)?,
        };
        let code = [memory.load_now(first, 8)?, memory.load_now(first.wrapping_add(8), 8)?].map(u64::to_le_bytes);
        let mut instructions = Decoder::with_ip(64, code.as_flattened(), first, DecoderOptions::NONE).into_iter();
        match instructions.find(|it| it.mnemonic() != Mnemonic::Endbr64)? {
            jump if jump.is_jmp_near_indirect() && jump.is_ip_rel_memory_operand() => {
                memory.load_now(jump.ip_rel_memory_address(), 8)
            }
            _ => Some(first),
        }
    }
}
