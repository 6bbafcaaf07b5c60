//! Whether a peer has already done its part of a large transfer, so that the wait for it is the transfer's own time.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::ids::{CommId, WorldRank};
use mpitask_protocol::profile::{Glimpse, Link, Tallies};

use super::rank_time::RankTime;
use crate::job::Job;

/// Two hosts' samples of one instant may be milliseconds apart, in which a quicker rank has moved on.
const MOST_CALLS_PER_SECOND: f64 = 500.0;

/// Both ends' counts, for one call of the waiter's.
pub struct Exchange<'a> {
    kind: Kind,
    own: &'a Link,
    peers: &'a Link,
}

fn peer_of(job: &Job, rank: &RankTime, link: &Link) -> Option<(CommId, WorldRank)> {
    let comm = rank.at.books().communicator_by_id(link.comm)?;
    Some((comm.id, job.world_rank(comm, comm.peers(), link.peer)?))
}

impl<'a> Exchange<'a> {
    /// `own` is the waiter's link to `peer`.
    pub fn of(job: &Job, waiter: &RankTime<'a>, kind: Kind, own: &'a Link, peer: &RankTime<'a>) -> Option<Self> {
        let is_slow = waiter.profile.calls_made as f64 <= MOST_CALLS_PER_SECOND * waiter.profile.seconds;
        let back = (peer_of(job, waiter, own)?.0, waiter.at.rank());
        let peers = peer.profile.links.iter().find(|link| peer_of(job, peer, link) == Some(back))?;
        (is_slow || waiter.at.host() == peer.at.host()).then_some(Self { kind, own, peers })
    }

    /// `None` if either end has no counts of that instant.
    pub fn is_peer_done(&self, level: u8, block: u64) -> Option<bool> {
        let [own, peers] = [self.own, self.peers].map(|link| Tallies::unpack(link.tallies.at_instant(level, block)));
        let (own, peers) = (own?, peers?);
        Some(match self.kind {
            Kind::Send => own.are_sends_met(peers),
            Kind::Recv | Kind::Probe => own.are_receives_met(peers),
            _ => own.are_sends_met(peers) && own.are_receives_met(peers),
        })
    }

    /// The share of the waits in the waiter's `call` at which the peer may still have been due.
    pub fn share_due(&self, waiter: &RankTime, call: usize) -> f64 {
        let instants = &waiter.profile.instants;
        let waits = |word: u16| Glimpse::unpack(word).is_some_and(|it| !it.is_working && it.call == Some(call as u8));
        let blocks = instants.blocks(instants.level).filter(|block| waits(instants.get(*block)));
        let verdicts = blocks.filter_map(|block| self.is_peer_done(instants.level, block));
        // One wait is taken for granted, so that a few instants acquit nobody.
        let (due, all) = verdicts.fold((1.0, 1.0), |(due, all), is_done| (due + f64::from(!is_done), all + 1.0));
        due / all
    }
}
