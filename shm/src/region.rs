//! The layout of a rank's region.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use mpitask_protocol::snapshot::Loss;
use mpitask_protocol::wire::SCHEMA;

use crate::annex::{Annex, GrowingArray};
use crate::requests::RequestSlot;
use crate::slots::{
    ChannelSlot, CollectiveLog, FreedTrafficSlot, MemberCountLog, ObjectSlot, RecordCell, SendLog, SingleChannels,
    TargetSlot,
};
use crate::table::{Slot, Table, slots_in};
use crate::threads::ThreadSlot;

const THREADS: usize = 256;
const MODULES: usize = 4096;
const PATHS: usize = 4096;
pub const EXIT_FRAMES: usize = 8;
pub(crate) const OBJECTS: usize = 1 << 16;
const INLINE_ARENA_WORDS: usize = (256 << 10) / 8;
const ARENA_WORDS: usize = INLINE_ARENA_WORDS + (32 << 20) / 8;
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

// What continues in the annex, each in the chunks after those of the one before.
type Requests = Table<RequestSlot>;
type Buckets = Table<ChannelSlot, { slots_in(5) }, { Requests::END }>;
type SendLogs = GrowingArray<SendLog, 4, THREADS, { Buckets::END }>;
type Targets = Table<TargetSlot, { slots_in(4) }, { SendLogs::END }>;
type Objects = GrowingArray<ObjectSlot, 2048, OBJECTS, { Targets::END }>;
type Collectives = GrowingArray<CollectiveLog, 256, OBJECTS, { Objects::END }>;
type FreedTraffic = Table<FreedTrafficSlot, { slots_in(4) }, { Collectives::END }>;
pub(crate) type Arena = GrowingArray<AtomicU64, INLINE_ARENA_WORDS, ARENA_WORDS, { FreedTraffic::END }>;
pub(crate) const ANNEX_CHUNKS: usize = Arena::END;

/// The largest page of any machine that mpitask runs on.
pub(crate) const LARGEST_PAGE: usize = 64 << 10;

/// The part of a region that each process has for itself.
pub(crate) struct PrivatePart {
    pub annex: Annex,
    /// Set by `MPITASK_TABLE_LIMIT`.
    pub table_limit: Option<u32>,
}

#[repr(C)]
pub struct Region {
    private: PrivatePart,
    rest_of_private_pages: [u8; LARGEST_PAGE - size_of::<PrivatePart>()],
    layout: AtomicU64,
    pub(crate) identity: RecordCell,
    pub(crate) losses: [AtomicU64; COUNTED_LOSSES.len()],
    threads_used: AtomicU32,
    pub(crate) objects_used: AtomicU32,
    pub(crate) modules_used: AtomicU32,
    pub(crate) has_indirect_sites: AtomicU32,
    pub(crate) exit_frames: [AtomicU64; EXIT_FRAMES],
    pub(crate) forming: RecordCell,
    pub(crate) violations: RecordCell,
    pub(crate) modules: [RecordCell; MODULES],
    threads: [ThreadSlot; THREADS],
    pub requests: Requests,
    pub(crate) singles: SingleChannels,
    pub(crate) buckets: Buckets,
    pub(crate) send_logs: SendLogs,
    pub(crate) targets: Targets,
    pub(crate) objects: Objects,
    /// In the same slots as `objects`.
    pub(crate) collectives: Collectives,
    pub(crate) freed_traffic_unknown: FreedTrafficSlot,
    pub(crate) freed_traffic: FreedTraffic,
    pub(crate) member_counts: MemberCountLog,
    /// The program's site, the library's entry, its call of MPI, and a fingerprint.
    pub(crate) paths: [[AtomicU64; 4]; PATHS],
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

    pub(crate) fn is_readable(&self) -> bool {
        self.layout.load(Acquire) == LAYOUT
    }

    #[inline(always)]
    pub fn annex(&self) -> &Annex {
        &self.private.annex
    }

    /// At most `most`, and a `share`th of what tests allow a table.
    pub(crate) fn capacity(&self, most: usize, share: usize) -> usize {
        self.private.table_limit.map_or(most, |limit| (limit as usize / share).clamp(1, most))
    }

    /// As [`Table::find`], for one of the region's tables.
    #[inline(always)]
    pub fn find<'a, S: Slot, const SLOTS: usize, const FIRST: usize>(
        &'a self,
        table: &'a Table<S, SLOTS, FIRST>,
        key: u64,
        accept: impl Fn(&S) -> bool,
    ) -> Option<&'a S> {
        table.find(self.annex(), key, accept).map(|(_, slot)| slot)
    }

    /// As [`Table::place`], for one of the region's tables.
    #[inline(always)]
    pub fn place<'a, S: Slot, const SLOTS: usize, const FIRST: usize>(
        &'a self,
        table: &'a Table<S, SLOTS, FIRST>,
        key: u64,
        take: impl Fn(&S) -> bool,
    ) -> Option<(u32, &'a S)> {
        table.place(self.annex(), self.private.table_limit, key, take)
    }

    pub(crate) fn object_slot(&self, slot: usize) -> Option<&ObjectSlot> {
        self.objects.get(self.annex(), slot)
    }

    pub fn count_loss(&self, loss: Loss) {
        if let Some(count) = self.losses.get(loss as usize) {
            count.fetch_add(1, Relaxed);
        }
    }

    pub fn claim_thread(&self, tid: u32) -> Option<(u8, &ThreadSlot)> {
        let mut slots = (0..=u8::MAX).zip(&self.threads).take(self.capacity(THREADS, 8));
        let (index, slot) = slots.find(|(_, slot)| slot.try_claim(tid))?;
        self.threads_used.fetch_max(u32::from(index) + 1, Release);
        Some((index, slot))
    }

    pub(crate) fn threads(&self) -> &[ThreadSlot] {
        used(&self.threads, &self.threads_used)
    }
}
