//! Records of varying length: encoded values in an arena, each reached through a small cell.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::codec;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::region::{Arena, Region};
use crate::slots::RecordCell;

/// Sizes are powers of two, from 8 words to 1 MiB.
const SMALLEST_CLASS: u32 = 3;
const CLASSES: usize = 18;

/// The part of the arena that a record occupies.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    start: u32,
    class: u8,
}

impl Extent {
    pub fn bytes(self) -> usize {
        8 << self.class
    }
}

/// The writer's private knowledge of which parts of the arena are in use.
#[derive(Default)]
pub struct Allocator {
    used: usize,
    free: [Vec<u32>; CLASSES],
    stamp: u64,
    buffer: Vec<u8>,
}

impl Allocator {
    /// Points `cell` to a copy of `value`. `None`, with the cell unchanged, if there is no room.
    pub fn write(&mut self, region: &Region, cell: &RecordCell, label: u64, value: &impl Serialize) -> Option<Extent> {
        let mut bytes = std::mem::take(&mut self.buffer);
        bytes.clear();
        codec::append(value, &mut bytes).ok()?;
        let length = bytes.len();
        let checksum = FxBuildHasher.hash_one(&bytes);
        bytes.resize(length.next_multiple_of(8), 0);
        let extent = self.allocate(region, bytes.len() / 8)?;
        for (word, chunk) in region.words(extent.start as usize, bytes.len() / 8)?.iter().zip(bytes.as_chunks().0) {
            word.store(u64::from_le_bytes(*chunk), Relaxed);
        }
        (self.buffer, self.stamp) = (bytes, self.stamp + 1);
        cell.0.write(self.stamp, |words| {
            words[0].store((length as u64) << 32 | u64::from(extent.start), Relaxed);
            words[1].store(label, Relaxed);
            words[2].store(checksum, Relaxed);
        });
        Some(extent)
    }

    fn allocate(&mut self, region: &Region, words: usize) -> Option<Extent> {
        let class = words.next_power_of_two().ilog2().max(SMALLEST_CLASS) as u8;
        if let Some(start) = self.free.get_mut(usize::from(class))?.pop() {
            return Some(Extent { start, class });
        }
        // A record lies in one stretch of memory. What is left of the last one serves smaller records.
        let end_of_stretch = Arena::end_of_stretch(self.used);
        let start = if self.used + (1 << class) <= end_of_stretch { self.used } else { end_of_stretch };
        region.words(start, 1 << class)?;
        while self.used < start {
            let rest = Extent { start: self.used as u32, class: (start - self.used).ilog2() as u8 };
            self.used += 1 << rest.class;
            self.free(rest);
        }
        self.used += 1 << class;
        Some(Extent { start: start as u32, class })
    }

    /// The cell that pointed to `extent` must have been cleared or rewritten.
    pub fn free(&mut self, extent: Extent) {
        self.free[usize::from(extent.class)].push(extent.start);
    }
}

impl Region {
    fn words(&self, start: usize, count: usize) -> Option<&[AtomicU64]> {
        self.arena.slice(self.annex(), start..start + count)
    }
}

impl RecordCell {
    pub fn clear(&self) {
        self.0.clear();
    }

    pub fn label(&self) -> Option<u64> {
        self.0.read(|_, [_, label, _]| label)
    }

    /// The record, if there is one whose label `accept` takes, and it is intact.
    pub fn read<T: DeserializeOwned>(&self, region: &Region, accept: impl Fn(u64) -> bool) -> Option<T> {
        codec::decode(&self.bytes(region, accept)??).ok()
    }

    pub fn is_damaged(&self, region: &Region) -> bool {
        self.bytes(region, |_| true) == Some(None)
    }

    /// The inner `None` is for a record that has been overwritten.
    fn bytes(&self, region: &Region, accept: impl Fn(u64) -> bool) -> Option<Option<Vec<u8>>> {
        let copy = |place: u64, checksum| {
            let (start, length) = (place as u32 as usize, (place >> 32) as usize);
            let words = region.words(start, length.div_ceil(8))?;
            let mut bytes =
                words.iter().map(|word| word.load(Relaxed).to_le_bytes()).collect::<Vec<_>>().into_flattened();
            bytes.truncate(length);
            (FxBuildHasher.hash_one(&bytes) == checksum).then_some(bytes)
        };
        let look = |_, [place, label, checksum]: [u64; 3]| accept(label).then(|| copy(place, checksum));
        // A rewrite takes nanoseconds, so a reader that meets one tries again.
        (0..4).find_map(|_| self.0.read(look))?
    }
}
