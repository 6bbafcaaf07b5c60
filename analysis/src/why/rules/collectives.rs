//! Collectives that members disagree on, leave out, or make from two threads at once.

use std::collections::{BTreeMap, BTreeSet};

use mpitask_protocol::calls::{Flow, Kind, Making};
use mpitask_protocol::collective::CollectiveRun;
use mpitask_protocol::communicator::CommKind;
use mpitask_protocol::ids::{CommId, Peer, Tag};
use mpitask_protocol::snapshot::{Activity, Call};

use super::case::Case;
use crate::call_ref::{CallNote, CallRef};
use crate::datatype::measures;
use crate::grouping::grouped;
use crate::job::Job;
use crate::process::Located;
use crate::why::cause::{Cause, CollectiveVariant, Diversion, FindingKind, Given};
use crate::why::divergence::{Difference, difference_at};
use crate::why::finding::Finding;
use crate::why::knots::Standstill;
use crate::why::participant::Participant;
use crate::why::shared_comms::SharedComm;
use crate::why::waits::{Need, Wait};

pub fn thread_conflicts<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let conflict = |at: &Located<'a>| {
        let inside = at.books().threads.iter().filter_map(|thread| match &thread.activity {
            Activity::Inside(call) if call.number().is_some() => Some(call),
            _ => None,
        });
        let comm = inside.clone().find(|a| inside.clone().filter(|b| a.comm == b.comm).count() > 1)?.comm;
        let sites: Vec<CallRef> = inside.filter(|call| call.comm == comm).map(|call| CallRef::new(*at, call)).collect();
        Some(Finding::new(Cause::ThreadConflict { calls: sites.clone() }, [*at], sites))
    };
    case.knot.members.iter().filter_map(conflict).collect()
}

/// The communicators on which members of the knot wait in collectives that differ.
pub fn mismatches<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let model = case.standstill.model;
    let comms = case.waits_for(Need::Agreement).filter_map(|(at, wait)| CallRef::new(at, wait.call).communicator());
    let comms: BTreeSet<(u32, CommId)> = comms.map(|comm| (comm.local.size, comm.id)).collect();
    comms.into_iter().filter_map(|(_, id)| mismatch(model.job, model.shared_comms.get(&id)?)).collect()
}

/// Collectives that differed and still returned give ranks different data, and so a hang anywhere later.
/// Such a mismatch goes before any finding that only says who waits for whom.
pub fn add_earlier_mismatch<'a>(standstill: &Standstill<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let model = standstill.model;
    let is_involved = |shared_comm: &&SharedComm| {
        shared_comm.divergence.is_some()
            && shared_comm.participants.iter().any(|participant| !standstill.is_free(participant.at))
    };
    let order = |shared_comm: &&SharedComm| {
        (
            shared_comm.divergence.and_then(|it| it.first).is_none(),
            shared_comm.participants.len(),
            shared_comm.participants[0].comm.id,
        )
    };
    let is_told = findings
        .iter()
        .any(|finding| matches!(finding.kind(), FindingKind::CollectiveMismatch | FindingKind::ThreadConflict));
    let shared_comm = model.shared_comms.values().filter(is_involved).min_by_key(order).filter(|_| !is_told);
    let Some(finding) = shared_comm.and_then(|shared_comm| mismatch(model.job, shared_comm)) else { return };
    let is_vague = |other: &Finding| match other.kind() {
        FindingKind::NoProgress => true,
        FindingKind::Cycle
        | FindingKind::CollectiveMissing
        | FindingKind::MissingSend
        | FindingKind::MissingReceive => !finding.calls.is_empty(),
        _ => false,
    };
    findings.insert(findings.iter().position(is_vague).unwrap_or(findings.len()), finding);
}

/// What a member gives in the respect in which members differ.
fn given(job: &Job, participant: &Participant, call: &Call, difference: Difference) -> Option<Given> {
    Some(match difference {
        Difference::Function => Given::Function(call.function.without_large_count()),
        Difference::Root => match call.transfer.peer? {
            Peer::Rank(root) => Given::Root(job.world_rank(participant.comm, participant.comm.peers(), root)),
            Peer::Root => Given::Root(Some(participant.at.rank())),
            _ => Given::NullRoot,
        },
        Difference::Size => {
            let size = call.transfer.datatype.and_then(|datatype| measures(participant.at.books(), datatype));
            Given::Bytes(size.zip(call.transfer.count).map(|(measures, count)| measures.size.saturating_mul(count)))
        }
        Difference::Operation => Given::Operation(call.op()),
    })
}

fn mismatch<'a>(job: &Job, shared_comm: &SharedComm<'a>) -> Option<Finding<'a>> {
    let (divergence, comm) = (shared_comm.divergence?, shared_comm.participants.first()?.comm);
    let Some((number, difference)) =
        divergence.first.and_then(|at| Some((at, difference_at(&shared_comm.participants, at)?)))
    else {
        let cause = Cause::ForgottenCollectiveMismatch { comm, before: divergence.before? };
        return Some(Finding::new(cause, shared_comm.participants.iter().map(|participant| participant.at), []));
    };
    let mut made = Vec::new();
    let calls =
        || shared_comm.participants.iter().filter_map(|participant| Some((participant, participant.run_at(number)?)));
    let root = calls().find_map(|(participant, run)| participant.root(&run.call));
    // On an intercommunicator, the rest of the root's group rightly names no root.
    let is_bystander = |(participant, run): &(&Participant, &CollectiveRun)| {
        difference == Difference::Root
            && participant.root(&run.call).is_none()
            && !participant.declines(&run.call, root)
    };
    for (participant, run) in calls().filter(|call| !is_bystander(call)) {
        let site = CallRef::new(participant.at, &run.call);
        let mut pending =
            participant.at.books().current_calls().chain(participant.at.books().requests.iter().map(|it| &it.call));
        let is_in_it = pending.any(|call| (call.comm, call.number()) == (run.call.comm, Some(number)));
        let site = if is_in_it { site } else { site.noting(CallNote::Returned) };
        made.extend(given(job, participant, &run.call, difference).map(|given| (given, site)));
    }
    let variant = |alike: Vec<(Given, CallRef<'a>)>| CollectiveVariant {
        given: alike[0].0,
        calls: alike.into_iter().map(|(_, call)| call).collect(),
    };
    let mut variants: Vec<_> = grouped(made, |(given, _)| *given).into_iter().map(variant).collect();
    variants.sort_by_key(|variant| (variant.calls.len(), variant.calls[0].at.rank()));
    let majority = match &variants[..] {
        [] => return None,
        [.., second, first] if first.calls.len() > second.calls.len() => first.calls.len(),
        _ => 0,
    };
    let sites: Vec<CallRef> = variants.iter().flat_map(|variant| &variant.calls).copied().collect();
    let culprits: Vec<Located> = sites[..sites.len() - majority].iter().map(|site| site.at).collect();
    let differed_earlier = divergence.before.is_some();
    Some(Finding::new(
        Cause::CollectiveMismatch { comm, number, difference, variants, differed_earlier },
        culprits,
        sites,
    ))
}

/// Two leaders in `MPI_Intercomm_create` that name each other, under different tags.
pub fn leaders_with_different_tags<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let is_leader = |wait: &Wait| wait.call.function.spec().kind == Kind::NewComm(Making::Bridge);
    let leaders: Vec<_> = case.waits_for(Need::Partner).filter(|(_, wait)| is_leader(wait)).collect();
    let ([(a, ours), (b, theirs)], 2) = (&leaders[..], case.knot.members.len()) else { return Vec::new() };
    let [Some(Tag::Value(our_tag)), Some(Tag::Value(their_tag))] = [ours, theirs].map(|it| it.call.sent_half().tag)
    else {
        return Vec::new();
    };
    let sites = [CallRef::new(*a, ours.call), CallRef::new(*b, theirs.call)];
    let finding = Finding::new(Cause::LeaderTagMismatch { leaders: [(*a, our_tag), (*b, their_tag)] }, [*a, *b], sites);
    (our_tag != their_tag).then_some(finding).into_iter().collect()
}

/// All stuck members that are in the collective of `waits`, in the knot or not.
fn entrants<'a>(case: &Case<'_, 'a>, waits: &[(Located<'a>, &Wait<'a>)]) -> Vec<CallRef<'a>> {
    let (at, first) = waits[0];
    // Elsewhere in a neighbourhood collective, members wait for other neighbours.
    let is_shared = first.need == Need::Members && first.call.function.spec().kind != Kind::Collective(Flow::Neighbors);
    let shared_comm =
        at.books().communicator(first.call).and_then(|comm| case.standstill.model.shared_comms.get(&comm.id));
    let Some(shared_comm) = shared_comm.filter(|_| is_shared) else {
        return waits.iter().map(|(at, wait)| CallRef::new(*at, wait.call)).collect();
    };
    let entry = |participant: &Participant<'a>| {
        let mut calls = case.standstill.waits(participant.at).map(|wait| CallRef::new(participant.at, wait.call));
        calls.find(|it| {
            it.call.number() == first.call.number()
                && it.communicator().is_some_and(|comm| comm.id == participant.comm.id)
        })
    };
    shared_comm.participants.iter().filter_map(entry).collect()
}

fn diversion(case: &Case, culprit: Located) -> Diversion {
    let waits_only_for = |need| case.standstill.waits(culprit).all(|wait| wait.need == need);
    if case.standstill.is_finished(culprit) {
        Diversion::Finished
    } else if waits_only_for(Need::Message) {
        Diversion::Receiving
    } else if waits_only_for(Need::Receive) {
        Diversion::Sending
    } else {
        Diversion::OtherCalls
    }
}

/// Of the collectives that the knot waits in, the one that members have most plainly left out.
pub fn missing_members<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let is_left_out =
        |wait: &Wait| wait.need == Need::Members || wait.need == Need::Partner && case.is_for_finished(wait);
    let mut meetings: BTreeMap<_, Vec<(Located, &Wait)>> = BTreeMap::new();
    for (at, wait) in case.waits().filter(|(_, wait)| is_left_out(wait)) {
        let Some(comm) = CallRef::new(at, wait.call).communicator() else { continue };
        let size = comm.local.size.saturating_add(comm.remote.as_ref().map_or(0, |remote| remote.size));
        let breadth =
            (size, !matches!(comm.kind, CommKind::Window | CommKind::File { .. }), comm.kind == CommKind::World);
        meetings.entry((breadth, comm.id, wait.call.number())).or_default().push((at, wait));
    }
    let Some((_, waits)) =
        meetings.into_iter().min_by_key(|((breadth, ..), waits)| (*breadth, std::cmp::Reverse(waits.len())))
    else {
        return Vec::new();
    };
    let blames: BTreeMap<_, &Wait> = waits.iter().map(|(_, wait)| (wait.blame, *wait)).collect();
    let missing: BTreeMap<usize, Located> =
        blames.values().flat_map(|wait| case.standstill.blamed(wait)).map(|at| (at.position, at)).collect();
    // A member that waits for another missing member is held up itself.
    let is_held_up = |at: &Located| {
        let peer =
            |wait: &Wait| case.standstill.model.graph.process_of(wait.blame).filter(|_| wait.need != Need::Members);
        !case.standstill.is_finished(*at)
            && case.standstill.waits(*at).all(|wait| peer(wait).is_some_and(|it| missing.contains_key(&it)))
    };
    let tests: [&dyn Fn(&Located) -> bool; 3] =
        [&|at| case.standstill.is_finished(*at), &|at| case.has(*at) && !is_held_up(at), &|_| true];
    let mut choices = tests.iter().map(|test| missing.values().copied().filter(test).collect::<Vec<_>>());
    let Some(culprits) = choices.find(|culprits| !culprits.is_empty()) else { return Vec::new() };

    let mut sites = entrants(case, &waits);
    let cause = Cause::CollectiveMissing {
        collective: CallRef::new(waits[0].0, waits[0].1.call),
        entered: sites.iter().map(|site| site.at).collect(),
        absent: culprits.clone(),
        instead: diversion(case, culprits[0]),
    };
    for at in &culprits {
        let earlier = sites.len();
        sites.extend(case.standstill.waits(*at).map(|wait| CallRef::new(*at, wait.call)));
        sites.extend(CallRef::latest(*at).filter(|_| sites.len() == earlier));
    }
    vec![Finding::new(cause, culprits, sites)]
}
