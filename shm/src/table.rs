//! A hash table without locks, resizing or tombstones that touches little memory while it is nearly
//! empty.
//!
//! It is up to five tables of growing size. A key may live in a short window of each, and goes to the first
//! window with room, so the large levels, which lie in an annex, stay unmapped until the small ones are crowded.
//! If a key is not in its first place, a hint says where it is, or that it is absent.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::annex::{AllAtomic, Annex, GrowingArray};

/// For each level, log2 of its size and the length of a key's window.
const LEVELS: [(u32, usize); 5] = [(8, 8), (10, 8), (12, 8), (15, 8), (18, 48)];
const STARTS: [usize; LEVELS.len() + 1] = [0, slots_in(1), slots_in(2), slots_in(3), slots_in(4), slots_in(5)];

/// Log2 of the number of hints for the first two levels, and for the deeper ones. They are apart so that a small table touches few pages.
const HINT_BITS: [u32; 2] = [12, 16];
const HINTS: usize = (1 << HINT_BITS[0]) + (1 << HINT_BITS[1]);
/// A hint has the number of a slot, a count of its writes, and a bit for when some key with this hint may be elsewhere.
const OFFSET: u32 = (slots_in(LEVELS.len()).next_power_of_two() - 1) as u32;
const AMBIGUOUS: u32 = 1 << 31;

const INLINE_LEVELS: usize = 3;
const INLINE: usize = slots_in(INLINE_LEVELS);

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

/// A locked instruction takes longer than the rest of a table's work, so it is used only if `racing`.
#[inline(always)]
fn change(word: &AtomicU32, racing: bool, new: impl Fn(u32) -> u32) {
    if racing {
        _ = word.fetch_update(AcqRel, Acquire, |old| Some(new(old)));
    } else {
        word.store(new(word.load(Relaxed)), Release);
    }
}

pub trait Slot: AllAtomic + Sized {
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

/// `FIRST` is the table's first chunk of the annex.
#[repr(C)]
pub struct Table<S, const SLOTS: usize = { slots_in(5) }, const FIRST: usize = 0> {
    /// How many keys each level has got, and not been said to have lost. Level 1 only tells whether it has had any.
    counts: [AtomicU32; LEVELS.len()],
    slots: GrowingArray<S, INLINE, SLOTS, FIRST>,
    /// The number of the slot that was last given to a key with this hash.
    hints: [AtomicU32; HINTS],
}

#[inline(always)]
fn position(key: u64, bits: u32) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

impl<S: Slot, const SLOTS: usize, const FIRST: usize> Table<S, SLOTS, FIRST> {
    /// The first chunk of the annex that is free for something else.
    pub const END: usize = GrowingArray::<S, INLINE, SLOTS, FIRST>::END;
    const LEVELS: usize = {
        let mut levels = 1;
        while slots_in(levels) < SLOTS {
            levels += 1;
        }
        levels
    };

    /// For a table outside a region.
    pub const fn new(inline: [S; INLINE]) -> Self {
        Self {
            counts: [const { AtomicU32::new(0) }; _],
            slots: GrowingArray { inline },
            hints: [const { AtomicU32::new(0) }; _],
        }
    }

    /// Where `key` usually is. Hot paths look here inline, and call [`Self::find`] only on a miss.
    #[inline(always)]
    pub fn home(&self, key: u64) -> &S {
        &self.slots.inline[position(key, LEVELS[0].0)]
    }

    /// That slot's number, without a division.
    #[inline(always)]
    pub fn offset_of_home(&self, key: u64) -> u32 {
        position(key, LEVELS[0].0) as u32
    }

    #[inline(always)]
    fn depth(&self) -> usize {
        (1..Self::LEVELS).rev().find(|level| self.counts[*level].load(Relaxed) != 0).unwrap_or(0)
    }

    /// How many slots [`Self::occupied`] looks at.
    pub fn slots_in_use(&self) -> usize {
        STARTS[self.depth() + 1]
    }

    #[inline(always)]
    fn hint(key: u64, level: usize) -> usize {
        if level < 2 { position(key, HINT_BITS[0]) } else { (1 << HINT_BITS[0]) + position(key, HINT_BITS[1]) }
    }

    #[inline(always)]
    fn count_placed(&self, level: usize, racing: bool) {
        if level > 1 || level == 1 && self.counts[1].load(Relaxed) == 0 {
            change(&self.counts[level], racing, |count| count.wrapping_add(1));
        }
    }

    /// `key` has been put at `offset`, which is in `level`.
    fn point_hint(&self, annex: &Annex, key: u64, level: usize, offset: u32) {
        let is_needed = |old: u32| {
            let other = self.at(annex, old).map_or(0, |slot| slot.key().load(Acquire));
            let is_displaced = old != self.offset_of_home(other) && (old as usize >= STARTS[2]) == (level >= 2);
            other != 0 && is_displaced && Self::hint(other, level) == Self::hint(key, level)
        };
        // Even if the slot is the same, another thread that has just found it free must look again.
        let point = |old: u32| {
            let is_ambiguous = old & AMBIGUOUS != 0 || old & OFFSET != offset && is_needed(old & OFFSET);
            offset | old.wrapping_add(OFFSET + 1) & !(OFFSET | AMBIGUOUS) | if is_ambiguous { AMBIGUOUS } else { 0 }
        };
        change(&self.hints[Self::hint(key, level)], true, point);
    }

    /// The slot at `offset` has been freed. A table whose owner says so forgets the levels that are empty again.
    #[inline(always)]
    pub fn note_freed(&self, offset: u32, racing: bool) {
        if offset as usize >= STARTS[2] {
            change(&self.counts[Self::level_of(offset)], racing, |count| count.wrapping_sub(1));
        }
    }

    #[inline(always)]
    fn level_of(offset: u32) -> usize {
        (1..Self::LEVELS).filter(|level| offset as usize >= STARTS[*level]).count()
    }

    /// The slot in the first levels that a hint gives for `key`. Hot paths may look here next, after [`Self::home`].
    #[inline(always)]
    pub fn hinted(&self, key: u64) -> Option<&S> {
        self.slots.inline.get(self.hints[Self::hint(key, 0)].load(Acquire) as usize & OFFSET as usize)
    }

    /// The first slot that `accept` takes, of those in `level` where `key` may live, and its number.
    #[inline(always)]
    fn search<'a>(
        &'a self,
        annex: &'a Annex,
        key: u64,
        level: usize,
        accept: impl Fn(u32, &S) -> bool,
    ) -> Option<(u32, &'a S)> {
        let (bits, length) = LEVELS[level];
        let first = position(key, bits);
        (first..first + length).map(|at| STARTS[level] + (at & ((1 << bits) - 1))).find_map(|offset| {
            self.slots
                .get(annex, offset)
                .map(|slot| (offset as u32, slot))
                .filter(|(offset, slot)| accept(*offset, slot))
        })
    }

    /// The first slot with `key` that `accept` takes, and its number. A key may be present more than once.
    pub fn find<'a>(&'a self, annex: &'a Annex, key: u64, accept: impl Fn(&S) -> bool) -> Option<(u32, &'a S)> {
        if key == 0 {
            return None;
        }
        let is_it = |_, slot: &S| slot.key().load(Acquire) == key && accept(slot);
        if is_it(0, self.home(key)) {
            return Some((self.offset_of_home(key), self.home(key)));
        }
        let near = self.follow_hint(annex, key, 0..2, is_it);
        if near.is_some() || self.counts[2..].iter().all(|count| count.load(Relaxed) == 0) {
            return near;
        }
        self.follow_hint(annex, key, 2..Self::LEVELS, is_it)
    }

    #[inline(always)]
    fn follow_hint<'a>(
        &'a self,
        annex: &'a Annex,
        key: u64,
        levels: Range<usize>,
        is_it: impl Fn(u32, &S) -> bool + Copy,
    ) -> Option<(u32, &'a S)> {
        let hint = self.hints[Self::hint(key, levels.start)].load(Acquire);
        let offset = hint & OFFSET;
        match self.at(annex, offset) {
            Some(slot) if is_it(offset, slot) => Some((offset, slot)),
            _ if hint & AMBIGUOUS == 0 => None,
            _ => self.search_levels(annex, key, levels, is_it),
        }
    }

    #[cold]
    #[inline(never)]
    fn search_levels<'a>(
        &'a self,
        annex: &'a Annex,
        key: u64,
        levels: Range<usize>,
        is_it: impl Fn(u32, &S) -> bool + Copy,
    ) -> Option<(u32, &'a S)> {
        (levels.start..levels.end.min(self.depth() + 1)).find_map(|level| self.search(annex, key, level, is_it))
    }

    /// Offers `take` each of the first `limit` slots where `key` may live, until it takes one. `None` if the table is full.
    pub fn place<'a>(
        &'a self,
        annex: &'a Annex,
        limit: Option<u32>,
        key: u64,
        take: impl Fn(&S) -> bool,
    ) -> Option<(u32, &'a S)> {
        let limit = limit.unwrap_or(u32::MAX);
        let take = |offset, slot: &S| offset < limit && take(slot);
        let mut levels = (0..Self::LEVELS).filter(|level| STARTS[*level] < limit as usize);
        let (offset, slot) = levels.find_map(|level| self.search(annex, key, level, take))?;
        if offset != self.offset_of_home(key) {
            self.count_placed(Self::level_of(offset), true);
            self.point_hint(annex, key, Self::level_of(offset), offset);
        }
        Some((offset, slot))
    }

    /// Claims a slot that the hints give for `key`, which is likely to be where it was before.
    #[inline(always)]
    pub fn place_again<'a>(&'a self, annex: &'a Annex, key: u64, racing: bool) -> Option<(u32, &'a S)> {
        let levels = self.depth() + 1;
        // Each level is tried by code of its own, in which its sizes are constants.
        macro_rules! try_levels {
            ($($level:literal)*) => {$(
                if $level < levels && let Some(found) = self.claim_hinted(annex, key, $level, racing) {
                    return Some(found);
                }
            )*};
        }
        const { assert!(LEVELS.len() == 5) };
        try_levels!(0 1 2 3 4);
        None
    }

    #[inline(always)]
    fn claim_hinted<'a>(&'a self, annex: &'a Annex, key: u64, level: usize, racing: bool) -> Option<(u32, &'a S)> {
        let (offset, (bits, length)) = (self.hints[Self::hint(key, level)].load(Relaxed) & OFFSET, LEVELS[level]);
        let within = (offset as usize).wrapping_sub(STARTS[level]);
        if within >= 1 << bits || within.wrapping_sub(position(key, bits)) & ((1 << bits) - 1) >= length {
            return None;
        }
        let slot = self.at(annex, offset).filter(|slot| slot.try_claim(key, racing))?;
        self.count_placed(level, racing);
        // The hint is right already, but another thread may be about to replace it.
        if racing {
            self.point_hint(annex, key, level, offset);
        }
        Some((offset, slot))
    }

    /// The slots that hold a key. Empty levels are not read, since that would allocate them.
    pub fn occupied<'a>(&'a self, annex: &'a Annex) -> impl Iterator<Item = &'a S> {
        self.slots.first(annex, self.slots_in_use()).filter(|slot| slot.key().load(Acquire) != 0)
    }

    /// The number of a slot that is not in the annex.
    #[inline(always)]
    pub fn offset_of(&self, slot: &S) -> u32 {
        (std::ptr::from_ref(slot).addr().wrapping_sub(self.slots.inline.as_ptr().addr()) / size_of::<S>()) as u32
    }

    #[inline(always)]
    pub fn at<'a>(&'a self, annex: &'a Annex, offset: u32) -> Option<&'a S> {
        self.slots.get(annex, offset as usize)
    }
}
