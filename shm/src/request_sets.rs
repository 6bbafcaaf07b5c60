//! Requests that a thread keeps together between its calls, so that a call on the same array again need not mark each one.
//!
//! Their entries carry the set's mark in place of a call's, and the set says which call that stands for. Between calls any thread may
//! take an entry out, and leaves word of that.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::region::Region;
use crate::requests::{Mark, RequestSlot};

/// A thread has so many.
pub const REQUEST_SETS: usize = 4;
const IN_USE: u64 = 1;
const SEVERAL: u32 = u32::MAX;

#[repr(C)]
pub struct SetSlot {
    /// Twice the serial number of its latest call, plus `IN_USE` while that lasts.
    user: AtomicU64,
    /// 0, or one more than the position that has lost its entry, or `SEVERAL`.
    taken: AtomicU32,
}

/// Which entries have been taken out of a set.
pub enum Taken {
    None,
    At(usize),
    Several,
}

impl SetSlot {
    #[inline(always)]
    pub fn is_in_use(&self) -> bool {
        self.user.load(Acquire) & IN_USE != 0
    }

    #[inline(always)]
    pub fn begin_use(&self, serial: u64) {
        self.user.store(serial << 1 | IN_USE, Release);
    }

    /// The entries of the requests that the call has ended must be gone.
    #[inline(always)]
    pub fn end_use(&self) {
        self.user.store(self.user.load(Relaxed) & !IN_USE, Release);
    }

    /// Since this was last asked.
    #[inline(always)]
    pub fn taken(&self) -> Taken {
        match if self.taken.load(Relaxed) == 0 { 0 } else { self.taken.swap(0, Acquire) } {
            0 => Taken::None,
            SEVERAL => Taken::Several,
            next => Taken::At(next as usize - 1),
        }
    }
}

impl Region {
    fn set_of(&self, mark: Mark) -> Option<&SetSlot> {
        self.threads().get(usize::from(mark.thread()))?.sets.get(mark.set()?)
    }

    /// The call that `mark` stands for.
    pub fn call_of(&self, mark: Mark) -> Mark {
        self.set_of(mark).map_or(mark, |set| Mark::new(mark.thread(), set.user.load(Relaxed) >> 1))
    }

    /// Whether `slot` is the entry of `handle`, and no call is waiting for it. If so, it is no longer in any set.
    #[inline(always)]
    pub fn take_if_idle(&self, slot: &RequestSlot, handle: u64) -> bool {
        slot.is_idle_entry_of(handle) || self.take_from_set(slot, handle)
    }

    #[inline(never)]
    fn take_from_set(&self, slot: &RequestSlot, handle: u64) -> bool {
        let resting = slot.holder().filter(|mark| self.set_of(*mark).is_some_and(|set| !set.is_in_use()));
        // The handle is compared last: the set's call may just have ended an earlier request that had it.
        if let Some(mark) = resting.filter(|_| slot.has_handle(handle)) {
            self.leave_set(slot, mark);
        }
        slot.is_idle_entry_of(handle)
    }

    /// If `mark` is that of a set which has `slot`, takes the entry out.
    pub fn leave_set(&self, slot: &RequestSlot, mark: Mark) {
        let next = slot.position() as u32 + 1;
        if let Some(set) = self.set_of(mark).filter(|_| slot.leave_set(mark, self.call_of(mark))) {
            let _ = set.taken.fetch_update(Release, Relaxed, |old| Some(if old == 0 { next } else { SEVERAL }));
        }
    }
}
