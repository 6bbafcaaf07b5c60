//! A hash table without locks, resizing or tombstones that touches little memory while it is nearly
//! empty.
//!
//! It is up to four tables of growing size. A key may live in a short window of each, and goes to the first
//! window with room, so the large levels stay untouched until the small ones are crowded.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// For each level, log2 of its size and the length of a key's window.
const LEVELS: [(u32, usize); 4] = [(8, 8), (12, 8), (15, 8), (18, 48)];
const STARTS: [usize; LEVELS.len() + 1] = [0, slots_in(1), slots_in(2), slots_in(3), slots_in(4)];

/// The size of a table with so many levels.
pub const fn slots_in(levels: usize) -> usize {
    if levels == 0 { 0 } else { slots_in(levels - 1) + (1 << LEVELS[levels - 1].0) }
}

/// Adds to a counter and gives the sum. `racing` says that other threads may do the same.
#[inline(always)]
pub fn add(counter: &AtomicU64, amount: u64, racing: bool) -> u64 {
    if racing {
        return counter.fetch_add(amount, Relaxed).wrapping_add(amount);
    }
    let sum = counter.load(Relaxed).wrapping_add(amount);
    counter.store(sum, Relaxed);
    sum
}

pub trait Slot: Sized {
    /// 0 in a free slot.
    fn key(&self) -> &AtomicU64;

    /// Takes the slot for `key` if it is free. `racing` says that other threads may try the same.
    #[inline(always)]
    fn try_claim(&self, key: u64, racing: bool) -> bool {
        if self.key().load(Acquire) != 0 {
            return false;
        }
        if racing {
            return self.key().compare_exchange(0, key, Acquire, Relaxed).is_ok();
        }
        self.key().store(key, Relaxed);
        true
    }
}

#[repr(C)]
pub struct Table<S, const SLOTS: usize = { slots_in(4) }> {
    /// The deepest level that has ever held a key.
    depth: AtomicU32,
    slots: [S; SLOTS],
}

#[inline(always)]
fn position(key: u64, bits: u32) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

impl<S: Slot, const SLOTS: usize> Table<S, SLOTS> {
    const LEVELS: usize = {
        let mut levels = 1;
        while slots_in(levels) < SLOTS {
            levels += 1;
        }
        levels
    };

    /// For a table outside a region.
    pub const fn new(slots: [S; SLOTS]) -> Self {
        Self { depth: AtomicU32::new(0), slots }
    }

    /// Where `key` usually is. Hot paths look here inline, and call [`Self::find`] only on a miss.
    #[inline(always)]
    pub fn home(&self, key: u64) -> &S {
        &self.slots[position(key, LEVELS[0].0)]
    }

    /// The [`Self::offset_of`] that slot, without a division.
    #[inline(always)]
    pub fn offset_of_home(&self, key: u64) -> u32 {
        position(key, LEVELS[0].0) as u32
    }

    fn depth(&self) -> usize {
        (self.depth.load(Relaxed) as usize).min(Self::LEVELS - 1)
    }

    #[inline(always)]
    fn window(&self, key: u64, level: usize) -> impl Iterator<Item = &S> {
        let (bits, length) = LEVELS[level];
        let first = position(key, bits);
        (first..first + length).map(move |at| &self.slots[STARTS[level] + (at & ((1 << bits) - 1))])
    }

    /// The first slot with `key` that `accept` takes. A key may be present more than once.
    pub fn find(&self, key: u64, accept: impl Fn(&S) -> bool) -> Option<&S> {
        if key == 0 {
            return None;
        }
        let is_it = |slot: &&S| slot.key().load(Acquire) == key && accept(slot);
        // Apart from the loop, the first level has constant bounds, which saves two thirds of the instructions.
        self.window(key, 0)
            .find(is_it)
            .or_else(|| (1..=self.depth()).find_map(|level| self.window(key, level).find(is_it)))
    }

    /// Offers `take` each slot where `key` may live, until it takes one. `None` if the table is full.
    pub fn place(&self, key: u64, take: impl Fn(&S) -> bool) -> Option<&S> {
        let deeper = |level: usize| {
            if level > self.depth() {
                self.depth.fetch_max(level as u32, Relaxed);
            }
            self.window(key, level).find(|slot| take(slot))
        };
        self.window(key, 0).find(|slot| take(slot)).or_else(|| (1..Self::LEVELS).find_map(deeper))
    }

    /// The slots that hold a key. Levels never used are not read, since reading would allocate them.
    pub fn occupied(&self) -> impl Iterator<Item = &S> {
        self.slots[..STARTS[self.depth() + 1]].iter().filter(|slot| slot.key().load(Acquire) != 0)
    }

    /// A slot's number, for links between slots.
    #[inline(always)]
    pub fn offset_of(&self, slot: &S) -> u32 {
        ((std::ptr::from_ref(slot).addr() - self.slots.as_ptr().addr()) / size_of::<S>()) as u32
    }

    #[inline(always)]
    pub fn at(&self, offset: u32) -> Option<&S> {
        self.slots.get(offset as usize)
    }
}
