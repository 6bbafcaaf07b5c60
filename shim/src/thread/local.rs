//! What each thread keeps to itself, in storage that takes two instructions to reach.

use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::ops::Range;

use mpitask_shm::{Region, Stopwatch, ThreadSlot};

use super::polls::{ExpectedPoll, PollLoop};
use super::routes::Routes;
use crate::format::{MpiFormat, StatusSpace};

/// All zeros is a thread that has not called MPI.
#[repr(C)]
pub(super) struct Local {
    /// The frame of the call in progress. If there is none, 0 or negative.
    pub frame: Cell<usize>,
    /// The module of the program that called last. Empty unless the thread has a slot.
    program_start: Cell<usize>,
    program_length: Cell<usize>,
    /// The same, but 0 if the module is a library such as PETSc.
    own_length: Cell<usize>,
    pub slot: Cell<Option<&'static ThreadSlot>>,
    pub region: Cell<Option<&'static Region>>,
    pub routes: Cell<Option<&'static Routes>>,
    pub serial: Cell<u64>,
    /// The lowest serial number of a call that the stopwatch wants to hear of.
    pub timed_from: Cell<u64>,
    pub format: Cell<MpiFormat>,
    pub index: Cell<u8>,
    /// There was no slot for this thread, or the process is a forked child.
    pub unrecorded: Cell<bool>,
    python_state: Cell<usize>,
    pub expected_poll: ExpectedPoll,
    pub polls: PollLoop,
    pub statuses: [StatusSpace; 16],
    /// The address of the innermost callback that the thread runs, or 0.
    pub callback: Cell<usize>,
    pub stopwatch: Cell<Stopwatch>,
}

impl Local {
    #[inline(always)]
    pub fn is_in_program(&self, site: usize) -> bool {
        site.wrapping_sub(self.program_start.get()) < self.program_length.get()
    }

    #[inline(always)]
    pub fn is_in_own_code(&self, site: usize) -> bool {
        site.wrapping_sub(self.program_start.get()) < self.own_length.get()
    }

    pub fn set_program(&self, module: Range<usize>, is_framework: bool) {
        self.own_length.set(if is_framework { 0 } else { module.len() });
        self.program_start.set(module.start);
        self.program_length.set(module.len());
    }
}

/// For the interpreter's state of this thread. 0 at first.
#[inline(always)]
pub fn python_state() -> &'static Cell<usize> {
    &local().python_state
}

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
pub(super) fn local() -> &'static Local {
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
