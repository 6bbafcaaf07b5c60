//! Totals of what was sent, by destination, also on communicators that have been freed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use mpitask_protocol::communicator::Members;
use mpitask_protocol::ids::{CommRank, ObjectId, WorldRank};
use mpitask_protocol::traffic::{Destination, Volume};
use rustc_hash::FxHashMap;

use crate::call::RawId;
use crate::objects::Object;
use crate::region::Region;
use crate::slots::FreedTrafficSlot;
use crate::table::{Slot, add};

impl FreedTrafficSlot {
    fn volume(&self) -> Volume {
        Volume { messages: self.messages.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }
}

impl Region {
    /// What has been sent on the communicators that `is_wanted` takes.
    fn volumes(&self, is_wanted: impl Fn(RawId) -> bool) -> impl Iterator<Item = (Destination, Volume)> {
        let mut groups = FxHashMap::<u32, Option<Members>>::default();
        self.sent_volumes().filter(move |(comm, ..)| is_wanted(*comm)).filter_map(move |(comm, peer, volume)| {
            let peers = groups.entry(comm.0).or_insert_with(|| match self.object(comm)? {
                Object::Communicator(communicator) => Some(communicator.remote.unwrap_or(communicator.local)),
                Object::Datatype(_) => None,
            });
            // Otherwise the communicator has just been forgotten, and is in `freed_traffic`.
            Some((destination(comm, peers.as_ref()?, peer), volume))
        })
    }

    /// Keeps the totals of communicators that are about to be forgotten.
    pub(crate) fn keep_traffic(&self, is_going: impl Fn(RawId) -> bool) {
        for (destination, volume) in self.volumes(is_going) {
            let own = |key| {
                self.find(&self.freed_traffic, key, |_| true)
                    .or_else(|| Some(self.place(&self.freed_traffic, key, |slot| slot.try_claim(key, false))?.1))
            };
            let slot = if let Destination::World(rank) = destination { own(u64::from(rank.0) + 1) } else { None };
            let slot = slot.unwrap_or(&self.freed_traffic_unknown);
            add(&slot.messages, volume.messages, false);
            add(&slot.bytes, volume.bytes, false);
        }
    }

    pub(crate) fn read_traffic(&self) -> Vec<(Destination, Volume)> {
        let mut volumes = BTreeMap::<_, Volume>::new();
        self.volumes(|_| true).for_each(|(destination, volume)| *volumes.entry(destination).or_default() += volume);
        let rank = |slot: &FreedTrafficSlot| WorldRank((slot.key.load(Relaxed) as u32).wrapping_sub(1));
        let known = self.freed_traffic.occupied(self.annex()).map(|slot| (Destination::World(rank(slot)), slot));
        for (destination, slot) in known.chain([(Destination::Unknown, &self.freed_traffic_unknown)]) {
            *volumes.entry(destination).or_default() += slot.volume();
        }
        volumes.into_iter().filter(|(_, volume)| volume.messages > 0).collect()
    }
}

fn destination(comm: RawId, peers: &Members, peer: CommRank) -> Destination {
    match &peers.group {
        Some(group) => group.world_rank(peer).map_or(Destination::Unknown, Destination::World),
        None => Destination::Member(ObjectId(comm.0), peer),
    }
}
