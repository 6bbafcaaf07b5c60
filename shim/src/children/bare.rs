//! Looks at files with bare system calls, and leaves `errno` as it was.
//!
//! libc's functions for this will not do after `vfork` or in a signal handler: a tool such as Darshan may have wrapped
//! them with code that locks and allocates, and a thread can be cancelled in them.

use std::ffi::{CStr, c_int, c_long};
use std::mem::MaybeUninit;
use std::os::fd::RawFd;

use libc::{AT_FDCWD, syscall};
use nix::errno::Errno;

/// `None` if the call fails.
fn quietly(call: impl FnOnce() -> c_long) -> Option<c_long> {
    let errno = Errno::last_raw();
    let result = call();
    Errno::set_raw(errno);
    (result >= 0).then_some(result)
}

/// `mode` is as for `access`.
pub fn may_access(path: &CStr, mode: c_int) -> bool {
    // SAFETY: the path is a string.
    quietly(|| unsafe { syscall(libc::SYS_faccessat, AT_FDCWD, path.as_ptr(), mode) }).is_some()
}

pub fn is_regular_file(path: &CStr) -> bool {
    let mut status = MaybeUninit::<libc::stat>::zeroed();
    // SAFETY: the path is a string, and on 64-bit machines libc's `stat` is the kernel's.
    quietly(|| unsafe { syscall(libc::SYS_newfstatat, AT_FDCWD, path.as_ptr(), status.as_mut_ptr(), 0) });
    // SAFETY: zeros are a valid `stat`.
    unsafe { status.assume_init() }.st_mode & libc::S_IFMT == libc::S_IFREG
}

/// Fills as much of `start` as the file has, without moving the file's offset.
pub fn read_start(file: RawFd, start: &mut [u8]) {
    // SAFETY: the buffer has that length. The call fails if the descriptor is not open.
    quietly(|| unsafe { syscall(libc::SYS_pread64, file, start.as_mut_ptr(), start.len(), 0usize) });
}

pub fn read_start_at(path: &CStr, start: &mut [u8]) {
    // SAFETY: the path is a string.
    let open = || unsafe { syscall(libc::SYS_openat, AT_FDCWD, path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC, 0) };
    if let Some(file) = quietly(open) {
        read_start(file as RawFd, start);
        // SAFETY: the descriptor is ours.
        quietly(|| unsafe { syscall(libc::SYS_close, file) });
    }
}
