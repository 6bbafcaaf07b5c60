//! A send and a receive that differ in just the tag, the communicator or the peer.
//!
//! A message that is merely early looks the same, so what the ranks have exchanged before is weighed too.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::channel::{Direction, Tags};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommRank, Peer, RecordedPeer, Tag};
use mpitask_protocol::snapshot::{Call, PastCall, Transfer};
use rustc_hash::FxHashSet;

use super::case::Case;
use super::messages::agreement;
use crate::call_ref::{CallNote, CallRef};
use crate::job::Job;
use crate::matching::{MatchState, Unreceived};
use crate::process::Located;
use crate::why::cause::{Cause, Mismatch, NamedPeer};
use crate::why::finding::Finding;
use crate::why::waits::{Need, Wait};

/// How many candidates are compared with one call, which keeps the work linear.
const MOST_CANDIDATES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    /// One of the two envelopes has never had a partner.
    Strong,
    /// Both have been matched before.
    Weak,
}

/// One side of a near miss.
#[derive(Clone, Copy)]
struct MessageSide<'a> {
    site: CallRef<'a>,
    comm: &'a Communicator,
    transfer: &'a Transfer,
}

impl<'a> MessageSide<'a> {
    fn sending(site: CallRef<'a>) -> Option<Self> {
        Some(Self { site, comm: site.communicator()?, transfer: site.call.sent_half() })
    }

    fn receiving(site: CallRef<'a>) -> Option<Self> {
        Some(Self { site, comm: site.communicator()?, transfer: &site.call.transfer })
    }

    fn of_message(message: Unreceived<'a>) -> Option<Self> {
        // A message that a receive may have taken is no evidence.
        let (at, call) = (message.source.at, message.sent_by.filter(|_| message.certain)?);
        let is_it = |pending: &Call| pending.site == call.site && *pending.sent_half() == call.transfer;
        let requests = at.books().requests.iter().take(MOST_CANDIDATES).filter(|it| it.state.is_active());
        let current = at.books().current_calls();
        // The pending call itself has both halves of a Sendrecv.
        let pending = current.chain(requests.map(|it| &it.call)).find(|pending| is_it(pending));
        Self::sending(pending.map_or(CallRef::new(at, call).noting(CallNote::Sent), |call| CallRef::new(at, call)))
    }

    fn given_peer(&self) -> Option<Peer> {
        self.site.at.books().peer(self.transfer)
    }

    /// In the communicator.
    fn own_rank(&self) -> CommRank {
        self.site.at.books().rank_in(self.comm)
    }

    /// The number that the call gave for its peer, if the communicator has no such rank.
    fn absent_peer(&self) -> Option<i64> {
        match self.given_peer()? {
            Peer::Rank(rank) if rank.0 >= self.comm.peers().size => Some(rank.0.into()),
            Peer::Invalid(number) => Some(number.into()),
            _ => None,
        }
    }

    fn peer(&self, job: &Job<'a>) -> Option<Located<'a>> {
        job.peer(self.comm, self.given_peer()?.rank()?)
    }

    fn named_peer(&self, job: &Job<'a>) -> NamedPeer {
        match (self.given_peer(), self.absent_peer()) {
            (Some(Peer::Null), _) => NamedPeer::Null,
            (_, Some(number)) => NamedPeer::NoSuchRank(number),
            _ => self.peer(job).map_or(NamedPeer::Other, |peer| NamedPeer::Rank(peer.rank())),
        }
    }

    /// How many messages its rank has counted on its communicator, with `peer`, and with `tag` if given.
    fn count(&self, direction: Direction, peer: CommRank, tag: Option<Tag>) -> i64 {
        let books = self.site.at.books();
        let channels = books.channels.iter().filter(|it| Some(it.comm) == self.site.call.comm);
        let counts = channels
            .filter(|it| (it.direction, books.peer_of_channel(it)) == (direction, Peer::Rank(peer)))
            .map(|it| match it.tags {
                Tags::One { tag: its, messages } if tag.is_none_or(|tag| tag == its) => messages,
                _ => 0,
            });
        counts.fold(0, i64::saturating_add)
    }
}

fn has_counted(at: Located, comm: &Communicator, direction: Direction, peer: CommRank, tag: Option<Tag>) -> bool {
    at.books().channels.iter().any(|channel| {
        (channel.direction, at.books().peer_of_channel(channel)) == (direction, Peer::Rank(peer))
            && matches!(channel.tags, Tags::One { tag: its, messages: 1.. } if Some(its) == tag)
            && at.books().communicator_by_id(channel.comm).is_some_and(|its| its.id == comm.id)
    })
}

fn is_same(a: Option<Located>, b: Located) -> bool {
    a.is_some_and(|a| a.position == b.position)
}

fn kind_of<'a>(job: &Job<'a>, send: &MessageSide<'a>, receive: &MessageSide<'a>) -> Option<Mismatch> {
    let reaches = is_same(send.peer(job), receive.site.at);
    let accepts = receive.transfer.peer == Some(RecordedPeer::ANY) || is_same(receive.peer(job), send.site.at);
    match agreement((send.site.at, send.comm, send.transfer), (receive.site.at, receive.comm, receive.transfer)) {
        [true, true, false] => Some(Mismatch::Tag),
        [_, false, true] if reaches && accepts => Some(Mismatch::Comm),
        // A wildcard does not make a message to somebody else its own.
        [false, _, true]
            if send.comm.id == receive.comm.id && (reaches || is_same(receive.peer(job), send.site.at)) =>
        {
            Some(Mismatch::Peer)
        }
        _ => None,
    }
}

/// `None` if the message is more likely just early.
fn strength<'a>(job: &Job<'a>, kind: Mismatch, send: &MessageSide<'a>, receive: &MessageSide<'a>) -> Option<Strength> {
    let (sender, receiver) = (send.site.at, receive.site.at);
    let was_received = send
        .peer(job)
        .is_some_and(|to| has_counted(to, send.comm, Direction::Received, send.own_rank(), send.transfer.tag));
    let was_sent = receive
        .peer(job)
        .is_none_or(|from| has_counted(from, receive.comm, Direction::Sent, receive.own_rank(), receive.transfer.tag));
    if kind == Mismatch::Peer && is_same(send.peer(job), receiver) {
        // A rank that takes messages from several in turn finds those of the later ones waiting.
        let Some(Peer::Rank(awaited)) = receive.given_peer() else { return Some(Strength::Strong) };
        let is_partner = |peer, posted| {
            receive.count(Direction::Sent, peer, None) + receive.count(Direction::Received, peer, None) > posted
        };
        let mut history = job.histories(receiver).iter().flat_map(|thread| &thread.history);
        let takes_turns = history.any(|past| {
            past.call.site == receive.site.call.site
                && receiver.books().peer(&past.call.transfer) != receive.given_peer()
        });
        let has_company = job.matching().unreceived_by(receiver).take(MOST_CANDIDATES).any(|other| {
            other.source.at.position != sender.position
                && other.source.comm.id == send.comm.id
                && other.tag.map(Tag::Value) == send.transfer.tag
        });
        let is_early = takes_turns || has_company || is_partner(awaited, 1) && is_partner(send.own_rank(), 0);
        return (!is_early).then_some(Strength::Strong);
    }
    let is_novel = if kind == Mismatch::Peer { !was_received && !was_sent } else { !was_received || !was_sent };
    Some(if is_novel { Strength::Strong } else { Strength::Weak })
}

/// The call of `other`'s that would have met `waiting` but named `MPI_PROC_NULL`, or no rank at all. The ranks at
/// an edge always do the first, so it counts only if that site has just changed its peer, or if the two have never met.
fn null_call<'a>(
    job: &Job,
    other: Located<'a>,
    waiting: &MessageSide<'a>,
    direction: Direction,
) -> Option<MessageSide<'a>> {
    let side = |past: &'a PastCall| {
        let site = CallRef::new(other, &past.call).noting(CallNote::Returned);
        let side = match (direction, past.call.function.spec().kind) {
            (Direction::Sent, Kind::Send | Kind::Sendrecv) => MessageSide::sending(site),
            (Direction::Received, Kind::Recv | Kind::Sendrecv) => MessageSide::receiving(site),
            _ => None,
        };
        side.filter(|side| side.comm.id == waiting.comm.id && side.transfer.tag == waiting.transfer.tag)
    };
    let is_null = |side: &MessageSide| side.transfer.peer == Some(RecordedPeer::NULL) || side.absent_peer().is_some();
    // A cycle may have a million ranks. So a history that is cut short still has these calls.
    let at_hand = other.books().threads.iter().flat_map(|thread| &thread.history);
    let peers = waiting.comm.local.size.min(waiting.comm.peers().size);
    let null = at_hand.filter(|past| other.books().names_no_rank(&past.call, peers)).filter_map(side).rfind(is_null)?;
    if !has_counted(other, waiting.comm, direction, waiting.own_rank(), waiting.transfer.tag) {
        return Some(null);
    }
    let history = job.histories(other).iter().flat_map(|thread| &thread.history);
    let here: Vec<MessageSide> =
        history.filter(|past| past.call.site == null.site.call.site).filter_map(side).collect();
    let has_changed = here.iter().any(|side| side.given_peer() == Some(Peer::Rank(waiting.own_rank())))
        && here.iter().map(is_null).is_sorted();
    has_changed.then_some(null)
}

/// The one of `receives` that `message` nearly matches, and in what they differ. If both have been matched
/// before, that counts only where `is_found` says that a finding has it.
pub fn nearest<'a>(
    job: &Job<'a>,
    message: Unreceived<'a>,
    receives: impl Iterator<Item = CallRef<'a>>,
    is_found: impl Fn(Mismatch, &CallRef) -> bool,
) -> Option<(Mismatch, CallRef<'a>)> {
    let send = MessageSide::of_message(message)?;
    let judge = |receive: MessageSide<'a>| {
        let kind = kind_of(job, &send, &receive)?;
        let is_cited = is_found(kind, &send.site) && is_found(kind, &receive.site);
        (is_cited || strength(job, kind, &send, &receive)? == Strength::Strong).then_some((kind, receive.site))
    };
    receives
        .take(MOST_CANDIDATES)
        .filter_map(MessageSide::receiving)
        .filter_map(judge)
        .min_by_key(|(kind, _)| *kind == Mismatch::Peer)
}

type Miss<'a> = (Mismatch, MessageSide<'a>, MessageSide<'a>);

fn misses<'a>(case: &Case<'_, 'a>, at: Located<'a>, wait: &Wait<'a>, wanted: Strength) -> Option<Miss<'a>> {
    let job = case.standstill.model.job;
    let judge = |send: MessageSide<'a>, receive: MessageSide<'a>| {
        let are_stuck = [send, receive].iter().all(|side| !case.standstill.is_free(side.site.at));
        let kind = kind_of(job, &send, &receive).filter(|_| are_stuck)?;
        (strength(job, kind, &send, &receive)? == wanted).then_some((kind, send, receive))
    };
    let plainest = |miss: &Miss| miss.0 == Mismatch::Peer;
    let stuck_peer = |side: &MessageSide<'a>| {
        side.peer(job).filter(|peer| wanted == Strength::Strong && !case.standstill.is_free(*peer))
    };
    if wait.need() == Need::Message {
        let receive = MessageSide::receiving(CallRef::new(at, wait.call))?;
        let source = receive.peer(job).map_or(0, |from| from.position);
        let nearby = job.matching().unreceived_by_starting_with(at, source).take(MOST_CANDIDATES);
        let astray =
            receive.peer(job).into_iter().flat_map(|from| job.matching().unreceived_from(from)).take(MOST_CANDIDATES);
        let found = nearby
            .chain(astray)
            .filter_map(|message| judge(MessageSide::of_message(message)?, receive))
            .min_by_key(plainest);
        found.or_else(|| {
            Some((Mismatch::Peer, null_call(job, stuck_peer(&receive)?, &receive, Direction::Sent)?, receive))
        })
    } else {
        // A receive that its rank is not waiting for is not met from the other side.
        let send = MessageSide::sending(CallRef::new(at, wait.call))?;
        let to = send.peer(job)?;
        let requests = to.books().requests.iter().enumerate().take(MOST_CANDIDATES);
        let open = requests
            .filter(|(position, _)| job.matching().of_request(to, *position).receive == Some(MatchState::Unmatched));
        let found = open
            .filter_map(|(_, it)| judge(send, MessageSide::receiving(CallRef::new(to, &it.call))?))
            .min_by_key(plainest);
        found.or_else(|| Some((Mismatch::Peer, send, null_call(job, stuck_peer(&send)?, &send, Direction::Received)?)))
    }
}

pub fn findings<'a>(case: &Case<'_, 'a>, wanted: Strength) -> Vec<Finding<'a>> {
    let job = case.standstill.model.job;
    let waits = case.first_waits().filter(|(_, wait)| matches!(wait.need(), Need::Message | Need::Receive));
    let mut found: Vec<Miss> = waits.filter_map(|(at, wait)| misses(case, at, wait, wanted)).collect();
    // Where both sides wait, each has found the other.
    let key = |(kind, send, receive): &Miss| (*kind == Mismatch::Peer, send.site.at.rank(), receive.site.at.position);
    let mut seen = FxHashSet::default();
    found.retain(|miss| seen.insert((key(miss), std::ptr::from_ref(miss.2.site.call))));
    found.sort_by_key(key);
    found.into_iter().map(|miss| finding(job, miss)).collect()
}

fn finding<'a>(job: &Job<'a>, (mismatch, sending, receiving): Miss<'a>) -> Finding<'a> {
    let (send, receive) = (sending.site, receiving.site);
    let cause = match mismatch {
        Mismatch::Tag => Cause::TagMismatch { send, receive },
        Mismatch::Comm => Cause::CommMismatch { send, receive },
        Mismatch::Peer => Cause::PeerMismatch {
            send,
            receive,
            destination: sending.named_peer(job),
            source: receiving.named_peer(job),
        },
    };
    Finding::new(cause, [send.at, receive.at], [send, receive])
}
