//! Where a rank's time has gone, by its daemon's samples.

use std::num::NonZeroU8;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::code::Origin;
use crate::ids::{CommRank, ObjectId, RelativeRank};
use crate::shared::{MostlyOne, Shared, with_common};
use crate::ticks::Series;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The time that the samples cover.
    pub seconds: f64,
    pub samples: u64,
    /// The samples that found the rank in a call, or waiting in a loop of polls.
    pub in_mpi: u64,
    /// Those of them that found it reading or writing a file by itself, which counts as work.
    pub in_files: u64,
    /// The share of about the last 10 s in MPI.
    pub lately_in_mpi: f32,
    /// Polls that keep failing count once.
    pub calls_made: u64,
    /// The calls that most samples found the rank in, or after.
    pub calls: Vec<SampledCall>,
    /// Packed [`Glimpse`]s.
    pub instants: Series<u16>,
    /// One more than the percentage of each block that the rank has worked for.
    pub timeline: Series<u8>,
    pub usage: Option<Usage>,
    pub repetition: Option<Box<Repetition>>,
    pub links: Vec<Link>,
}

/// A peer that the rank trades large messages with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub comm: ObjectId,
    pub peer: CommRank,
    /// Packed [`Tallies`].
    pub tallies: Series<u8>,
}

/// How many sends to a peer, and receives from it, a rank has begun by one instant, modulo [`Self::MODULUS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tallies {
    sends: u8,
    receives: u8,
}

impl Tallies {
    const MODULUS: u8 = 15;

    pub fn of(sends: u64, receives: u64) -> Self {
        let [sends, receives] = [sends, receives].map(|count| (count % u64::from(Self::MODULUS)) as u8);
        Self { sends, receives }
    }

    /// Never 0.
    pub fn pack(self) -> u8 {
        self.sends * Self::MODULUS + self.receives + 1
    }

    pub fn unpack(byte: u8) -> Option<Self> {
        byte.checked_sub(1).map(|it| Self::of((it / Self::MODULUS).into(), it.into()))
    }

    /// Two ends are taken to be less than half the modulus apart.
    fn has_reached(count: u8, wanted: u8) -> bool {
        (count + Self::MODULUS - wanted) % Self::MODULUS <= Self::MODULUS / 2
    }

    pub fn are_sends_met(self, peers: Self) -> bool {
        Self::has_reached(peers.receives, self.sends)
    }

    pub fn are_receives_met(self, peers: Self) -> bool {
        Self::has_reached(peers.sends, self.receives)
    }
}

/// One call in the program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampledCall {
    /// The samples inside the call.
    pub inside: u64,
    /// The samples between it and the next call.
    pub after: u64,
    pub common: Shared<CommonSampledCall>,
}

with_common!(SampledCall, CommonSampledCall);

impl SampledCall {
    /// Before its first sample.
    pub fn new(origin: Origin, partners: Partners) -> Self {
        Self { inside: 0, after: 0, common: CommonSampledCall { origin, next: MostlyOne::new(), partners }.into() }
    }
}

/// The part of a [`SampledCall`] that is mostly the same on all ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommonSampledCall {
    pub origin: Origin,
    /// The next calls, weighted by those samples after which one could be told.
    pub next: MostlyOne<(Origin, u64)>,
    pub partners: Partners,
}

/// Whom a call may have to wait for, over all the times that it was seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Partners {
    Nobody,
    Peers(ObjectId, SmallVec<[RelativeRank; 4]>),
    Members(ObjectId),
    /// Any one member, as in a wildcard receive.
    AnySender(ObjectId),
    Anyone,
}

/// What a rank's process has used meanwhile. Times are in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The time that the other fields cover.
    pub seconds: f64,
    pub user: f64,
    pub system: f64,
    /// How long the sampled thread has waited for a CPU.
    pub queued: f64,
    /// Read and written by system calls.
    pub bytes: u64,
    pub major_faults: u64,
}

/// A short cycle of calls that the rank has kept to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repetition {
    pub cycle: Vec<Origin>,
    pub rounds: u64,
    pub seconds: f64,
}

/// A rank at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Glimpse {
    pub is_working: bool,
    /// The position in [`Profile::calls`] of the call that the rank is in or after, if that is listed.
    pub call: Option<u8>,
    /// If that call is collective, a hash that is the same for all who take part in it.
    pub collective: Option<NonZeroU8>,
}

impl Glimpse {
    /// How many calls it can tell apart.
    pub const CALLS: usize = 126;

    /// Never 0.
    pub fn pack(self) -> u16 {
        let call = self.call.map_or(1, |position| u16::from(position) + 2);
        u16::from(self.collective.map_or(0, NonZeroU8::get)) << 8 | call << 1 | u16::from(self.is_working)
    }

    pub fn unpack(word: u16) -> Option<Self> {
        let [collective, low] = word.to_be_bytes();
        let (call, collective) = ((low >> 1).checked_sub(2), NonZeroU8::new(collective));
        (word != 0).then_some(Self { is_working: low & 1 == 1, call, collective })
    }
}

impl Partners {
    const MOST_PEERS: usize = 8;

    pub fn communicator(&self) -> Option<ObjectId> {
        match self {
            Self::Peers(comm, _) | Self::Members(comm) | Self::AnySender(comm) => Some(*comm),
            Self::Nobody | Self::Anyone => None,
        }
    }

    /// Those of both, or more.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nobody, only) | (only, Self::Nobody) => only,
            (one, other) if one.communicator() != other.communicator() => Self::Anyone,
            (Self::Peers(comm, mut peers), Self::Peers(_, more)) => {
                peers.extend(more);
                peers.sort_unstable();
                peers.dedup();
                if peers.len() > Self::MOST_PEERS { Self::Members(comm) } else { Self::Peers(comm, peers) }
            }
            (Self::AnySender(comm), _) | (_, Self::AnySender(comm)) => Self::AnySender(comm),
            (one, _) => one.communicator().map_or(Self::Anyone, Self::Members),
        }
    }
}

impl Profile {
    /// No analysis follows more glimpses than this, of all ranks together.
    pub const MOST_GLIMPSES: usize = 1 << 24;

    /// The most that a daemon keeps of each rank of a job. The more ranks there are, the more each instant tells.
    pub fn instants_to_keep(world_size: u32) -> usize {
        let each = |in_all: usize| in_all / world_size.max(1) as usize;
        each(1 << 18).clamp(64, 512).min(each(Self::MOST_GLIMPSES).max(8))
    }

    pub fn origins(&self) -> impl Iterator<Item = Origin> {
        let next = self.calls.iter().flat_map(|call| &call.next).map(|(origin, _)| *origin);
        let repeated = self.repetition.iter().flat_map(|repetition| &repetition.cycle).copied();
        self.calls.iter().map(|call| call.origin).chain(next).chain(repeated)
    }

    pub fn origins_mut(&mut self) -> impl Iterator<Item = &mut Origin> {
        let sampled = self.calls.iter_mut().flat_map(|call| {
            let CommonSampledCall { origin, next, .. } = &mut **call;
            std::iter::once(origin).chain(next.iter_mut().map(|(origin, _)| origin))
        });
        sampled.chain(self.repetition.iter_mut().flat_map(|repetition| &mut repetition.cycle))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_glimpse_comes_back() {
        for call in (0..Glimpse::CALLS as u8).map(Some).chain([None]) {
            for (is_working, collective) in [(false, 0), (true, 1), (false, 255)] {
                let glimpse = Glimpse { is_working, call, collective: NonZeroU8::new(collective) };
                assert_eq!(Glimpse::unpack(glimpse.pack()), Some(glimpse));
            }
        }
    }

    #[test]
    fn tallies_tell_who_is_ahead_as_they_wrap() {
        for count in 100..140 {
            let own = Tallies::unpack(Tallies::of(count, 2 * count).pack()).unwrap();
            let met = |peers| (own.are_sends_met(peers), own.are_receives_met(peers));
            assert_eq!(met(Tallies::of(2 * count, count - 1)), (false, true));
            assert_eq!(met(Tallies::of(2 * count - 3, count + 3)), (true, false));
        }
    }

    #[test]
    fn partners_only_ever_widen() {
        let recorded = |rank| RelativeRank::new(CommRank(rank), 0);
        let peer = |comm, rank| Partners::Peers(ObjectId(comm), vec![recorded(rank)].into());
        let all = |ranks: std::ops::Range<u32>| ranks.map(|rank| peer(1, rank)).fold(Partners::Nobody, Partners::and);
        assert_eq!(all(0..2).and(peer(1, 0)), Partners::Peers(ObjectId(1), vec![recorded(0), recorded(1)].into()));
        assert_eq!(all(0..20), Partners::Members(ObjectId(1)));
        assert_eq!(peer(1, 0).and(peer(2, 0)).and(peer(1, 0)), Partners::Anyone);
    }
}
