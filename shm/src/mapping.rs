//! Making a region and mapping it: the only unsafe code of this crate.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};

// rustix makes the system call itself: glibc has `memfd_create` only since 2.27.
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};
use rustix::process::{Resource, getrlimit};

use crate::region::Region;

pub const REGION_SIZE: u64 = size_of::<Region>() as u64;

/// Makes this process's region, which stays mapped for good, and the memfd behind it.
pub fn create_region(name: &str) -> io::Result<(&'static Region, File)> {
    // Growing a memfd past `ulimit -f` raises SIGXFSZ, which would end the job.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < REGION_SIZE) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.set_len(REGION_SIZE)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    // Not `Box::leak`, which would fail a program that runs under a leak checker.
    let mapping = std::mem::ManuallyDrop::new(Mapping::new(MmapRaw::map_raw(&file)?));
    // SAFETY: the mapping is never dropped.
    let region: &'static Region = unsafe { &*std::ptr::from_ref(mapping.region()) };
    region.initialize();
    Ok((region, file))
}

/// A daemon's read-only view of a region.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Fails unless `file` is a memfd of the right size that cannot shrink under the reader.
    pub fn open(file: &File) -> io::Result<Self> {
        if !fcntl_get_seals(file)?.contains(SealFlags::SHRINK) || file.metadata()?.len() != REGION_SIZE {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self::new(MmapOptions::new().map_raw_read_only(file)?))
    }

    fn new(map: MmapRaw) -> Self {
        // Both only save memory: a core dump or a huge page would fill in what is sparse.
        let _ = map.advise(Advice::DontDump);
        let _ = map.advise(Advice::NoHugePage);
        Self(map)
    }

    /// Stops counting the pages that were read as this process's, until they are read again.
    pub fn release_pages(&self) {
        // SAFETY: the mapping is shared, so its contents stay as they are.
        let _ = unsafe { self.0.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    pub fn region(&self) -> &Region {
        // SAFETY: the mapping is page-aligned, as long as a `Region`, and sealed against shrinking.
        // A `Region` is all atomics, so any bytes are valid and the rank may write as we read.
        unsafe { &*self.0.as_ptr().cast::<Region>() }
    }
}
