//! One-sided communication: open epochs and unflushed operations, by window and target.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use mpitask_protocol::abi::Abi;
use mpitask_protocol::communicator::{Communicator, OneSidedBytes};
use mpitask_protocol::ids::{CommRank, ObjectId, Peer};
use mpitask_protocol::snapshot::{Call, Detail, Epoch, Loss, Transfer, Unflushed};

use crate::call::{RawCall, RawId};
use crate::region::Region;
use crate::slots::TargetSlot;
use crate::table::{Slot, add};

/// What an epoch or a flush is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Rank(u32),
    /// The access epoch of a fence, `MPI_Win_start` or `MPI_Win_lock_all`.
    All,
    /// The exposure epoch of `MPI_Win_post`.
    Exposure,
}

#[inline(always)]
fn key(window: RawId, target: Target) -> u64 {
    let low = match target {
        Target::Rank(rank) => rank,
        Target::All => u32::MAX,
        Target::Exposure => u32::MAX - 1,
    };
    u64::from(window.0) << 32 | u64::from(low)
}

impl TargetSlot {
    fn window(&self) -> RawId {
        RawId((self.key.load(Relaxed) >> 32) as u32)
    }

    fn clear_unflushed(&self) {
        self.unflushed.store(0, Relaxed);
        self.bytes.store(0, Relaxed);
    }

    fn latest(&self) -> Option<RawCall> {
        self.latest.read(|_, words| RawCall::unpack(words))?
    }
}

impl Region {
    #[inline(always)]
    fn known_target(&self, window: RawId, target: Target) -> Option<&TargetSlot> {
        let key = key(window, target);
        Some(self.targets.home(key)).filter(|home| home.key.load(Acquire) == key).or_else(|| self.find_target(key))
    }

    #[inline(never)]
    fn find_target(&self, key: u64) -> Option<&TargetSlot> {
        self.find(&self.targets, key, |_| true)
    }

    #[inline(always)]
    fn target(&self, window: RawId, target: Target) -> Option<&TargetSlot> {
        window.slot()?;
        self.known_target(window, target).or_else(|| self.new_target(window, target))
    }

    #[cold]
    fn new_target(&self, window: RawId, target: Target) -> Option<&TargetSlot> {
        let key = key(window, target);
        let take = |slot: &TargetSlot| slot.try_claim(key, true) || slot.key.load(Acquire) == key;
        let found = self.place(&self.targets, key, take).map(|(_, slot)| slot);
        if found.is_none() {
            self.count_loss(Loss::Epochs);
        }
        found
    }

    pub fn open_epoch(&self, window: RawId, target: Target, origin: u64, exclusive: bool) {
        if let Some(slot) = self.target(window, target) {
            slot.exclusive.store(exclusive.into(), Relaxed);
            slot.epoch.store(origin, Release);
        }
    }

    /// Says how many epochs there were before.
    pub fn count_epoch(&self, window: RawId, target: Target) -> Option<u64> {
        Some(self.target(window, target)?.opened.fetch_add(1, Relaxed))
    }

    /// Fills in a window's sizes, and the counts that its description says are worth having. A freed one has lost them.
    pub(crate) fn add_epoch_counts(&self, id: RawId, window: &mut Communicator) {
        for (count, known, target) in [
            (&mut window.posts, &window.exposed_to, Target::Exposure),
            (&mut window.starts, &window.accessing, Target::All),
        ] {
            if count.is_some() && known.is_some() {
                *count = self.known_target(id, target).map(|slot| slot.opened.load(Relaxed));
            }
        }
        if let Some(all) = self.known_target(id, Target::All) {
            let [unflushed, largest_epoch] = [&all.bytes, &all.most_bytes].map(|word| word.load(Relaxed));
            window.one_sided = OneSidedBytes { unflushed, largest_epoch };
        }
    }

    pub fn close_epoch(&self, window: RawId, target: Target) {
        self.known_target(window, target).inspect(|slot| slot.epoch.store(0, Release));
    }

    #[inline(always)]
    pub fn flush(&self, window: RawId, target: Target) {
        let Some(all) = self.known_target(window, Target::All) else { return };
        let bytes = all.bytes.load(Relaxed);
        if target == Target::All {
            add(&all.flushes, 1, false);
            all.most_bytes.store(bytes.max(all.most_bytes.load(Relaxed)), Relaxed);
            all.bytes.store(0, Relaxed);
        } else if let Some(slot) = self.known_target(window, target)
            && slot.flushes.load(Relaxed) == all.flushes.load(Relaxed)
        {
            all.bytes.store(bytes.saturating_sub(slot.bytes.load(Relaxed)), Relaxed);
            slot.clear_unflushed();
        }
    }

    #[inline(always)]
    pub fn count_operation(&self, target: u32, call: &RawCall, bytes: u64, racing: bool) {
        let (Some(all), Some(slot)) =
            (self.target(call.comm, Target::All), self.target(call.comm, Target::Rank(target)))
        else {
            return;
        };
        let flushes = all.flushes.load(Relaxed);
        if slot.flushes.load(Relaxed) != flushes {
            slot.clear_unflushed();
            slot.flushes.store(flushes, Relaxed);
        }
        add(&slot.unflushed, 1, racing);
        add(&slot.bytes, bytes, false);
        add(&all.bytes, bytes, false);
        // Of operations that are issued at once, any may count as the latest.
        if !racing || slot.writing.swap(1, Acquire) == 0 {
            slot.latest.write(
                add(&slot.issued, 1, false),
                #[inline(always)]
                |words| call.store(words),
            );
            slot.writing.store(0, Release);
        }
    }

    pub fn forget_window(&self, window: RawId) {
        for slot in self.targets.occupied(self.annex()).filter(|slot| slot.window() == window) {
            slot.latest.clear();
            slot.clear_unflushed();
            [&slot.epoch, &slot.flushes, &slot.most_bytes, &slot.opened].iter().for_each(|word| word.store(0, Relaxed));
            slot.key.store(0, Release);
        }
    }

    pub(crate) fn latest_operations(&self) -> impl Iterator<Item = RawCall> {
        self.targets.occupied(self.annex()).filter_map(TargetSlot::latest)
    }

    pub(crate) fn read_windows(&self, abi: Abi) -> (Vec<Epoch>, Vec<Unflushed>) {
        let mut slots: Vec<&TargetSlot> = self.targets.occupied(self.annex()).collect();
        slots.sort_by_cached_key(|slot| slot.key.load(Relaxed));
        let epoch = |slot: &&TargetSlot| {
            let origin = Some(slot.epoch.load(Acquire)).filter(|origin| *origin != 0)?;
            let opening = RawCall::from_parts(origin, RawId::ABSENT, 0, 0, 0, 0)?.interpret(abi);
            let peer = u32::try_from(slot.key.load(Relaxed) as i32).ok().map(|rank| Peer::Rank(CommRank(rank)));
            let call = Call {
                comm: Some(ObjectId(slot.window().0)),
                transfer: Transfer { peer: peer.map(Into::into), ..Transfer::default() },
                detail: (slot.exclusive.load(Relaxed) != 0).then_some(Detail::ExclusiveLock),
                ..opening
            };
            Some(Epoch { call })
        };
        let unflushed = |slot: &&TargetSlot| {
            let flushes = self.known_target(slot.window(), Target::All)?.flushes.load(Relaxed);
            let operations = Some(slot.unflushed.load(Relaxed))
                .filter(|count| *count > 0 && slot.flushes.load(Relaxed) == flushes)?;
            Some(Unflushed { operations, latest: slot.latest()?.interpret(abi) })
        };
        (slots.iter().filter_map(epoch).collect(), slots.iter().filter_map(unflushed).collect())
    }
}
