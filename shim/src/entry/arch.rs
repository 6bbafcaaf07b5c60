//! The assembly: thunks that tell a wrapper where it was called from, and cheap thread-local storage.
//!
//! No MPI function takes a floating-point argument, so a thunk puts the return address and the stack
//! pointer in the first two floating-point argument registers and jumps on, leaving the program's
//! arguments where they are. The stack pointer's low bit says that the `PMPI_` name was called.

use std::arch::{asm, global_asm};

use super::local::Local;

#[cfg(target_arch = "x86_64")]
macro_rules! thunk {
    ($via:literal, $target:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "movq xmm0, qword ptr [rsp]",
            "lea rax, [rsp + {via}]",
            "movq xmm1, rax",
            "jmp {target}",
            ".cfi_endproc",
            via = const $via,
            target = sym $target,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! thunk {
    ($via:literal, $target:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "fmov d0, x30",
            "add x9, sp, {via}",
            "fmov d1, x9",
            "b {target}",
            ".cfi_endproc",
            via = const $via,
            target = sym $target,
        )
    };
}

pub(super) use thunk;

// `thread_local!` in a shared library costs a call to `__tls_get_addr`. A preloaded library may use
// the initial-exec model instead, which stable Rust offers only through assembly.
global_asm!(
    ".pushsection .tbss,\"awT\",%nobits",
    ".balign 64",
    ".globl mpitask_local",
    ".hidden mpitask_local",
    ".type mpitask_local, %object",
    "mpitask_local:",
    ".zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
);

#[inline(always)]
pub fn local() -> &'static Local {
    let address: *const Local;
    // SAFETY: this computes the address of this thread's `mpitask_local`, which is aligned and as
    // large as a `Local`. All zeros is a valid `Local`, and it cannot be shared with another thread.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + mpitask_local@GOTTPOFF]",
            out(reg) address,
            options(pure, nomem, nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:mpitask_local",
            "ldr {1}, [{1}, :gottprel_lo12:mpitask_local]",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(pure, nomem, nostack),
        );
        &*address
    }
}
