//! What sends, receives and probes wait for.

use mpitask_protocol::calls::{Kind, SendMode};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{Peer, Tag};
use mpitask_protocol::snapshot::{Call, Request};

use super::{Builder, Need};
use crate::matching::MatchState;
use crate::process::Located;
use crate::why::audit::Flaw;
use crate::why::graph::{FewVertices, Vertex};

pub fn is_buffered(call: &Call) -> bool {
    call.function.spec().send_mode() == Some(SendMode::Buffered)
}

/// Libraries refuse such a call; they do not wait in it.
fn is_invalid(comm: &Communicator, peer: Option<Peer>, tag: Option<Tag>) -> bool {
    matches!(tag, Some(Tag::Value(..0))) || matches!(peer, Some(Peer::Rank(rank)) if rank.0 >= comm.peers().size)
}

impl<'a> Builder<'a, '_> {
    /// A standard send may be buffered once the library has room, which any of the sender's other
    /// unreceived messages may be taking up.
    fn buffering(&mut self, at: Located) -> Vertex {
        if let Some(known) = self.buffering {
            return known;
        }
        let helpers: FewVertices = self.job.matching().lagging_receivers(at).map(Vertex::new).collect();
        let vertex = self.soft(at, &helpers);
        *self.buffering.insert(vertex)
    }

    pub(super) fn add_send(
        &mut self,
        at: Located<'a>,
        call: &'a Call,
        comm: &'a Communicator,
        match_state: Option<MatchState>,
    ) -> Vertex {
        let (named, tag) = (at.books().peer(call.sent_half()), call.sent_half().tag);
        let Some(Peer::Rank(rank)) = named.filter(|_| !is_buffered(call) && !is_invalid(comm, named, tag)) else {
            return self.local(call);
        };
        let receiver = self.job.peer(comm, rank);
        let peer = self.vertex_of(receiver);
        let vertex = match match_state {
            Some(MatchState::Unmatched) if call.function.spec().send_mode() == Some(SendMode::Synchronous) => peer,
            Some(MatchState::Unmatched) => self.buffering(at),
            Some(MatchState::Unsure) => self.unsure([at].into_iter().chain(receiver), comm, peer),
            Some(MatchState::Matched) => self.underway(peer),
            None => self.stranger(receiver, comm),
        };
        self.wait(
            call,
            if match_state == Some(MatchState::Matched) { Need::Progress } else { Need::Receive },
            vertex,
            peer,
        )
    }

    pub(super) fn add_receive(
        &mut self,
        at: Located<'a>,
        call: &'a Call,
        comm: &'a Communicator,
        match_state: Option<MatchState>,
    ) -> Vertex {
        let (senders, stranger) = match at.books().peer(&call.transfer) {
            peer if is_invalid(comm, peer, call.transfer.tag) => return self.local(call),
            Some(Peer::Rank(rank)) => {
                let sender = self.job.peer(comm, rank);
                (self.vertex_of(sender), sender.filter(|_| match_state.is_none()))
            }
            Some(Peer::Any) => self.any_peer(at, comm),
            _ => return self.local(call),
        };
        let vertex = match (match_state, stranger) {
            (Some(MatchState::Unsure), _) => self.unsure([at], comm, senders),
            (Some(MatchState::Matched), _) => self.underway(senders),
            // The stranger may have forgotten a message that is on its way.
            (_, Some(stranger)) => self.doubted(Flaw::Stranger(stranger, comm), senders),
            (_, None) => senders,
        };
        self.wait(
            call,
            if match_state == Some(MatchState::Matched) { Need::Progress } else { Need::Message },
            vertex,
            senders,
        )
    }

    /// A call that may have met its partner. If that depends on a cancellation at one of its `ends`, the report
    /// says so.
    fn unsure(&mut self, ends: impl IntoIterator<Item = Located<'a>>, comm: &'a Communicator, peers: Vertex) -> Vertex {
        match ends.into_iter().find_map(|at| self.audit.cancelling(at, comm)) {
            Some(flaw) => self.doubted(flaw, peers),
            None => self.underway(peers),
        }
    }

    pub(super) fn add_probe(&mut self, at: Located<'a>, call: &'a Call, comm: &'a Communicator) -> Vertex {
        let source = at.books().peer_rank(&call.transfer).map_or(Some(at), |rank| self.job.peer(comm, rank));
        let is_known = source.is_some_and(|it| it.books().all_communicators().any(|theirs| theirs.id == comm.id));
        self.add_receive(at, call, comm, is_known.then(|| self.job.matching().of_probe(at, comm, &call.transfer)))
    }

    /// Detaching or flushing the buffer waits for the buffered messages.
    pub(super) fn add_buffered(&mut self, at: Located, call: &'a Call) -> Vertex {
        let messages = self.job.matching().unreceived_from(at);
        let mut buffered = messages.filter(|it| it.certain).filter_map(|it| Some((it.sent_by?, it.destination)));
        let Some((send, destination)) = buffered.find(|(send, _)| is_buffered(send)) else {
            return self.local(call);
        };
        let vertex = self.buffering(at);
        self.wait(send, Need::Receive, vertex, Vertex::new(destination.at.position))
    }

    /// Partitioned transfers are counted only in their requests, which the other side may have freed and made anew.
    pub(super) fn add_partitioned(
        &mut self,
        at: Located<'a>,
        call: &'a Call,
        comm: &'a Communicator,
        own: &Request,
    ) -> Vertex {
        let Some(rank) = at.books().peer_rank(&call.transfer) else { return self.local(call) };
        let (other_kind, need) = match call.function.spec().kind {
            Kind::PartitionedSend => (Kind::PartitionedRecv, Need::Receive),
            _ => (Kind::PartitionedSend, Need::Message),
        };
        let peer = self.job.peer(comm, rank);
        let has_started = peer.map(|peer| peer.books()).is_some_and(|books| {
            books.requests.iter().any(|Request { call: theirs, ordinal, .. }| {
                theirs.function.spec().kind == other_kind
                    && (books.peer_rank(&theirs.transfer), theirs.transfer.tag)
                        == (Some(at.books().rank_in(comm)), call.transfer.tag)
                    && books.communicator(theirs).is_some_and(|it| it.id == comm.id)
                    && ordinal.wrapping_sub(own.ordinal) as i32 >= 0
            })
        });
        let peer = self.vertex_of(peer);
        let (need, vertex) = if has_started {
            (Need::Progress, self.underway(peer))
        } else {
            (need, self.doubted(Flaw::Partitioned(at, comm), peer))
        };
        self.wait(call, need, vertex, peer)
    }
}
