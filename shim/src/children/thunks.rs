//! The exported functions. They are in assembly since some are variadic, and so that they leave no frame behind.

use std::ffi::CStr;

#[cfg(target_arch = "x86_64")]
const REGISTERS: usize = 6;
#[cfg(target_arch = "aarch64")]
const REGISTERS: usize = 8;

/// The argument registers as a thunk has saved them, two other words, and the arguments on the stack.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SavedArguments(*const usize);

impl SavedArguments {
    /// # Safety
    /// The call must have that many.
    pub unsafe fn get(self, position: usize) -> usize {
        // SAFETY: see the thunks for the layout.
        unsafe { *self.0.add(if position < REGISTERS { position } else { position + 2 }) }
    }
}

#[cfg(target_arch = "x86_64")]
macro_rules! thunk {
    ($name:expr) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "mov edi, {name}",
            "mov rsi, rsp",
            "call {decide}",
            "mov r11, rax",
            "mov r10, rdx",
            ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
            "pop \\register",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "test r11, r11",
            "jz 2f",
            "jmp r11",
            "2:",
            "mov rax, r10",
            "ret",
            ".cfi_endproc",
            name = const $name as u32,
            decide = sym super::decide,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! thunk {
    ($name:expr) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x0, x1, [sp, #-80]!",
            ".cfi_def_cfa_offset 80",
            "stp x2, x3, [sp, #16]",
            "stp x4, x5, [sp, #32]",
            "stp x6, x7, [sp, #48]",
            "stp x29, x30, [sp, #64]",
            ".cfi_offset x30, -8",
            "mov w0, #{name}",
            "mov x1, sp",
            "bl {decide}",
            "mov x16, x0",
            "mov x17, x1",
            "ldp x29, x30, [sp, #64]",
            ".cfi_restore x30",
            "ldp x6, x7, [sp, #48]",
            "ldp x4, x5, [sp, #32]",
            "ldp x2, x3, [sp, #16]",
            "ldp x0, x1, [sp], #80",
            ".cfi_def_cfa_offset 0",
            "cbz x16, 2f",
            "br x16",
            "2:",
            "mov x0, x17",
            "ret",
            ".cfi_endproc",
            name = const $name as u32,
            decide = sym super::decide,
        )
    };
}

macro_rules! functions {
    ($($name:ident: $function:ident $symbol:literal,)*) => {
        #[derive(Clone, Copy)]
        #[repr(u32)]
        pub enum ExecFunction { $($name),* }

        pub const NAMES: &[(ExecFunction, &CStr)] = &[$((ExecFunction::$name, $symbol)),*];

        $(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $function() {
                thunk!(ExecFunction::$name)
            }
        )*
    };
}

functions! {
    Execve: execve c"execve",
    Execv: execv c"execv",
    Execvp: execvp c"execvp",
    Execvpe: execvpe c"execvpe",
    Fexecve: fexecve c"fexecve",
    Execl: execl c"execl",
    Execlp: execlp c"execlp",
    Execle: execle c"execle",
    Spawn: posix_spawn c"posix_spawn",
    Spawnp: posix_spawnp c"posix_spawnp",
    System: system c"system",
    Popen: popen c"popen",
}
