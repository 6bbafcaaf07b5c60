//! Receives that wait because of how their own rank receives: a race, a source that is -1 by mistake, or one that never changes.

use std::collections::VecDeque;
use std::ops::Range;

use mpitask_protocol::calls::{Function, Kind, Role};
use mpitask_protocol::channel::{Direction, Tags};
use mpitask_protocol::ids::{CommId, CommRank, Peer, RecordedPeer, Tag};
use mpitask_protocol::snapshot::{Call, Thread};

use super::case::Case;
use super::tallies::tally;
use crate::call_ref::{CallNote, CallRef};
use crate::job::Job;
use crate::lists::position_by;
use crate::matching::Unreceived;
use crate::process::{Located, ModuleOffset};
use crate::why::cause::Cause;
use crate::why::finding::Finding;
use crate::why::participant::Participant;

/// How many messages or members are looked at for one receive, which keeps the work linear.
const MOST_CANDIDATES: usize = 64;

pub fn findings<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let mut steps = Steps::default();
    let finding = |receive: CallRef<'a>| match (receive.peer()?, receive.call.transfer.tag?) {
        (Peer::Any, _) => stray_wildcard(case, receive, &mut steps),
        (Peer::Rank(source), tag) => probe_race(case, receive, source).or_else(|| {
            waiting(case, receive).next()?;
            wildcard_race(case, receive, source, tag).or_else(|| fixed_source(case, receive, source, tag))
        }),
        _ => None,
    };
    case.first_receives().filter_map(finding).collect()
}

fn accepts(at: Located, call: &Call, source: CommRank, tag: Option<Tag>) -> bool {
    [Some(Peer::Any), Some(Peer::Rank(source))].contains(&at.books().peer(&call.transfer))
        && [Some(Tag::Any), tag].contains(&call.transfer.tag)
}

/// The calls that `thread` has returned from, the latest first.
fn earlier(thread: &Thread) -> impl Iterator<Item = &Call> {
    thread.history.iter().rev().filter(|past| !past.inside).map(|past| &past.call)
}

fn earlier_receives<'a>(case: &Case<'_, 'a>, receive: CallRef<'a>) -> impl Iterator<Item = &'a Call> + use<'a> {
    let is_receive = |call: &Call| matches!(call.function.spec().kind, Kind::Recv | Kind::Sendrecv);
    let calls = case.standstill.model.job.histories(receive.at).iter().flat_map(earlier);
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
fn probe_race<'a>(case: &Case<'_, 'a>, receive: CallRef<'a>, source: CommRank) -> Option<Finding<'a>> {
    let (books, tag) = (receive.at.books(), receive.call.transfer.tag);
    books.channels.iter().find(|channel| books.threads.iter().any(|thread| thread.slot != channel.thread))?;
    let thread = case
        .standstill
        .model
        .job
        .histories(receive.at)
        .iter()
        .find(|thread| thread.activity.calls().any(|call| std::ptr::eq(call, receive.call)))?;
    let spec_is_plain_probe =
        |call: &&Call| call.function.spec().kind == Kind::Probe && !call.function.spec().has(Role::Message);
    let probe = earlier(thread).next().filter(spec_is_plain_probe)?;
    let has_rival = books.channels.iter().any(|channel| {
        (Some(channel.comm), channel.direction, books.peer_of_channel(channel)) == (receive.call.comm, Direction::Received, Peer::Rank(source))
            && channel.thread != thread.slot
            && matches!(channel.tags, Tags::One { tag: its, messages: 1.. } if [Some(Tag::Any), Some(its)].contains(&tag))
    });
    let is_probed =
        probe.comm == receive.call.comm && (accepts(receive.at, probe, source, tag) || tag == Some(Tag::Any));
    let probe = CallRef::new(receive.at, probe).noting(CallNote::Returned);
    (is_probed && has_rival).then(|| Finding::new(Cause::ProbeRace { receive }, [receive.at], [probe, receive]))
}

/// The awaited message was sent, a wildcard has taken it, and the message that the wildcard was meant for is left.
fn wildcard_race<'a>(case: &Case<'_, 'a>, receive: CallRef<'a>, source: CommRank, tag: Tag) -> Option<Finding<'a>> {
    let (comm, tag) = (receive.communicator()?, Some(tag));
    let sender = case.standstill.model.job.peer(comm, source)?;
    let is_wildcard =
        |call: &&Call| call.transfer.peer == Some(RecordedPeer::ANY) || call.transfer.tag == Some(Tag::Any);
    let takers = || earlier_receives(case, receive).filter(|call| accepts(receive.at, call, source, tag));
    let by_name = takers().filter(|call| !is_wildcard(call) || call.site == receive.call.site).count();
    (tally(sender, comm.id, Direction::Sent, Some(receive.at.books().rank_in(comm)), tag) > by_name as i64)
        .then_some(())?;
    let (wildcard, left) =
        takers().filter(is_wildcard).filter(|call| call.site != receive.call.site).find_map(|wildcard| {
            let is_its = |message: &Unreceived| {
                accepts(receive.at, wildcard, message.source.rank(), message.tag.map(Tag::Value))
            };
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
    let mut here = earlier_receives(case, receive).filter(|call| call.site == receive.call.site).peekable();
    (here.peek().is_some() && here.all(|call| receive.at.books().peer(&call.transfer) == receive.peer()))
        .then_some(())?;
    let sent_by = |at| tally(at, comm.id, Direction::Sent, Some(receive.at.books().rank_in(comm)), tag);
    let is_ignored = |message: &Unreceived<'a>| {
        message.tag.map(Tag::Value) == tag
            && sent_by(message.source.at) == sent_by(sender)
            && tally(receive.at, comm.id, Direction::Received, Some(message.source.rank()), tag) == 0
    };
    let sends: Vec<CallRef> = waiting(case, receive).filter(is_ignored).filter_map(|message| sent(&message)).collect();
    sends.first()?;
    let calls: Vec<CallRef> = [receive].into_iter().chain(sends.iter().copied()).collect();
    Some(Finding::new(Cause::FixedSource { receive, sender, ignored: sends }, [receive.at], calls))
}

/// How far from itself each member's source has been at one line. Neighbours are compared with much the same members.
#[derive(Default)]
struct Steps<'a> {
    line: Option<(CommId, Function, ModuleOffset<'a>, Option<Tag>)>,
    /// The members that have been looked at, and the steps of those that have named a source.
    seen: Range<usize>,
    found: VecDeque<(usize, i64)>,
}

impl<'a> Steps<'a> {
    /// Those of the `members` that are `near`, at the line of `receive`, each with the member's index.
    fn among(
        &mut self,
        job: &Job,
        members: &[Participant<'a>],
        near: Range<usize>,
        receive: CallRef<'a>,
    ) -> &VecDeque<(usize, i64)> {
        let (place, tag) = (receive.at.module_offset(receive.call.site), receive.call.transfer.tag);
        let line = Some((members[0].comm.id, receive.call.function, place, tag));
        if self.line != line || !self.seen.contains(&near.start) {
            *self = Self { line, seen: near.start..near.start, found: VecDeque::new() };
        }
        for (index, other) in (self.seen.end..).zip(&members[self.seen.end..near.end]) {
            let books = other.at.books();
            let calls = job.histories(*other.at).iter().flat_map(|thread| &thread.history).map(|past| &past.call);
            let mut alike = calls.filter(|call| call.function == receive.call.function && call.transfer.tag == tag);
            let source = alike.find_map(|call| {
                books.peer_rank(&call.transfer).filter(|_| other.at.module_offset(call.site) == place)
            });
            self.found.extend(source.map(|source| (index, i64::from(source.0) - i64::from(other.rank().0))));
        }
        self.found.retain(|(index, _)| near.contains(index));
        self.seen = near;
        &self.found
    }
}

/// The source is a wildcard at a line where the other ranks each name their neighbour.
fn stray_wildcard<'a>(case: &Case<'_, 'a>, receive: CallRef<'a>, steps: &mut Steps<'a>) -> Option<Finding<'a>> {
    let members = &case.standstill.model.shared_comms.get(&receive.communicator()?.id)?.participants;
    let position = receive.at.position;
    let own = position_by(members, position, position, |it| it.at.position)?;
    let first = own.saturating_sub(MOST_CANDIDATES / 2);
    let steps = steps
        .among(case.standstill.model.job, members, first..members.len().min(first + MOST_CANDIDATES), receive)
        .iter();
    let steps: Vec<i64> = steps.filter(|(index, _)| members[*index].at.position != position).map(|it| it.1).collect();
    // Workers that all name one master have as many different steps.
    let is_exchange = crate::grouped(&steps, |step| **step).iter().any(|alike| 2 * alike.len() > steps.len());
    let number = receive.at.process.identity.abi?.constants().any_source;
    is_exchange.then(|| Finding::new(Cause::StrayWildcard { receive, number }, [receive.at], [receive]))
}
