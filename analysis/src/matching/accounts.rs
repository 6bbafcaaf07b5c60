//! Sorts every process's counts and unfinished calls by the member of a communicator that they go to.

use std::ops::Range;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::channel::{Channel, Direction};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommId, CommRank, ObjectId, Peer};
use mpitask_protocol::snapshot::{Activity, Call, RequestState};
use rustc_hash::FxHashMap;

use super::ledger::Sending;
use crate::process::Located;

/// One end of a message.
#[derive(Clone, Copy)]
pub struct MessageEnd<'a> {
    pub at: Located<'a>,
    pub comm: &'a Communicator,
    /// The key of `comm` in the books of `at`.
    object: ObjectId,
}

impl<'a> MessageEnd<'a> {
    pub(super) fn id(&self) -> (usize, ObjectId) {
        (self.at.position, self.object)
    }

    pub(super) fn with_id(processes: &[Located<'a>], (position, object): (usize, ObjectId)) -> Option<Self> {
        let at = processes[position];
        Some(Self { at, comm: at.books().communicators.get(&object)?, object })
    }
}

/// One group of a communicator, named alike by all.
type GroupId = (CommId, u64);

/// A call that has begun and not completed.
#[derive(Clone, Copy)]
pub struct Pending<'a> {
    pub call: &'a Call,
    /// Where its state goes in the table.
    pub index: u32,
    pub sending: Sending,
    /// A cancelled call may or may not have met a partner first.
    pub is_cancelled: bool,
    /// The call was read from a rank that has no counts.
    pub is_recovered: bool,
}

pub enum Posting<'a> {
    Sent(CommRank, &'a Channel),
    Sending(CommRank, Pending<'a>),
    /// The member's own count of what it has received, or may have.
    Received(&'a Channel),
    Receiving(Pending<'a>),
}

pub struct Accounts<'a> {
    /// Where the members of each side are in `ends`. Neighbours are then near each other in memory, which a
    /// hash of each member would undo.
    sides: FxHashMap<GroupId, Range<usize>>,
    ranks: Vec<CommRank>,
    pub ends: Vec<MessageEnd<'a>>,
    /// For each of `ends`.
    pub entries: Vec<Vec<Posting<'a>>>,
}

impl<'a> Accounts<'a> {
    pub fn open(processes: impl Iterator<Item = Located<'a>>) -> Self {
        let ends = processes.flat_map(|at| {
            at.books().communicators.iter().map(move |(object, comm)| MessageEnd { at, comm, object: *object })
        });
        let mut members: Vec<_> =
            ends.map(|end| ((end.comm.id, end.comm.local.signature), end.comm.rank, end)).collect();
        members.sort_by_key(|(side, rank, _)| (*side, *rank));
        let mut sides = FxHashMap::default();
        for (position, (side, ..)) in members.iter().enumerate() {
            sides.entry(*side).or_insert(position..position).end += 1;
        }
        let (ranks, ends): (_, Vec<MessageEnd>) = members.into_iter().map(|(_, rank, end)| (rank, end)).unzip();
        Self { sides, ranks, entries: ends.iter().map(|_| Vec::new()).collect(), ends }
    }

    fn position(&self, side: GroupId, rank: CommRank) -> Option<usize> {
        let span = self.sides.get(&side)?;
        let ranks = &self.ranks[span.clone()];
        let usual = Some(rank.0 as usize).filter(|at| ranks.get(*at) == Some(&rank));
        Some(span.start + usual.or_else(|| ranks.binary_search(&rank).ok())?)
    }

    fn position_of_peer(&self, comm: &Communicator, peer: CommRank) -> Option<usize> {
        self.position((comm.id, comm.peers().signature), peer)
    }

    pub fn peer(&self, comm: &Communicator, peer: CommRank) -> Option<MessageEnd<'a>> {
        self.position_of_peer(comm, peer).map(|position| self.ends[position])
    }

    fn add_to_peer(&mut self, comm: &Communicator, peer: Option<Peer>, entry: Posting<'a>) {
        if let Some(Peer::Rank(peer)) = peer
            && let Some(position) = self.position_of_peer(comm, peer)
        {
            self.entries[position].push(entry);
        }
    }

    fn add_to_own(&mut self, comm: &Communicator, entry: Posting<'a>) {
        if let Some(position) = self.position((comm.id, comm.local.signature), comm.rank) {
            self.entries[position].push(entry);
        }
    }

    /// `first` is the index of the state of the first request of `at`. Those of its threads follow.
    pub fn enter(&mut self, at: Located<'a>, first: u32) {
        let books = at.books();
        let comm_of = |id: Option<ObjectId>| books.communicators.get(&id?);
        for channel in &books.channels {
            match (comm_of(Some(channel.comm)), channel.direction) {
                (Some(comm), Direction::Sent) => {
                    self.add_to_peer(comm, Some(channel.peer), Posting::Sent(comm.rank, channel))
                }
                (Some(comm), _) => self.add_to_own(comm, Posting::Received(channel)),
                (None, _) => {}
            }
        }
        let requests = books.requests.iter().map(|request| {
            request.state.is_active().then_some((&request.call, Sending::Request { ordinal: request.ordinal }))
        });
        let blocking = books.threads.iter().map(|thread| match &thread.activity {
            Activity::Inside(call) if !call.function.spec().has(Role::Request) => {
                Some((call, Sending::Blocking { slot: thread.slot }))
            }
            _ => None,
        });
        for (index, found) in (first..).zip(requests.chain(blocking)) {
            let Some((call, sending)) = found else { continue };
            let (Some(comm), kind) = (comm_of(call.comm), call.function.spec().kind) else { continue };
            let request = books.requests.get((index - first) as usize);
            let is_cancelled = request.is_some_and(|request| request.state == RequestState::Cancelling);
            let pending = Pending { call, index, sending, is_cancelled, is_recovered: at.process.is_unmonitored() };
            if matches!(kind, Kind::Send | Kind::Sendrecv) {
                self.add_to_peer(comm, call.sent_half().peer, Posting::Sending(comm.rank, pending));
            }
            if let (Kind::Recv | Kind::Sendrecv, Some(Peer::Rank(_) | Peer::Any)) = (kind, call.transfer.peer) {
                self.add_to_own(comm, Posting::Receiving(pending));
            }
        }
    }
}
