//! The layout of a rank's region.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use mpitask_protocol::snapshot::Loss;
use mpitask_protocol::wire::SCHEMA;

use crate::arena::{Arena, RecordCell};
use crate::channels::{Channels, SendLog};
use crate::collectives::CollectiveLog;
use crate::requests::RequestSlot;
use crate::table::{Table, slots_in};
use crate::threads::ThreadSlot;
use crate::traffic::PastSlot;
use crate::windows::TargetSlot;

const THREADS: usize = 256;
const MODULES: usize = 512;
pub(crate) const OBJECTS: usize = 1 << 16;
/// The losses that a rank counts, in the order of their discriminants.
pub(crate) const COUNTED_LOSSES: [Loss; 8] = [
    Loss::Threads,
    Loss::Requests,
    Loss::Objects,
    Loss::UnknownRequests,
    Loss::OptionalCalls,
    Loss::Messages,
    Loss::Epochs,
    Loss::Collectives,
];

const _: () = {
    let mut position = 0;
    while position < COUNTED_LOSSES.len() {
        assert!(COUNTED_LOSSES[position] as usize == position);
        position += 1;
    }
};

const LAYOUT: u64 = SCHEMA ^ include!(concat!(env!("OUT_DIR"), "/sources.rs")) | 1;

#[repr(C)]
pub struct Region {
    layout: AtomicU64,
    pub(crate) identity: RecordCell,
    pub(crate) losses: [AtomicU64; COUNTED_LOSSES.len()],
    threads_used: AtomicU32,
    pub(crate) objects_used: AtomicU32,
    pub(crate) modules_used: AtomicU32,
    pub(crate) modules: [RecordCell; MODULES],
    threads: [ThreadSlot; THREADS],
    pub requests: Table<RequestSlot>,
    pub(crate) channels: Channels,
    pub(crate) send_logs: [SendLog; THREADS],
    pub(crate) targets: Table<TargetSlot, { slots_in(3) }>,
    pub(crate) objects: [RecordCell; OBJECTS],
    /// In the same slots as `objects`.
    pub(crate) collectives: [CollectiveLog; OBJECTS],
    /// Likewise, each datatype's size.
    pub(crate) sizes: [AtomicU64; OBJECTS],
    pub(crate) past_unknown: PastSlot,
    pub(crate) past: Table<PastSlot, { slots_in(3) }>,
    pub(crate) arena: Arena,
}

/// The slots that a rank has used. Reading the others would allocate their pages.
pub(crate) fn used<'a, T>(slots: &'a [T], count: &AtomicU32) -> &'a [T] {
    &slots[..slots.len().min(count.load(Acquire) as usize)]
}

impl Region {
    pub(crate) fn initialize(&self) {
        self.layout.store(LAYOUT, Release);
    }

    /// Whether the rank's shim is of this build, and has not overwritten the word that says so.
    pub fn is_readable(&self) -> bool {
        self.layout.load(Acquire) == LAYOUT
    }

    pub fn count_loss(&self, loss: Loss) {
        if let Some(count) = self.losses.get(loss as usize) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub fn claim_thread(&self, tid: u32) -> Option<(u8, &ThreadSlot)> {
        let (index, slot) = (0..=u8::MAX).zip(&self.threads).find(|(_, slot)| slot.try_claim(tid))?;
        self.threads_used.fetch_max(u32::from(index) + 1, Release);
        Some((index, slot))
    }

    pub fn threads(&self) -> &[ThreadSlot] {
        used(&self.threads, &self.threads_used)
    }
}
