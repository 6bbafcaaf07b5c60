//! The thunks, which tell a wrapper where it was called from.
//!
//! No MPI function takes a floating-point argument, so a thunk puts the return address and the stack
//! pointer in the first two floating-point argument registers and jumps on, leaving the program's
//! arguments where they are. The stack pointer's low bit says that the `PMPI_` name was called. A function that several rows
//! share gets the row's number in the third register.

#[cfg(target_arch = "x86_64")]
macro_rules! thunk {
    ($via:literal, $target:path $(, $id:literal)?) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "movq xmm0, qword ptr [rsp]",
            "lea rax, [rsp + {via}]",
            "movq xmm1, rax",
            $(concat!("mov eax, ", $id), "movq xmm2, rax",)?
            "jmp {target}",
            ".cfi_endproc",
            via = const $via,
            target = sym $target,
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! thunk {
    ($via:literal, $target:path $(, $id:literal)?) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "fmov d0, x30",
            "add x9, sp, {via}",
            "fmov d1, x9",
            $(concat!("mov x9, ", $id), "fmov d2, x9",)?
            "b {target}",
            ".cfi_endproc",
            via = const $via,
            target = sym $target,
        )
    };
}

pub(super) use thunk;
