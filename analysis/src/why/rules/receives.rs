//! Receives that wait because of how their own rank receives: a race, a source that is -1 by mistake, or one that never changes.

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::channel::{Direction, Tags};
use mpitask_protocol::ids::{CommRank, Peer, Tag};
use mpitask_protocol::snapshot::{Call, Thread};

use super::case::Case;
use super::tallies::tally;
use crate::call_ref::{CallNote, CallRef};
use crate::matching::Unreceived;
use crate::why::cause::Cause;
use crate::why::finding::Finding;

/// How many messages or members are looked at for one receive, which keeps the work linear.
const MOST_CANDIDATES: usize = 64;

pub fn findings<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let finding = |receive: CallRef<'a>| match (receive.call.transfer.peer?, receive.call.transfer.tag?) {
        (Peer::Any, _) => stray_wildcard(case, receive),
        (Peer::Rank(source), tag) => probe_race(receive, source)
            .or_else(|| wildcard_race(case, receive, source, tag))
            .or_else(|| fixed_source(case, receive, source, tag)),
        _ => None,
    };
    case.first_receives().filter_map(finding).collect()
}

fn accepts(call: &Call, source: CommRank, tag: Option<Tag>) -> bool {
    [Some(Peer::Any), Some(Peer::Rank(source))].contains(&call.transfer.peer)
        && [Some(Tag::Any), tag].contains(&call.transfer.tag)
}

/// The calls that `thread` has returned from, the latest first.
fn earlier(thread: &Thread) -> impl Iterator<Item = &Call> {
    thread.history.iter().rev().filter(|past| !past.inside).map(|past| &past.call)
}

fn earlier_receives<'a>(receive: CallRef<'a>) -> impl Iterator<Item = &'a Call> {
    let is_receive = |call: &Call| matches!(call.function.spec().kind, Kind::Recv | Kind::Sendrecv);
    let calls = receive.at.books().threads.iter().flat_map(earlier);
    // A nonblocking receive is in the history itself.
    calls
        .filter(move |call| is_receive(call) && call.comm == receive.call.comm)
        .skip(receive.call.function.spec().has(Role::Request).into())
}

/// The messages that wait for the rank of `receive`, on its communicator.
fn waiting<'a>(case: &Case<'_, 'a>, receive: CallRef<'a>) -> impl Iterator<Item = Unreceived<'a>> + use<'a> {
    let comm = receive.communicator().map(|comm| comm.id);
    let messages = case.standstill.model.job.matching().unreceived_by(receive.at).take(MOST_CANDIDATES);
    messages.filter(move |message| message.certain && Some(message.source.comm.id) == comm)
}

fn sent<'a>(message: &Unreceived<'a>) -> Option<CallRef<'a>> {
    Some(CallRef::new(message.source.at, message.sent_by?).noting(CallNote::Sent))
}

/// The thread has just probed the message, and another thread has received one like it.
fn probe_race<'a>(receive: CallRef<'a>, source: CommRank) -> Option<Finding<'a>> {
    let (books, tag) = (receive.at.books(), receive.call.transfer.tag);
    let thread =
        books.threads.iter().find(|thread| thread.activity.calls().any(|call| std::ptr::eq(call, receive.call)))?;
    let spec_is_plain_probe =
        |call: &&Call| call.function.spec().kind == Kind::Probe && !call.function.spec().has(Role::Message);
    let probe = earlier(thread).next().filter(spec_is_plain_probe)?;
    let has_rival = books.channels.iter().any(|channel| {
        (Some(channel.comm), channel.direction, channel.peer) == (receive.call.comm, Direction::Received, Peer::Rank(source))
            && channel.thread != thread.slot
            && matches!(channel.tags, Tags::One { tag: its, messages: 1.. } if [Some(Tag::Any), Some(its)].contains(&tag))
    });
    let is_probed = probe.comm == receive.call.comm && (accepts(probe, source, tag) || tag == Some(Tag::Any));
    let probe = CallRef::new(receive.at, probe).noting(CallNote::Returned);
    (is_probed && has_rival).then(|| Finding::new(Cause::ProbeRace { receive }, [receive.at], [probe, receive]))
}

/// The awaited message was sent, a wildcard has taken it, and the message that the wildcard was meant for is left.
fn wildcard_race<'a>(case: &Case<'_, 'a>, receive: CallRef<'a>, source: CommRank, tag: Tag) -> Option<Finding<'a>> {
    let (comm, tag) = (receive.communicator()?, Some(tag));
    let sender = case.standstill.model.job.peer(comm, source)?;
    let is_wildcard = |call: &&Call| call.transfer.peer == Some(Peer::Any) || call.transfer.tag == Some(Tag::Any);
    let takers = || earlier_receives(receive).filter(|call| accepts(call, source, tag));
    let by_name = takers().filter(|call| !is_wildcard(call) || call.site == receive.call.site).count();
    (tally(sender, comm.id, Direction::Sent, Some(comm.rank), tag) > by_name as i64).then_some(())?;
    let (wildcard, left) =
        takers().filter(is_wildcard).filter(|call| call.site != receive.call.site).find_map(|wildcard| {
            let is_its =
                |message: &Unreceived| accepts(wildcard, message.source.comm.rank, message.tag.map(Tag::Value));
            Some((wildcard, waiting(case, receive).find(is_its)?))
        })?;
    let wildcard = CallRef::new(receive.at, wildcard).noting(CallNote::Returned);
    let cause = Cause::WildcardRace { wildcard, sender, other_sender: left.source.at };
    Some(Finding::new(cause, [receive.at], [wildcard, receive].into_iter().chain(sent(&left))))
}

/// One line has received from one rank again and again, while others have sent it as much and were never heard.
fn fixed_source<'a>(case: &Case<'_, 'a>, receive: CallRef<'a>, source: CommRank, tag: Tag) -> Option<Finding<'a>> {
    let (comm, tag) = (receive.communicator()?, Some(tag));
    let sender = case.standstill.model.job.peer(comm, source)?;
    let mut here = earlier_receives(receive).filter(|call| call.site == receive.call.site).peekable();
    (here.peek().is_some() && here.all(|call| call.transfer.peer == receive.call.transfer.peer)).then_some(())?;
    let sent_by = |at| tally(at, comm.id, Direction::Sent, Some(comm.rank), tag);
    let is_ignored = |message: &Unreceived<'a>| {
        message.tag.map(Tag::Value) == tag
            && sent_by(message.source.at) == sent_by(sender)
            && tally(receive.at, comm.id, Direction::Received, Some(message.source.comm.rank), tag) == 0
    };
    let sends: Vec<CallRef> = waiting(case, receive).filter(is_ignored).filter_map(|message| sent(&message)).collect();
    sends.first()?;
    let calls: Vec<CallRef> = [receive].into_iter().chain(sends.iter().copied()).collect();
    Some(Finding::new(Cause::FixedSource { receive, sender, ignored: sends }, [receive.at], calls))
}

/// The source is a wildcard at a line where the other ranks each name their neighbour.
fn stray_wildcard<'a>(case: &Case<'_, 'a>, receive: CallRef<'a>) -> Option<Finding<'a>> {
    let (comm, place) = (receive.communicator()?, receive.at.module_offset(receive.call.site));
    let members = &case.standstill.model.shared_comms.get(&comm.id)?.participants;
    let nearest =
        members.partition_point(|it| it.at.position < receive.at.position).saturating_sub(MOST_CANDIDATES / 2);
    let others = members[nearest..].iter().take(MOST_CANDIDATES).filter(|it| it.at.position != receive.at.position);
    let steps = others.filter_map(|other| {
        let calls = other.at.books().threads.iter().flat_map(|thread| &thread.history).map(|past| &past.call);
        let mut there =
            calls.filter(|call| call.function == receive.call.function && other.at.module_offset(call.site) == place);
        there.find_map(|call| match call.transfer.peer? {
            Peer::Rank(rank) if call.transfer.tag == receive.call.transfer.tag => {
                Some(i64::from(rank.0) - i64::from(other.comm.rank.0))
            }
            _ => None,
        })
    });
    let steps: Vec<i64> = steps.collect();
    // Workers that all name one master have as many different steps.
    let is_exchange = crate::grouped(&steps, |step| **step).iter().any(|alike| 2 * alike.len() > steps.len());
    let number = receive.at.process.identity.abi?.constants().any_source;
    is_exchange.then(|| Finding::new(Cause::StrayWildcard { receive, number }, [receive.at], [receive]))
}
