//! Whom each sampled call may wait for, as positions among the ranks that have samples.

use std::ops::Range;

use mpitask_protocol::ids::{CommId, WorldRank};
use mpitask_protocol::profile::{CommonSampledCall, Partners};
use rustc_hash::FxHashMap;

use super::links::Exchange;
use super::rank_time::RankTime;
use crate::job::Job;
use crate::lists::position_by;

/// The number of the group that has all ranks. It stands in for a communicator that is no longer known.
const ALL: u32 = 0;
/// No communicator has more members, but a damaged record may claim to.
const MOST_MEMBERS: usize = 1 << 21;

#[derive(Clone)]
pub enum Awaits {
    /// A range of [`PartnerMap::peers`].
    Peers(Range<u32>),
    Group(u32),
}

#[derive(Default)]
pub struct PartnerMap<'a> {
    /// For the calls of each rank in turn.
    awaits: Vec<Awaits>,
    firsts: Vec<usize>,
    peers: Vec<u32>,
    /// By position in `peers`.
    exchanges: FxHashMap<u32, Exchange<'a>>,
    pub groups: Vec<Vec<u32>>,
}

impl<'a> PartnerMap<'a> {
    pub fn of(job: &Job, ranks: &[RankTime<'a>]) -> Self {
        let position = |rank: WorldRank| Some(position_by(ranks, rank, rank.0 as usize, |it| it.at.rank())? as u32);
        let groups = vec![(0..ranks.len() as u32).collect()];
        let mut map = Self { groups, ..Self::default() };
        let mut numbers: FxHashMap<(CommId, u64), u32> = FxHashMap::default();
        for rank in ranks {
            map.firsts.push(map.awaits.len());
            for CommonSampledCall { partners, origin, .. } in rank.profile.calls.iter().map(|call| &*call.common) {
                let comm = partners.communicator().and_then(|id| rank.at.books().communicator_by_id(id));
                let first = map.peers.len() as u32;
                map.awaits.push(match (partners, comm) {
                    (Partners::Nobody, _) => Awaits::Peers(0..0),
                    (_, None) => Awaits::Group(ALL),
                    (Partners::Peers(id, peers), Some(comm)) => {
                        for local in peers.iter().map(|peer| peer.resolve(rank.at.books().base)) {
                            let Some(peer) = job.world_rank(comm, comm.peers(), local).and_then(position) else {
                                continue;
                            };
                            let link = rank.profile.links.iter().find(|link| (link.comm, link.peer) == (*id, local));
                            let kind = origin.function.spec().kind;
                            let exchange =
                                link.and_then(|link| Exchange::of(job, rank, kind, link, &ranks[peer as usize]));
                            map.exchanges.extend(exchange.map(|exchange| (map.peers.len() as u32, exchange)));
                            map.peers.push(peer);
                        }
                        Awaits::Peers(first..map.peers.len() as u32)
                    }
                    (_, Some(comm)) => {
                        Awaits::Group(*numbers.entry((comm.id, comm.peers().signature)).or_insert_with(|| {
                            let group = job.group(comm, comm.peers());
                            map.groups
                                .push(group.members().take(MOST_MEMBERS).flatten().filter_map(position).collect());
                            map.groups.len() as u32 - 1
                        }))
                    }
                });
            }
        }
        map.firsts.push(map.awaits.len());
        map
    }

    /// A call that is not listed may wait for any rank.
    pub fn awaits(&self, rank: usize, call: Option<u8>) -> Awaits {
        let calls = &self.awaits[self.firsts[rank]..self.firsts[rank + 1]];
        call.and_then(|call| calls.get(usize::from(call))).cloned().unwrap_or(Awaits::Group(ALL))
    }

    fn peers(&self, range: Range<u32>) -> impl Iterator<Item = (u32, Option<&Exchange<'a>>)> {
        range.map(|position| (self.peers[position as usize], self.exchanges.get(&position)))
    }

    /// Those that are not known to have done their part, at the instant that stands for `block`.
    pub fn due_peers(&self, range: Range<u32>, level: u8, block: u64) -> impl Iterator<Item = u32> {
        let is_done = move |exchange: &Exchange| exchange.is_peer_done(level, block) == Some(true);
        self.peers(range).filter(move |(_, exchange)| !exchange.is_some_and(is_done)).map(|(peer, _)| peer)
    }

    /// For each rank, the largest share of its time that another rank spends in calls that may wait for it.
    pub fn attention(&self, ranks: &[RankTime]) -> Vec<f64> {
        // A group keeps its two most patient waiters, since nobody waits for itself.
        let (mut most, mut of_groups) = (vec![0.0; ranks.len()], vec![[(0.0, usize::MAX); 2]; self.groups.len()]);
        let mut own: FxHashMap<(bool, u32), f64> = FxHashMap::default();
        for (waiter, rank) in ranks.iter().enumerate() {
            for (number, (call, awaits)) in
                rank.profile.calls.iter().zip(&self.awaits[self.firsts[waiter]..]).enumerate()
            {
                let mut add = |key, part: f64| *own.entry(key).or_default() += rank.share(call.inside) * part;
                match awaits {
                    Awaits::Peers(peers) => self.peers(peers.clone()).for_each(|(peer, exchange)| {
                        add((false, peer), exchange.map_or(1.0, |it| it.share_due(rank, number)));
                    }),
                    Awaits::Group(group) => add((true, *group), 1.0),
                }
            }
            for ((is_group, number), share) in own.drain() {
                if is_group {
                    let two = &mut of_groups[number as usize];
                    two[1] = if share > two[1].0 { (share, waiter) } else { two[1] };
                    two.sort_by(|a, b| b.0.total_cmp(&a.0));
                } else if number as usize != waiter {
                    most[number as usize] = share.max(most[number as usize]);
                }
            }
        }
        for (members, [first, second]) in self.groups.iter().zip(of_groups) {
            for member in members.iter().map(|member| *member as usize) {
                most[member] = most[member].max(if first.1 == member { second.0 } else { first.0 });
            }
        }
        most
    }
}
