//! Memory that is mapped only when it is first needed, and the arrays that continue in it.
//!
//! What is mapped counts against `ulimit -v`, and `mlockall` makes it resident, however little of it is used. So an array
//! starts with as many elements as a usual rank needs, and has the rest in chunks of an annex.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use nix::sys::mman::ProtFlags;
use nix::sys::stat::fstat;

use crate::system::{map_private, map_shared, unmap};

pub(crate) const CHUNK: usize = 1 << 20;
const CHUNKS: usize = 256;

/// # Safety
/// The type consists of atomic integers alone, so any bytes are a valid value and another process may write them.
pub unsafe trait AllAtomic {}

// SAFETY: it is an atomic integer.
unsafe impl AllAtomic for AtomicU64 {}
// SAFETY: an array holds nothing but its elements.
unsafe impl<T: AllAtomic, const N: usize> AllAtomic for [T; N] {}

/// One process's view of the chunks.
pub struct Annex {
    /// `None` for memory that is not shared.
    backing: Option<Backing>,
    chunks: [AtomicPtr<u8>; CHUNKS],
    /// A chunk could not be mapped. No more are tried, since each attempt would cost the job system calls.
    is_exhausted: AtomicBool,
}

struct Backing {
    file: File,
    /// The device and inode, for a program may close the descriptor and open something else under its number.
    identity: (u64, u64),
    first_chunk: usize,
    protection: ProtFlags,
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    Ok(fstat(file).map(|status| (status.st_dev, status.st_ino))?)
}

impl Annex {
    pub const fn private() -> Self {
        Self { backing: None, chunks: [const { AtomicPtr::new(null_mut()) }; _], is_exhausted: AtomicBool::new(false) }
    }

    /// # Safety
    /// `file` must hold every chunk that is asked for, from `first_chunk` on, and be sealed against shrinking.
    pub(crate) unsafe fn shared(file: File, first_chunk: usize, protection: ProtFlags) -> io::Result<Self> {
        let mut annex = Self::private();
        annex.backing = Some(Backing { identity: identity(&file)?, file, first_chunk, protection });
        Ok(annex)
    }

    pub(crate) fn file(&self) -> Option<BorrowedFd<'_>> {
        self.backing.as_ref().map(|backing| backing.file.as_fd())
    }

    /// Says whether a chunk could not be mapped, and lets it be tried again.
    pub(crate) fn take_exhaustion(&self) -> bool {
        self.is_exhausted.swap(false, Relaxed)
    }

    pub(crate) fn mapped(&self) -> impl Iterator<Item = *mut u8> {
        self.chunks.iter().map(|chunk| chunk.load(Acquire)).filter(|start| !start.is_null())
    }

    #[inline]
    fn chunk(&self, number: usize) -> Option<*mut u8> {
        Some(self.chunks.get(number)?.load(Acquire)).filter(|start| !start.is_null()).or_else(|| self.grow(number))
    }

    #[cold]
    #[inline(never)]
    fn grow(&self, number: usize) -> Option<*mut u8> {
        let Some(new) = (!self.is_exhausted.load(Relaxed)).then(|| self.map(number)).flatten() else {
            self.is_exhausted.store(true, Relaxed);
            return None;
        };
        match self.chunks[number].compare_exchange(null_mut(), new, AcqRel, Acquire) {
            Ok(_) => Some(new),
            Err(another_threads) => {
                // SAFETY: nobody else has seen `new`.
                unsafe { unmap(new, CHUNK) };
                Some(another_threads)
            }
        }
    }

    fn map(&self, number: usize) -> Option<*mut u8> {
        let Some(Backing { file, identity: ours, first_chunk, protection }) = &self.backing else {
            return map_private(CHUNK).ok();
        };
        let is_ours = || identity(file).is_ok_and(|now| now == *ours);
        is_ours().then_some(())?;
        let offset = first_chunk + number * CHUNK;
        // SAFETY: the kernel picks the address.
        let start = unsafe { map_shared(null_mut(), CHUNK, *protection, file.as_fd(), offset) }.ok()?;
        // Another thread may have replaced the descriptor meanwhile.
        if !is_ours() {
            // SAFETY: nobody has seen the mapping.
            unsafe { unmap(start, CHUNK) };
            return None;
        }
        Some(start)
    }
}

impl Drop for Annex {
    fn drop(&mut self) {
        for start in self.mapped() {
            // SAFETY: every reference into a chunk borrows the annex.
            unsafe { unmap(start, CHUNK) };
        }
    }
}

/// `LENGTH` elements, of which the first `INLINE` lie here and the others in an annex, from chunk `FIRST` on.
#[repr(C)]
pub struct GrowingArray<T, const INLINE: usize, const LENGTH: usize, const FIRST: usize> {
    pub(crate) inline: [T; INLINE],
}

impl<T: AllAtomic, const INLINE: usize, const LENGTH: usize, const FIRST: usize>
    GrowingArray<T, INLINE, LENGTH, FIRST>
{
    const PER_CHUNK: usize = CHUNK / size_of::<T>();
    /// The first chunk that is free for another array.
    pub const END: usize = FIRST + (LENGTH - INLINE).div_ceil(Self::PER_CHUNK);

    /// `None` past the end, and if the element's chunk cannot be mapped.
    #[inline(always)]
    pub fn get<'a>(&'a self, annex: &'a Annex, index: usize) -> Option<&'a T> {
        self.inline.get(index).or_else(|| if index < LENGTH { Self::from_annex(annex, index)?.first() } else { None })
    }

    /// The elements from `index` to the end of its chunk.
    #[inline(never)]
    fn from_annex(annex: &Annex, index: usize) -> Option<&[T]> {
        const { assert!(Self::END <= CHUNKS && align_of::<T>() <= 4096) };
        let beyond = index.checked_sub(INLINE).filter(|_| index < LENGTH)?;
        let start = annex.chunk(FIRST + beyond / Self::PER_CHUNK)?;
        // SAFETY: a chunk is page-aligned, has room for so many, and stays mapped as long as the annex. Any bytes are a `T`.
        let chunk = unsafe { std::slice::from_raw_parts(start.cast::<T>(), Self::PER_CHUNK) };
        let rest = &chunk[beyond % Self::PER_CHUNK..];
        Some(&rest[..rest.len().min(LENGTH - index)])
    }

    /// Where the elements that follow `index` in memory end.
    pub fn end_of_stretch(index: usize) -> usize {
        index.checked_sub(INLINE).map_or(INLINE, |beyond| INLINE + (beyond + 1).next_multiple_of(Self::PER_CHUNK))
    }

    /// `None` also if the range is not within one stretch of memory.
    pub fn slice<'a>(&'a self, annex: &'a Annex, range: Range<usize>) -> Option<&'a [T]> {
        self.inline.get(range.clone()).or_else(|| Self::from_annex(annex, range.start)?.get(..range.len()))
    }

    /// The first `count` elements, without those that cannot be mapped.
    pub fn first<'a>(&'a self, annex: &'a Annex, count: usize) -> impl Iterator<Item = &'a T> {
        let count = count.min(LENGTH);
        let stretch = move |start| self.slice(annex, start..Self::end_of_stretch(start).min(count));
        self.inline.iter().take(count).chain((INLINE..count).step_by(Self::PER_CHUNK).filter_map(stretch).flatten())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Wide = [AtomicU64; 1000];
    type Array = GrowingArray<Wide, 2, 400, 3>;

    fn array() -> Array {
        GrowingArray { inline: [const { [const { AtomicU64::new(0) }; _] }; _] }
    }

    #[test]
    fn only_the_chunks_in_use_are_mapped() {
        let (array, annex) = (array(), Annex::private());
        for (index, chunks) in [(0, 0), (1, 0), (2, 1), (132, 1), (399, 2)] {
            array.get(&annex, index).unwrap()[999].store(index as u64, Relaxed);
            assert_eq!(annex.mapped().count(), chunks);
        }
        assert!(array.get(&annex, 400).is_none());
        let written = array.first(&annex, usize::MAX).map(|element| element[999].load(Relaxed)).enumerate();
        assert_eq!(written.filter(|(_, it)| *it != 0).collect::<Vec<_>>(), [(1, 1), (2, 2), (132, 132), (399, 399)]);
        assert_eq!(array.first(&annex, 134).count(), 134);
    }

    #[test]
    fn a_file_that_has_taken_the_descriptor_is_not_mapped() {
        let file = || {
            let file = crate::system::create_memfd("test").unwrap();
            file.set_len((Array::END * CHUNK) as u64).unwrap();
            file
        };
        // SAFETY: the file holds all of the array's chunks, and nothing else has it.
        let (array, mut annex) = (array(), unsafe { Annex::shared(file(), 0, ProtFlags::PROT_READ) }.unwrap());
        assert!(array.get(&annex, 2).is_some());
        annex.backing.as_mut().unwrap().file = file();
        assert!(array.get(&annex, 399).is_none() && array.get(&annex, 3).is_some());
        assert!(annex.take_exhaustion());
    }
}
