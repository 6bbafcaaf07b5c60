//! Making a region, and mapping it into a rank or a daemon.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::null_mut;

// rustix makes the system call itself: glibc has `memfd_create` only since 2.27.
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

use crate::annex::{AllAtomic, Annex, CHUNK, keep_sparse};
use crate::region::{ANNEX_CHUNKS, LARGEST_PAGE, Own, Region};
use crate::{arena, channels, collectives, region, requests, traffic, windows};

/// The file starts with the shared fields of [`Region`], and goes on with the annex.
const FIXED_SIZE: usize = (size_of::<Region>() - LARGEST_PAGE).next_multiple_of(LARGEST_PAGE);
/// Of the file, which is sparse.
pub const REGION_SIZE: u64 = (FIXED_SIZE + ANNEX_CHUNKS * CHUNK) as u64;

macro_rules! all_atomic {
    ($($type:ty),*) => {$(
        // SAFETY: each is made of atomic integers and `SeqCell`s, which are too.
        unsafe impl AllAtomic for $type {}
    )*};
}

all_atomic!(arena::RecordCell, channels::ChannelSlot, channels::SendLog, collectives::CollectiveLog);
all_atomic!(region::ObjectSlot, requests::RequestSlot, traffic::PastSlot, windows::TargetSlot);

/// Makes this process's region, which stays mapped for good, and the memfd behind it, which stays open.
/// No table uses more than `table_limit` slots.
pub fn create_region(name: &str, table_limit: Option<u32>) -> io::Result<(&'static Region, BorrowedFd<'static>)> {
    // Growing a memfd past `ulimit -f` raises SIGXFSZ, which would end the job.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < REGION_SIZE) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let memfd = memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    // A program started with a closed stream would otherwise print into it.
    let file = File::from(if memfd.as_raw_fd() > 2 { memfd } else { fcntl_dupfd_cloexec(memfd, 3)? });
    file.set_len(REGION_SIZE)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    // Not `Box::leak`, which would fail a program that runs under a leak checker.
    let mapping = ManuallyDrop::new(Mapping::new(file, ProtFlags::READ | ProtFlags::WRITE, table_limit)?);
    // SAFETY: the mapping is never dropped.
    let region: &'static Region = unsafe { &*mapping.0 };
    region.initialize();
    Ok((region, region.annex().file().ok_or(io::ErrorKind::NotFound)?))
}

/// A view of a region: private pages for [`Own`], and right after them the file, so that one pointer reaches both.
pub struct Mapping(*mut Region);

// SAFETY: it owns the `Region`, which is `Send` and `Sync`.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// For reading. Fails unless `file` is a memfd of the right size that cannot shrink under the reader.
    pub fn open(file: &File) -> io::Result<Self> {
        if !fcntl_get_seals(file)?.contains(SealFlags::SHRINK) || file.metadata()?.len() != REGION_SIZE {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Self::new(file.try_clone()?, ProtFlags::READ, None)
    }

    fn new(file: File, protection: ProtFlags, table_limit: Option<u32>) -> io::Result<Self> {
        let own = Own { annex: Annex::shared(file, FIXED_SIZE as u64, protection)?, table_limit };
        let (length, writable) = (LARGEST_PAGE + FIXED_SIZE, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel picks the address.
        let start = unsafe { mmap_anonymous(null_mut(), length, writable, MapFlags::PRIVATE) }?;
        // SAFETY: a `Region` begins with its `Own`, and the pages are writable.
        unsafe { start.cast::<Own>().write(own) };
        let mapping = Self(start.cast());
        let file = mapping.region().annex().file().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: this replaces only pages of the mapping above.
        unsafe {
            mmap(mapping.shared().cast(), FIXED_SIZE, protection, MapFlags::SHARED | MapFlags::FIXED, file, 0)?;
            keep_sparse(mapping.shared(), FIXED_SIZE);
        }
        Ok(mapping)
    }

    fn shared(&self) -> *mut u8 {
        self.0.cast::<u8>().wrapping_add(LARGEST_PAGE)
    }

    /// Stops counting the pages that were read as this process's, until they are read again.
    pub fn release_pages(&self) {
        let chunks = self.region().annex().mapped().map(|start| (start, CHUNK));
        for (start, length) in chunks.chain([(self.shared(), FIXED_SIZE)]) {
            // SAFETY: these mappings are shared, so their contents stay as they are.
            let _ = unsafe { madvise(start.cast(), length, Advice::LinuxDontNeed) };
        }
    }

    pub fn region(&self) -> &Region {
        // SAFETY: the mapping is page-aligned, as long as a `Region`, and sealed against shrinking. Its `Own` has been
        // written. The rest is all atomics, so any bytes are valid and the rank may write as we read.
        unsafe { &*self.0 }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` has made both, and every reference into them borrows `self`.
        unsafe {
            self.0.cast::<Own>().drop_in_place();
            let _ = munmap(self.0.cast(), LARGEST_PAGE + FIXED_SIZE);
        }
    }
}
