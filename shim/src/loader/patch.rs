//! Overwrites words in a loaded module, also where its pages are read-only.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::elf::LoadedModule;

#[derive(Clone, Copy)]
pub struct Patch {
    pub at: usize,
    pub value: usize,
}

/// `None` if the system forbids it. Of the patches in one segment, all are made or none.
///
/// # Safety
/// Each patch must be for a slot or a symbol's value in `module`, which the linker has finished relocating, and
/// must lead to a function that can stand in for the one that it displaces.
pub unsafe fn apply(module: &LoadedModule, patches: &[Patch]) -> Option<()> {
    // SAFETY: this only asks.
    let page = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
    let floor = |address: usize| address - address % page;
    // The linker makes the whole pages of this part of a writable segment read-only when it has filled them.
    let sealed =
        module.flagged_segments(libc::PT_GNU_RELRO).map(|(it, _)| (floor(it.start)..floor(it.end), libc::PF_R));
    let mut left = patches.to_vec();
    for (area, flags) in sealed.chain(module.flagged_segments(libc::PT_LOAD)) {
        let here: Vec<Patch> = left.extract_if(.., |patch| area.contains(&patch.at)).collect();
        let addresses = || here.iter().map(|patch| patch.at);
        let Some((first, last)) = addresses().min().zip(addresses().max()) else { continue };
        let pages = floor(first)..floor(last) + page;
        // Code may share these pages, and another thread may be running it.
        let usual = libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        // SAFETY: the caller vouches for the patches. The pages only gain a permission, and then lose it again.
        unsafe {
            if flags & libc::PF_W != 0 {
                store(&here);
            } else if protect(&pages, usual | libc::PROT_WRITE) {
                store(&here);
                protect(&pages, usual);
            } else {
                force(&here)?;
            }
        }
    }
    Some(())
}

unsafe fn protect(pages: &Range<usize>, protection: c_int) -> bool {
    // SAFETY: see `apply`.
    unsafe { libc::mprotect(pages.start as *mut c_void, pages.len(), protection) == 0 }
}

unsafe fn store(patches: &[Patch]) {
    for patch in patches {
        // SAFETY: see `apply`; slots and symbols are aligned.
        unsafe { AtomicUsize::from_ptr(patch.at as *mut usize) }.store(patch.value, Relaxed);
    }
}

/// For a policy that forbids pages that are writable and executable. Newer kernels refuse this in turn.
unsafe fn force(patches: &[Patch]) -> Option<()> {
    let memory = File::options().write(true).open("/proc/self/mem").ok()?;
    patches.iter().try_for_each(|patch| memory.write_all_at(&patch.value.to_ne_bytes(), patch.at as u64).ok())
}
