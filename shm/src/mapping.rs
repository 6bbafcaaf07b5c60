//! Making a region, and mapping it into a rank or a daemon.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::BorrowedFd;

use mpitask_protocol::abi::Abi;
use mpitask_protocol::ids::CommRank;
use mpitask_protocol::level::Level;
use mpitask_protocol::profile::Profile;
use mpitask_protocol::snapshot::{Books, Identity};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::mman::ProtFlags;
use nix::sys::resource::{Resource, getrlimit};

use crate::annex::{Annex, CHUNK};
use crate::call::{RawId, RawTransfer};
use crate::reader::Timing;
use crate::region::{ANNEX_CHUNKS, LARGEST_PAGE, PrivatePart, Region};
use crate::system::{create_memfd, map_private, map_shared, release_pages, unmap};
use crate::threads::{Pulse, ThreadReader};

/// The file starts with the shared fields of [`Region`], and goes on with the annex.
const FIXED_SIZE: usize = (size_of::<Region>() - LARGEST_PAGE).next_multiple_of(LARGEST_PAGE);
/// The size of the file, which is sparse.
pub const REGION_SIZE: u64 = (FIXED_SIZE + ANNEX_CHUNKS * CHUNK) as u64;

/// Makes this process's region, which stays mapped for good, and the memfd behind it, which stays open.
/// No table uses more than `table_limit` slots.
pub fn create_region(name: &str, table_limit: Option<u32>) -> io::Result<(&'static Region, BorrowedFd<'static>)> {
    // Growing a memfd past `ulimit -f` raises SIGXFSZ, which would end the job.
    if getrlimit(Resource::RLIMIT_FSIZE)?.0 < REGION_SIZE {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let file = create_memfd(name)?;
    file.set_len(REGION_SIZE)?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL))?;
    // SAFETY: the file has just been given its size and seals.
    let mapping = unsafe { Mapping::new(file, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, table_limit) }?;
    // Not `Box::leak`, which would fail a program that runs under a leak checker.
    let mapping = ManuallyDrop::new(mapping);
    // SAFETY: the mapping is never dropped.
    let region: &'static Region = unsafe { &*mapping.0 };
    region.initialize();
    Ok((region, region.annex().file().ok_or(io::ErrorKind::NotFound)?))
}

/// Another process's region, for reading. It has private pages for [`PrivatePart`], and right after them the file, so that one pointer reaches both.
pub struct Mapping(*mut Region);

// SAFETY: a mapping owns the `Region`, which is `Send` and `Sync`.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// For reading. Fails unless `file` is a memfd of the right size that cannot shrink under the reader.
    pub fn open(file: &File) -> io::Result<Self> {
        let seals = SealFlag::from_bits_retain(fcntl(file, FcntlArg::F_GET_SEALS)?);
        if !seals.contains(SealFlag::F_SEAL_SHRINK) || file.metadata()?.len() != REGION_SIZE {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: the file has just been checked.
        unsafe { Self::new(file.try_clone()?, ProtFlags::PROT_READ, None) }
    }

    /// # Safety
    /// `file` must have the size of a region, and be sealed against shrinking.
    unsafe fn new(file: File, protection: ProtFlags, table_limit: Option<u32>) -> io::Result<Self> {
        // SAFETY: the caller vouches for the file, and the annex lies after its fixed part.
        let private = PrivatePart { annex: unsafe { Annex::shared(file, FIXED_SIZE, protection) }?, table_limit };
        let start = map_private(LARGEST_PAGE + FIXED_SIZE)?;
        // SAFETY: a `Region` begins with its `PrivatePart`, and the pages are writable.
        unsafe { start.cast::<PrivatePart>().write(private) };
        let mapping = Self(start.cast());
        let file = mapping.region().annex().file().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: this replaces only pages of the mapping above, which nothing has used.
        unsafe { map_shared(mapping.shared(), FIXED_SIZE, protection, file, 0) }?;
        Ok(mapping)
    }

    fn shared(&self) -> *mut u8 {
        self.0.cast::<u8>().wrapping_add(LARGEST_PAGE)
    }

    /// Stops counting the pages that were read as this process's, until they are read again.
    pub fn release_pages(&self) {
        let chunks = self.region().annex().mapped().map(|start| (start, CHUNK));
        for (start, length) in chunks.chain([(self.shared(), FIXED_SIZE)]) {
            // SAFETY: these mappings are shared.
            unsafe { release_pages(start, length) };
        }
    }

    /// Whether the rank's shim is of this build, and has not overwritten the word that says so.
    pub fn is_readable(&self) -> bool {
        self.region().is_readable()
    }

    pub fn identity(&self) -> Option<Identity> {
        self.region().identity()
    }

    /// As [`Region::books`].
    pub fn books(&self, abi: Abi, level: Level, timing: impl FnMut(usize, Pulse) -> Timing) -> Books {
        self.region().books(abi, level, timing)
    }

    pub fn add_profile(&self, books: &mut Books, profile: Profile) {
        self.region().add_profile(books, profile);
    }

    /// In the order of their slots.
    pub fn threads(&self) -> impl Iterator<Item = ThreadReader<'_>> {
        self.region().threads().iter().map(ThreadReader)
    }

    pub fn bytes_of(&self, transfer: &RawTransfer) -> u64 {
        self.region().bytes_of(transfer)
    }

    /// The communicator and the peer of each channel, with its sends and its receives, of which one is 0.
    pub fn message_counts(&self) -> impl Iterator<Item = (RawId, CommRank, [u64; 2])> {
        self.region().message_counts()
    }

    /// Private, since the region's writers would fault on read-only pages.
    fn region(&self) -> &Region {
        // SAFETY: the mapping is page-aligned, as long as a `Region`, and sealed against shrinking. Its `PrivatePart` has been
        // written. The rest is all atomics, so any bytes are valid and the rank may write as we read.
        unsafe { &*self.0 }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `new` has made both, and every reference into them borrows `self`.
        unsafe {
            self.0.cast::<PrivatePart>().drop_in_place();
            unmap(self.0.cast(), LARGEST_PAGE + FIXED_SIZE);
        }
    }
}
