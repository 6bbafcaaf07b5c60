//! Matches a job's sends with its receives: which messages nobody has asked for, and which requests have
//! found their partner.
//!
//! Ranks are read one after another, so the answer is exact only for ranks that stand still.

mod inbox;
mod ledger;

use std::collections::{BTreeMap, BTreeSet};

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::channel::{Direction, Tags};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommId, CommRank, Gps, ObjectId, Peer, Tag};
use mpitask_protocol::snapshot::{Activity, Call, Loss};

use self::inbox::{Inbox, Pattern};
use self::ledger::{Ledger, sent_half, tag_of};
use crate::job::Located;

/// One end of a message.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub at: Located<'a>,
    pub comm: &'a Communicator,
}

/// Equal messages that are sent, and that no receive has taken.
pub struct Unreceived<'a> {
    pub source: End<'a>,
    pub destination: End<'a>,
    /// `None` if it is no longer known.
    pub tag: Option<i32>,
    /// Likewise.
    pub sent_by: Option<Call>,
    pub messages: u64,
    /// False if a wildcard or an abandoned receive may have taken some.
    pub certain: bool,
    serial: u64,
}

#[derive(Default)]
pub struct Matching<'a> {
    /// By destination, source and, as far as it is known, the order of sending.
    pub unreceived: Vec<Unreceived<'a>>,
    matched: BTreeSet<(Gps, usize)>,
}

/// A member of a communicator, named alike by all: the communicator, its side, and its rank there.
type Member = (CommId, u64, CommRank);

/// A request by its position in the books, or a blocking call.
type Pending<'a> = (Option<usize>, &'a Call);

fn member(comm: &Communicator) -> Member {
    (comm.id, comm.local.signature, comm.rank)
}

fn peer_of(comm: &Communicator, peer: Option<Peer>) -> Option<Member> {
    if let Some(Peer::Rank(rank)) = peer { Some((comm.id, comm.peers().signature, rank)) } else { None }
}

/// The calls that have begun and not completed, in the order in which each thread made them.
fn pending(at: Located<'_>) -> impl Iterator<Item = Pending<'_>> {
    let books = &at.process.books;
    let active = books.requests.iter().enumerate().filter(|(_, it)| it.state.is_active());
    let blocking = books.threads.iter().filter_map(|thread| match &thread.activity {
        Activity::Inside(call) if !call.function.spec().has(Role::Request) => Some((None, call)),
        _ => None,
    });
    active.map(|(position, request)| (Some(position), &request.call)).chain(blocking)
}

/// Everything that concerns the messages to one member.
#[derive(Default)]
struct Accounts<'a> {
    ledgers: BTreeMap<Member, Ledger<'a>>,
    receives: Vec<(Pending<'a>, Pattern)>,
    doubts: Vec<Pattern>,
    /// Active send requests, with their source and tag.
    sends: Vec<(Member, i32, (Gps, usize))>,
}

impl<'a> Matching<'a> {
    pub fn of(processes: &[Located<'a>]) -> Self {
        // Counts that are known to be short would show messages that were received long ago.
        let is_complete = |at: &&Located| {
            ![Loss::Messages, Loss::Threads, Loss::Damage].iter().any(|loss| at.process.books.losses.contains_key(loss))
        };
        let mut ends: BTreeMap<Member, End> = BTreeMap::new();
        let mut accounts: BTreeMap<Member, Accounts> = BTreeMap::new();
        for at in processes.iter().filter(is_complete) {
            ends.extend(at.process.books.communicators.values().map(|comm| (member(comm), End { at: *at, comm })));
            enter(*at, &mut accounts);
        }
        let mut matching = Self::default();
        for (destination, accounts) in accounts {
            if let Some(destination) = ends.get(&destination) {
                matching.settle(*destination, accounts, &ends);
            }
        }
        matching.unreceived.sort_by_key(|it| (it.destination.at.gps, it.source.at.gps, it.serial));
        matching
    }

    /// Whether the request at `position` in a process's books is certain to have met its partner.
    pub fn is_matched(&self, process: Gps, position: usize) -> bool {
        self.matched.contains(&(process, position))
    }

    fn settle(&mut self, destination: End<'a>, accounts: Accounts<'a>, ends: &BTreeMap<Member, End<'a>>) {
        let known = accounts.ledgers.into_iter().filter(|(source, _)| ends.contains_key(source));
        let mut inbox = Inbox::new(known.map(|(source, ledger)| (source.2, ledger.queue())).collect(), accounts.doubts);
        for ((position, call), pattern) in accounts.receives {
            if inbox.post(pattern) && call.function.spec().kind == Kind::Recv {
                self.matched.extend(position.map(|position| (destination.at.gps, position)));
            }
        }
        inbox.close();

        // Only as many of the latest sends can be unmatched as there are unreceived messages.
        let mut later: BTreeMap<(CommRank, i32), i64> = BTreeMap::new();
        for (source, tag, request) in accounts.sends.into_iter().rev() {
            let later = later.entry((source.2, tag)).or_default();
            if *later >= inbox.most_waiting(source.2, tag) {
                self.matched.insert(request);
            }
            *later += 1;
        }
        for (rank, queue) in &inbox.queues {
            let Some(source) = peer_of(destination.comm, Some(Peer::Rank(*rank))).and_then(|source| ends.get(&source))
            else {
                continue;
            };
            let batches =
                queue.waiting.keys().flat_map(|tag| queue.batches(*tag).into_iter().map(|batch| (*tag, batch)));
            self.unreceived.extend(batches.map(|(tag, batch)| Unreceived {
                serial: batch.serial,
                source: *source,
                destination,
                tag,
                sent_by: batch.call.map(|call| Call { transfer: *sent_half(call), second: None, ..*call }),
                messages: batch.messages as u64,
                certain: inbox.is_certain(*rank, tag),
            }));
        }
    }
}

/// Enters one process's counts and pending calls in the accounts of the members that they concern.
fn enter<'a>(at: Located<'a>, accounts: &mut BTreeMap<Member, Accounts<'a>>) {
    let books = &at.process.books;
    let comm_of = |id: Option<ObjectId>| books.communicators.get(&id?);
    for channel in &books.channels {
        let Some(comm) = comm_of(Some(channel.comm)) else { continue };
        let (own, peer) = (member(comm), peer_of(comm, Some(channel.peer)));
        match (channel.direction, peer) {
            (Direction::Sent, Some(peer)) => {
                accounts.entry(peer).or_default().ledgers.entry(own).or_default().sent.push(channel)
            }
            (Direction::Received, Some(peer)) => {
                accounts.entry(own).or_default().ledgers.entry(peer).or_default().received.push(channel)
            }
            (Direction::Doubtful, _) => {
                let tag = if let Tags::One { tag: Tag::Value(tag), .. } = channel.tags { Some(tag) } else { None };
                accounts.entry(own).or_default().doubts.push(Pattern { source: peer.map(|peer| peer.2), tag });
            }
            (_, None) => {}
        }
    }
    for (position, call) in pending(at) {
        let (Some(comm), kind) = (comm_of(call.comm), call.function.spec().kind) else { continue };
        if let (Kind::Send | Kind::Sendrecv, Some(peer)) = (kind, peer_of(comm, sent_half(call).peer)) {
            let of_peer = accounts.entry(peer).or_default();
            match (position, tag_of(sent_half(call))) {
                (None, _) => of_peer.ledgers.entry(member(comm)).or_default().being_sent.push(call),
                (Some(position), Some(tag)) if kind == Kind::Send => {
                    of_peer.sends.push((member(comm), tag, (at.gps, position)))
                }
                _ => {}
            }
        }
        if let (Kind::Recv | Kind::Sendrecv, Some(Peer::Rank(_) | Peer::Any)) = (kind, call.transfer.peer) {
            let (own, source, tag) =
                (accounts.entry(member(comm)).or_default(), peer_of(comm, call.transfer.peer), tag_of(&call.transfer));
            if let (Some(source), Some(tag)) = (source, tag) {
                own.ledgers.entry(source).or_default().posted.push(tag);
            }
            own.receives.push(((position, call), Pattern { source: source.map(|source| source.2), tag }));
        }
    }
}
