//! Steps from a signal's handler to the code that the signal has interrupted. The kernel leaves that code's registers on the
//! stack, in a layout that no unwinding table of framehop's describes.

use std::fs::File;
use std::os::unix::fs::FileExt;

use framehop::FrameAddress;

use crate::pause::Registers;

/// The instructions that call `rt_sigreturn`.
const RETURN: &[u8] = if cfg!(target_arch = "aarch64") {
    &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4]
} else {
    &[0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05]
};
/// In bytes above the stack pointer: the instruction, stack, frame and link registers. x86-64 has no last one.
const SAVED: [u64; 4] = if cfg!(target_arch = "aarch64") { [568, 560, 544, 552] } else { [168, 160, 120, 0] };

pub fn is_return_from_handler(memory: &File, address: u64) -> bool {
    let mut code = [0; RETURN.len()];
    memory.read_exact_at(&mut code, address).is_ok() && code == RETURN
}

/// `stack` is the stack pointer once the handler has returned.
pub fn interrupted(
    stack: u64,
    is_code: impl Fn(u64) -> bool,
    mut read: impl FnMut(u64) -> Option<u64>,
) -> Option<(FrameAddress, Registers)> {
    let [instruction, stack, frame, link] = SAVED.map(|offset| read(stack.wrapping_add(offset)));
    let registers = Registers { instruction: instruction?, stack: stack?, frame: frame?, link: link?, general: None };
    if is_code(registers.instruction) {
        return Some((FrameAddress::from_instruction_pointer(registers.instruction), registers));
    }
    // A call through a bad pointer has left only its return address.
    let (instruction, stack) = match cfg!(target_arch = "aarch64") {
        true => (registers.link, registers.stack),
        false => (read(registers.stack)?, registers.stack.wrapping_add(8)),
    };
    Some((FrameAddress::from_return_address(instruction)?, Registers { instruction, stack, ..registers }))
}
