//! A process in which the library could not be patched may never call a wrapper, and so never reaches a daemon. It says
//! so in the name of a mapping, where `mpitask` and the doctor look.

use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::environment::REFUSAL_MARK;
use rustix::fs::{MemfdFlags, memfd_create};

static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

pub fn was_refused() -> bool {
    WAS_REFUSED.load(Relaxed)
}

pub fn note_refusal() {
    WAS_REFUSED.store(true, Relaxed);
    if let Ok(mark) = memfd_create(REFUSAL_MARK, MemfdFlags::CLOEXEC) {
        // SAFETY: this makes a new mapping, which nothing can access.
        unsafe { libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_PRIVATE, mark.as_raw_fd(), 0) };
    }
}
