//! The registers that a frame had when it made its call. The unwinder restores only the few that lead to the next frame.

use gimli::{CfaRule, Register, RegisterRule, UnwindContext};
use mpitask_protocol::ids::Site;
use mpitask_protocol::stack::Frame;

use super::expression::{Context, evaluate};
use super::memory::Memory;
use crate::address_space::AddressSpace;
use crate::image::Image;
use crate::pause::Registers;
use crate::stack_copy::StackCopy;

/// By DWARF's numbers: the stack pointer, those that a call preserves, and those of the first arguments.
#[cfg(target_arch = "x86_64")]
pub mod numbers {
    pub const STACK: u16 = 7;
    pub const PRESERVED: [u16; 6] = [3, 6, 12, 13, 14, 15];
    pub const ARGUMENTS: [u16; 6] = [5, 4, 1, 2, 8, 9];
}

#[cfg(target_arch = "aarch64")]
pub mod numbers {
    pub const STACK: u16 = 31;
    pub const PRESERVED: [u16; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29];
    pub const ARGUMENTS: [u16; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
}

use self::numbers::{ARGUMENTS, PRESERVED, STACK};

#[derive(Clone, Copy, Default, Hash)]
pub struct Caller {
    /// By DWARF's numbers.
    registers: [Option<u64>; 32],
    /// Its canonical frame address.
    pub frame_address: Option<u64>,
    /// Of its module.
    pub bias: u64,
}

impl Caller {
    /// Of the last of `frames`, of which the first has `innermost`.
    pub fn restore(space: &AddressSpace, memory: &Memory, innermost: Registers, frames: &[Frame]) -> Option<Self> {
        let mut current = Self::default();
        PRESERVED
            .iter()
            .for_each(|it| current.registers[usize::from(*it)] = innermost.general.map(|all| all[usize::from(*it)]));
        current.registers[usize::from(STACK)] = Some(innermost.stack);
        for (depth, frame) in frames.iter().enumerate() {
            let (image, bias) = space.loaded_image(frame.site.0 - 1)?;
            current.bias = bias;
            // Only a thread that is interrupted has any other register.
            let live = innermost.general.filter(|_| depth == 0).map(|all| Self { registers: all.map(Some), ..current });
            let outer = live.unwrap_or(current).outer(image, (frame.site.0 - 1).wrapping_sub(bias), memory);
            if depth + 1 == frames.len() {
                return Some(Self { frame_address: outer.map(|outer| outer.stack()), ..current });
            }
            current = outer?;
        }
        None
    }

    fn outer(&self, image: &Image, address: u64, memory: &Memory) -> Option<Self> {
        let (tables, mut scratch) = (image.frame_tables()?, UnwindContext::new());
        let function = tables.function(address)?;
        let row = function.unwind_info_for_address(&tables.frames, &tables.bases, &mut scratch, address).ok()?;
        let computed = |expression: &gimli::UnwindExpression<usize>, first| {
            let context = Context { caller: self, memory, frame_base: None, first };
            evaluate(expression.get(&tables.frames).ok()?.0.slice(), function.cie().encoding(), &context)
        };
        let start = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => self.register(register.0)?.wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => computed(expression, None)?,
        };
        let mut outer = Self::default();
        outer.registers[usize::from(STACK)] = Some(start);
        for number in PRESERVED {
            outer.registers[usize::from(number)] = match row.register(Register(number)) {
                None | Some(RegisterRule::SameValue) => self.register(number),
                Some(RegisterRule::Offset(offset)) => memory.load(start.wrapping_add_signed(offset), 8),
                Some(RegisterRule::Register(other)) => self.register(other.0),
                Some(RegisterRule::Expression(it)) => computed(&it, Some(start)).and_then(|at| memory.load(at, 8)),
                Some(_) => None,
            };
        }
        Some(outer)
    }

    pub fn register(&self, number: u16) -> Option<u64> {
        *self.registers.get(usize::from(number))?
    }

    pub fn stack(&self) -> u64 {
        self.register(STACK).unwrap_or(0)
    }

    /// The address and length of what the called function has pushed first. On aarch64 that is anywhere in its frame.
    pub fn saved_on_entry(&self, copy: &StackCopy, returns_to: Site) -> Option<(u64, usize)> {
        let below = |words: usize| self.stack().wrapping_sub(8 * words as u64);
        (copy.number(below(1), 8)? == returns_to.0).then_some(())?;
        let mut unsaved: Vec<u64> = PRESERVED.iter().filter_map(|number| self.register(*number)).collect();
        let mut words = 1;
        while let Some(saved) = unsaved.iter().position(|value| copy.number(below(words + 1), 8) == Some(*value)) {
            unsaved.swap_remove(saved);
            words += 1;
        }
        Some((below(words), 8 * words))
    }

    /// The address of an argument that has no register.
    pub fn stacked_argument(&self, position: usize) -> Option<u64> {
        Some(self.stack().wrapping_add(8 * position.checked_sub(ARGUMENTS.len())? as u64))
    }
}
