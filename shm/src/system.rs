//! The system calls behind a region.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::NonNull;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, mmap_anonymous, munmap};

/// A file in memory, which may be sealed.
pub fn create_memfd(name: &str) -> io::Result<File> {
    let (name, flags) = (CString::new(name)?, libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING);
    // SAFETY: the name is a string, and the descriptor is new. glibc has this function only since 2.27.
    let memfd = unsafe {
        OwnedFd::from_raw_fd(Errno::result(libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags))? as RawFd)
    };
    Ok(above_standard_streams(memfd)?.into())
}

/// A program that was started with a closed stream would otherwise print into the descriptor.
pub fn above_standard_streams(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    if descriptor.as_raw_fd() > libc::STDERR_FILENO {
        return Ok(descriptor);
    }
    let copy = fcntl(&descriptor, FcntlArg::F_DUPFD_CLOEXEC(libc::STDERR_FILENO + 1))?;
    // SAFETY: the descriptor is new.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

fn nonzero(length: usize) -> io::Result<NonZeroUsize> {
    NonZeroUsize::new(length).ok_or(io::ErrorKind::InvalidInput.into())
}

pub(crate) fn map_private(length: usize) -> io::Result<*mut u8> {
    let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the kernel picks the address.
    Ok(unsafe { mmap_anonymous(None, nonzero(length)?, protection, MapFlags::MAP_PRIVATE) }?.as_ptr().cast())
}

/// Maps part of `file` over the pages at `start`; or, if that is null, where the kernel likes.
///
/// # Safety
/// Nothing may refer to the pages that are replaced.
pub(crate) unsafe fn map_shared(
    start: *mut u8,
    length: usize,
    protection: ProtFlags,
    file: BorrowedFd,
    offset: usize,
) -> io::Result<*mut u8> {
    let address = NonZeroUsize::new(start.expose_provenance());
    let flags = if address.is_some() { MapFlags::MAP_SHARED | MapFlags::MAP_FIXED } else { MapFlags::MAP_SHARED };
    // SAFETY: the caller vouches for the address.
    let start = unsafe { mmap(address, nonzero(length)?, protection, flags, file, offset as libc::off_t) }?;
    // Both only save memory: a core dump or a huge page would fill in what is sparse.
    for advice in [MmapAdvise::MADV_DONTDUMP, MmapAdvise::MADV_NOHUGEPAGE] {
        // SAFETY: neither advice changes the contents.
        let _ = unsafe { madvise(start, length, advice) };
    }
    Ok(start.as_ptr().cast())
}

/// Stops counting the pages as this process's, until they are read again.
///
/// # Safety
/// The range must be a shared mapping, whose contents then stay as they are.
pub(crate) unsafe fn release_pages(start: *mut u8, length: usize) {
    // SAFETY: the caller vouches for the range.
    let _ = NonNull::new(start.cast()).map(|start| unsafe { madvise(start, length, MmapAdvise::MADV_DONTNEED) });
}

/// # Safety
/// The range must be a mapping that nothing refers to any more.
pub(crate) unsafe fn unmap(start: *mut u8, length: usize) {
    // SAFETY: the caller vouches for the range.
    let _ = NonNull::new(start.cast()).map(|start| unsafe { munmap(start, length) });
}
