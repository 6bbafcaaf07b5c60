//! Sends and receives whose other side was never posted.

use mpitask_protocol::calls::{Flow, Kind};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{Peer, RecordedPeer, Tag};
use mpitask_protocol::snapshot::{Call, RequestState, Transfer};
use rustc_hash::FxHashMap;

use super::case::Case;
use super::tallies::short_senders;
use crate::call_ref::{CallNote, CallRef};
use crate::process::Located;
use crate::why::cause::Cause;
use crate::why::finding::Finding;
use crate::why::graph::Vertex;
use crate::why::waits::{Need, Wait};

/// For how many receives the senders are compared, where no more ranks than that are stuck.
const MOST_COMPARED: usize = 16;

/// One side of a message: a rank, its communicator, and the envelope that it gave.
pub type Half<'a> = (Located<'a>, &'a Communicator, &'a Transfer);

/// Whether a send and a receive agree in peers, in communicator and in tag.
pub fn agreement((sender, from, sent): Half, (receiver, to, wanted): Half) -> [bool; 3] {
    let (sender, receiver) = (sender.books(), receiver.books());
    [
        sender.peer_rank(sent) == Some(receiver.rank_in(to))
            && [Some(Peer::Any), Some(Peer::Rank(sender.rank_in(from)))].contains(&receiver.peer(wanted)),
        from.id == to.id && from.peers().signature == to.local.signature,
        wanted.tag == Some(Tag::Any) || wanted.tag == sent.tag,
    ]
}

/// Whether the request that `theirs` made would end `wait`, once started.
fn would_serve(waiter: CallRef, need: Need, theirs: CallRef) -> bool {
    let (Some(ours), Some(comm)) = (waiter.communicator(), theirs.communicator()) else { return false };
    let halves = match (need, theirs.call.function.spec().kind) {
        (Need::Message, Kind::Send | Kind::PartitionedSend) => {
            [(theirs.at, comm, &theirs.call.transfer), (waiter.at, ours, &waiter.call.transfer)]
        }
        (Need::Receive, Kind::Recv | Kind::PartitionedRecv) => {
            [(waiter.at, ours, waiter.call.sent_half()), (theirs.at, comm, &theirs.call.transfer)]
        }
        (Need::Members, _) => return ours.id == comm.id && theirs.call.number() == waiter.call.number(),
        _ => return false,
    };
    agreement(halves[0], halves[1]) == [true; 3]
}

pub fn unstarted_requests<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    /// Keeps the search linear when all ranks wait for any.
    const MOST: usize = 64;
    let unstarted = |at: Located<'a>| {
        let requests = at.books().requests.iter().filter(|request| request.state == RequestState::Unstarted);
        requests.map(move |request| CallRef::new(at, &request.call).noting(CallNote::NeverStarted))
    };
    let mut among: FxHashMap<Vertex, Vec<CallRef>> = FxHashMap::default();
    let mut findings = Vec::new();
    for (at, wait) in case.waits() {
        let only =
            case.standstill.model.graph.process_of(wait.blame()).map(|at| case.standstill.model.job.processes[at]);
        if only.is_some_and(|only| only.books().requests.is_empty()) {
            continue;
        }
        let is_one = only.is_some();
        let theirs = among.entry(wait.blame()).or_insert_with(|| {
            case.standstill
                .blamed(wait)
                .into_iter()
                .flat_map(unstarted)
                .take(if is_one { usize::MAX } else { MOST })
                .collect()
        });
        let waiter = CallRef::new(at, wait.call);
        let Some(request) = theirs.iter().find(|theirs| would_serve(waiter, wait.need(), **theirs)) else { continue };
        findings.push(Finding::new(
            Cause::RequestNotStarted { request: *request, waiter },
            [request.at],
            [*request, waiter],
        ));
    }
    findings
}

/// Sends that wait because their message was claimed by a matched probe, and then left.
pub fn unreceived_probes<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let finding = |(at, wait): (Located<'a>, &Wait<'a>)| {
        let model = case.standstill.model;
        let (send, receiver) =
            (CallRef::new(at, wait.call), model.job.processes[model.graph.process_of(wait.blame())?]);
        let sent = (at, send.communicator()?, wait.call.sent_half());
        let probed = receiver.books().requests.iter().filter(|request| request.state == RequestState::Matched);
        let probe = probed.map(|request| CallRef::new(receiver, &request.call)).find(|probe| {
            probe
                .communicator()
                .is_some_and(|comm| agreement(sent, (receiver, comm, &probe.call.transfer)) == [true; 3])
        })?;
        Some(Finding::new(
            Cause::ProbedNotReceived { probe, send },
            [receiver],
            [probe.noting(CallNote::Returned), send],
        ))
    };
    let sends = |(_, wait): &(_, &Wait)| matches!(wait.call.function.spec().kind, Kind::Send | Kind::Sendrecv);
    case.waits_for(Need::Progress).filter(sends).filter_map(finding).collect()
}

/// Whether `at` has sent to or received from the rank `other` on the communicator of `call`.
fn has_talked_to(case: &Case, at: Located, call: &Call, is_other: impl Fn(Located) -> bool) -> bool {
    let Some(comm) = at.books().communicator(call) else { return false };
    let channels = at.books().channels.iter().filter(|channel| Some(channel.comm) == call.comm);
    let mut peers = channels.filter_map(|channel| at.books().peer_of_channel(channel).rank());
    peers.any(|rank| case.standstill.model.job.peer(comm, rank).is_some_and(&is_other))
}

/// Ranks that have finished explain a wildcard's wait only if it has had to do with them, or with nobody.
fn is_left_alone(case: &Case, at: Located, wait: &Wait) -> bool {
    let is_lonely = || {
        case.knot.members.len() == 1
            || has_talked_to(case, at, wait.call, |other| case.standstill.is_finished(other))
            || !has_talked_to(case, at, wait.call, |_| true)
    };
    wait.need() != Need::Message
        || wait.call.transfer.peer != Some(RecordedPeer::ANY)
        || case.knot.is_root && is_lonely()
}

/// A broadcast or scatter that `root` has made and `waiter` has not, as if `receive` could take it.
fn lone_broadcast<'a>(root: Located<'a>, waiter: Located<'a>, receive: &Call) -> Option<CallRef<'a>> {
    let comm = waiter.books().communicator(receive)?;
    let (id, theirs) = root.books().communicators.iter().find(|(_, theirs)| theirs.id == comm.id)?;
    let entered = waiter.books().collectives.get(&receive.comm?).map_or(0, |log| log.count);
    let call = &root.books().collectives.get(id)?.run_at(entered.saturating_add(1))?.call;
    let is_its_own = call.function.spec().kind == Kind::Collective(Flow::FromRoot)
        && root.books().peer_rank(&call.transfer) == Some(root.books().rank_in(theirs));
    is_its_own.then(|| CallRef::new(root, call).noting(CallNote::Returned))
}

/// The ranks that `receives` wait for have gone on, and have sent fewer such messages than the others.
pub fn skipped_send<'a>(
    case: &Case<'_, 'a>,
    receives: &[CallRef<'a>],
    has_gone_on: impl Fn(&Located) -> bool,
) -> Option<Finding<'a>> {
    let mut senders = short_senders(case.standstill.model, *receives.first()?);
    senders.retain(has_gone_on);
    senders.first()?;
    let latest = senders.iter().filter_map(|sender| CallRef::latest(*sender));
    let calls: Vec<CallRef> = receives.iter().copied().chain(latest).collect();
    Some(Finding::new(Cause::SkippedSend { receives: receives.to_vec(), senders: senders.clone() }, senders, calls))
}

/// Sends and receives whose peer has finished.
pub fn missing_partners<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let mut known = FxHashMap::default();
    let is_abandoned = |(at, wait): &(Located, &Wait)| {
        matches!(wait.need(), Need::Message | Need::Receive)
            && case.is_for_finished(wait)
            && *known
                .entry((at.position, wait.need(), wait.blame(), wait.call.comm))
                .or_insert_with(|| is_left_alone(case, *at, wait))
    };
    let mut waits: Vec<(Located, &Wait)> = case.waits().filter(is_abandoned).collect();
    // Each comparison looks at all ranks.
    let mut comparisons = 0..if case.knot.members.len() == 1 && case.standstill.stuck().nth(MOST_COMPARED).is_none() {
        MOST_COMPARED
    } else {
        0
    };
    waits.sort_by_key(|(_, wait)| (wait.blame(), wait.need() == Need::Receive));
    let finding = |waits: &[(Located<'a>, &Wait<'a>)]| {
        let (at, wait) = waits[0];
        let mut peers = case.standstill.blamed(wait);
        peers.retain(|peer| case.standstill.is_finished(*peer));
        let calls: Vec<CallRef> = waits.iter().map(|(at, wait)| CallRef::new(*at, wait.call)).collect();
        let broadcast = peers
            .first()
            .filter(|_| wait.need() == Need::Message)
            .and_then(|root| lone_broadcast(*root, at, wait.call));
        if wait.need() == Need::Message
            && broadcast.is_none()
            && comparisons.next().is_some()
            && let Some(finding) = skipped_send(case, &calls, |sender| case.standstill.is_finished(*sender))
        {
            return finding;
        }
        let latest = peers.iter().filter_map(|peer| CallRef::latest(*peer));
        let sites: Vec<CallRef> = calls.iter().copied().chain(broadcast).chain(latest).collect();
        // With one rank on each side, either may be the one that is wrong.
        let is_alone = calls.iter().all(|call| call.at.rank() == at.rank());
        let culprits: Vec<Located> = peers.iter().copied().chain(is_alone.then_some(at)).collect();
        let cause = match wait.need() {
            Need::Message => Cause::MissingSend { receives: calls, senders: peers, broadcast },
            _ => Cause::MissingReceive { sends: calls, receivers: peers },
        };
        Finding::new(cause, culprits, sites)
    };
    waits.chunk_by(|a, b| (a.1.blame(), a.1.need()) == (b.1.blame(), b.1.need())).map(finding).collect()
}
