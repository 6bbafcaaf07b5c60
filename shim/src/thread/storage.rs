//! Thread-local storage that takes two instructions to reach.

use std::arch::{asm, global_asm};

use super::Local;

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
