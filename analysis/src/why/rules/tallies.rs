//! Compares how many messages ranks have sent, to tell a rank that has skipped a send from a receive that is one too many.

use std::collections::BTreeMap;

use mpitask_protocol::channel::{Direction, Tags};
use mpitask_protocol::ids::{CommId, CommRank, Peer, Tag};

use crate::call_ref::CallRef;
use crate::process::Located;
use crate::why::waits::WaitModel;

/// How many messages with `tag` a rank has sent to `peer` or received from it. `None` is any peer.
pub fn tally(at: Located, comm: CommId, direction: Direction, peer: Option<CommRank>, tag: Option<Tag>) -> i64 {
    let books = at.books();
    let channels = books.channels.iter().filter(|channel| {
        channel.direction == direction
            && matches!(books.peer_of_channel(channel), Peer::Rank(rank) if peer.is_none_or(|peer| peer == rank))
            && books.communicator_by_id(channel.comm).is_some_and(|its| its.id == comm)
    });
    let counts = channels.map(|channel| match channel.tags {
        Tags::One { tag: its, messages } if [Some(Tag::Any), Some(its)].contains(&tag) => messages,
        _ => 0,
    });
    counts.fold(0, i64::saturating_add)
}

/// The ranks that `receive` could get a message from, and that have sent fewer such messages than the other ranks.
pub fn short_senders<'a>(model: &WaitModel<'a>, receive: CallRef<'a>) -> Vec<Located<'a>> {
    let Some((comm, shared)) = receive.communicator().and_then(|comm| Some((comm, model.shared_comms.get(&comm.id)?)))
    else {
        return Vec::new();
    };
    let senders = || {
        let peers = shared.participants.iter().filter(|it| it.comm.local.signature == comm.peers().signature);
        peers.filter(|it| it.at.position != receive.at.position)
    };
    let source = receive.peer();
    let short = |peer: Option<CommRank>, least_others: usize| {
        let mut by_count: BTreeMap<i64, Vec<_>> = BTreeMap::new();
        for sender in senders() {
            by_count
                .entry(tally(*sender.at, comm.id, Direction::Sent, peer, receive.call.transfer.tag))
                .or_default()
                .push(sender);
        }
        let (fewest, short) = by_count.pop_first()?;
        let others: usize = by_count.values().map(Vec::len).sum();
        // Where ranks send unequal numbers as a matter of course, only none at all stands out.
        let stands_out = others >= least_others.max(short.len()) && (by_count.len() == 1 || fewest == 0);
        let is_awaited = |rank| source == Some(Peer::Any) || source == Some(Peer::Rank(rank));
        let awaited: Vec<Located> = short.iter().filter(|it| is_awaited(it.rank())).map(|it| *it.at).collect();
        Some(awaited).filter(|awaited| stands_out && !awaited.is_empty())
    };
    // A collector hears from all ranks; in an exchange between neighbours, only the totals can be compared.
    short(Some(receive.at.books().rank_in(comm)), 1).or_else(|| short(None, 2)).unwrap_or_default()
}
