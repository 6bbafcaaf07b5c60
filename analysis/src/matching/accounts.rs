//! Brings together, for each member of each communicator, the bundles that go to it.

use std::ops::Range;

use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommId, CommRank, ObjectId};
use rustc_hash::FxHashMap;

use super::bundles::{Bundled, Bundles, has_complete_counts};
use super::posting::{Posting, RelativeSender};
use crate::lists::{Lists, position_of};
use crate::process::Located;

/// One end of a message.
#[derive(Clone, Copy)]
pub struct MessageEnd<'a> {
    pub at: Located<'a>,
    pub comm: &'a Communicator,
}

/// A process by its position, and one of its communicators.
pub type EndId = (u32, ObjectId);

impl<'a> MessageEnd<'a> {
    pub(super) fn with_id(processes: &[Located<'a>], (position, object): EndId) -> Option<Self> {
        let at = processes[position as usize];
        Some(Self { at, comm: at.books().communicator_by_id(object)? })
    }

    /// In the communicator.
    pub fn rank(&self) -> CommRank {
        self.at.books().rank_in(self.comm)
    }
}

/// One group of a communicator, named alike by all.
type GroupId = (CommId, u64);

/// The members of all groups.
struct MemberEnds {
    /// Where the members of each group are in `ends`. Neighbours are then near each other in memory, which a
    /// hash of each member would undo.
    groups: FxHashMap<GroupId, Range<usize>>,
    ends: Vec<(CommRank, EndId)>,
}

/// A bundle on its way, with the position of its process and that one's rank in the communicator.
#[derive(Clone, Copy, Default)]
struct Delivery {
    bundle: u32,
    position: u32,
    rank: u32,
}

pub struct Accounts<'a, 'p> {
    processes: &'p [Located<'a>],
    members: MemberEnds,
    bundles: Bundles<'a>,
    /// For each of the members' ends.
    deliveries: Lists<Delivery>,
}

/// Whom a receive, or a count of receives, is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum WantedSender {
    Any,
    From(RelativeSender),
    /// A peer whose books are not to be had.
    Unknown,
}

/// All that goes to one end. Like members have equal accounts.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Account {
    /// The member has only one thread.
    pub is_alone: bool,
    /// Each with the member that it is from.
    bundles: Vec<(u32, RelativeSender)>,
    /// For the entries of the member's own bundles, in turn.
    wanted: Vec<WantedSender>,
}

/// Where a posting is from: a position among its account's bundles, and for a call its slot.
pub type PostingOwner = (u32, u32);

impl MemberEnds {
    fn of(processes: &[Located]) -> Self {
        let mut by_group: FxHashMap<GroupId, Vec<_>> = FxHashMap::default();
        for at in processes.iter().filter(|at| has_complete_counts(at.books())) {
            for (object, comm) in at.books().communicators.iter() {
                let end = (at.books().rank_in(comm), (at.position as u32, *object));
                by_group.entry((comm.id, comm.local.signature)).or_default().push(end);
            }
        }
        let mut by_group: Vec<_> = by_group.into_iter().collect();
        by_group.sort_unstable_by_key(|(group, _)| *group);
        let (mut groups, mut ends) = (FxHashMap::default(), Vec::new());
        for (group, mut members) in by_group {
            members.sort_by_key(|(rank, _)| *rank);
            groups.insert(group, ends.len()..ends.len() + members.len());
            ends.extend(members);
        }
        Self { groups, ends }
    }

    fn group(&self, comm: &Communicator, signature: u64) -> Range<usize> {
        self.groups.get(&(comm.id, signature)).cloned().unwrap_or_default()
    }

    fn find(&self, group: &Range<usize>, rank: CommRank) -> Option<usize> {
        Some(group.start + position_of(&self.ends[group.clone()], rank, rank.0)?)
    }

    /// Gives each bundle of `at` with the end that it goes to.
    fn route(&self, at: &Located, bundles: &Bundles, add: &mut dyn FnMut(usize, Delivery)) {
        let (books, position) = (at.books(), at.position as u32);
        // Most bundles are on the communicator of the one before.
        let mut latest: Option<(ObjectId, &Communicator, Range<usize>)> = None;
        let mut destination = |bundle| {
            let (object, peer) = bundles.address(bundle);
            if latest.as_ref().is_none_or(|(known, ..)| *known != object) {
                latest = books.communicator_by_id(object).map(|it| (object, it, self.group(it, it.peers().signature)));
            }
            let (_, comm, peers) = latest.as_ref()?;
            let end = match peer {
                Some(peer) => self.find(peers, peer.resolve(books.base).rank()?),
                None => self.find(&self.group(comm, comm.local.signature), books.rank_in(comm)),
            };
            Some((end?, Delivery { bundle, position, rank: books.rank_in(comm).0 }))
        };
        bundles.of_process(at.position).filter_map(&mut destination).for_each(|(end, delivery)| add(end, delivery));
    }
}

impl<'a, 'p> Accounts<'a, 'p> {
    pub fn of(processes: &'p [Located<'a>]) -> Self {
        let (members, bundles) = (MemberEnds::of(processes), Bundles::of(processes));
        let deliveries =
            Lists::sorted(members.ends.len(), |add| processes.iter().for_each(|at| members.route(at, &bundles, add)));
        Self { processes, members, bundles, deliveries }
    }

    /// The numbers of the ends that anything goes to.
    pub fn ends(&self) -> Vec<u32> {
        (0..self.members.ends.len() as u32).filter(|end| !self.deliveries.get(*end as usize).is_empty()).collect()
    }

    pub fn id_of(&self, end: usize) -> EndId {
        self.members.ends[end].1
    }

    /// Finds the peers of `destination`, if their books are to be had.
    pub fn peers_of(&self, destination: &MessageEnd) -> impl Fn(RelativeSender) -> Option<EndId> {
        let (peers, own) =
            (self.members.group(destination.comm, destination.comm.peers().signature), destination.rank());
        move |source| Some(self.members.ends[self.members.find(&peers, source.rank(own))?].1)
    }

    /// Fills `account`, and `positions` with the process of each of its bundles.
    pub fn read(&self, end: usize, destination: &MessageEnd, account: &mut Account, positions: &mut Vec<usize>) {
        let (own, peer) = (destination.rank(), self.peers_of(destination));
        account.is_alone = destination.at.books().threads.len() == 1;
        account.bundles.clear();
        account.wanted.clear();
        positions.clear();
        for Delivery { bundle, position, rank } in self.deliveries.get(end).iter().copied() {
            let source = RelativeSender::of(CommRank(rank), own);
            if let (_, None) = self.bundles.address(bundle) {
                let base = self.processes[position as usize].books().base;
                let wanted = |entry: &Bundled| match entry.source().and_then(|named| named.resolve(base).rank()) {
                    Some(rank) if peer(RelativeSender::of(rank, own)).is_some() => {
                        WantedSender::From(RelativeSender::of(rank, own))
                    }
                    Some(_) => WantedSender::Unknown,
                    None => WantedSender::Any,
                };
                account.wanted.extend(self.bundles.entries(bundle).iter().map(wanted));
            } else if peer(source).is_none() {
                continue;
            }
            account.bundles.push((bundle, source));
            positions.push(position as usize);
        }
    }

    pub fn postings(&self, account: &Account) -> (Vec<Posting<'a>>, Vec<PostingOwner>) {
        let (mut postings, mut wanted) = (Vec::new(), account.wanted.iter());
        for (position, (bundle, sender)) in (0..).zip(account.bundles.iter().copied()) {
            let (_, receiver) = self.bundles.address(bundle);
            for entry in self.bundles.entries(bundle) {
                let source = match receiver.is_none().then(|| wanted.next()).flatten() {
                    Some(WantedSender::Unknown) => continue,
                    Some(WantedSender::From(source)) => Some(*source),
                    Some(WantedSender::Any) | None => None,
                };
                postings.push(match (*entry, receiver) {
                    (Bundled::Count(channel), Some(_)) => (Posting::Sent(sender, channel), (position, 0)),
                    (Bundled::Count(channel), None) => (Posting::Received(source, channel), (position, 0)),
                    (Bundled::Call(send, slot), Some(_)) => (Posting::Sending(sender, send), (position, slot)),
                    (Bundled::Call(receive, slot), None) => (Posting::Receiving(source, receive), (position, slot)),
                });
            }
        }
        postings.into_iter().unzip()
    }
}
