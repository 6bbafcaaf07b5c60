//! Collectives that members disagree on.

use std::collections::BTreeSet;

use mpitask_protocol::calls::{Kind, Making};
use mpitask_protocol::collective::CollectiveRun;
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommId, Peer, Tag};
use mpitask_protocol::snapshot::Call;

use super::case::Case;
use crate::call_ref::{CallNote, CallRef};
use crate::datatype::measures;
use crate::grouping::grouped;
use crate::job::Job;
use crate::process::Located;
use crate::why::cause::{Cause, CollectiveVariant, Given};
use crate::why::divergence::{Difference, Divergence, difference_at};
use crate::why::finding::Finding;
use crate::why::participant::Participant;
use crate::why::shared_comms::SharedComm;
use crate::why::waits::{Need, Wait};

/// The communicators on which members of the knot wait in collectives that differ.
pub fn mismatches<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let model = case.standstill.model;
    let comms = case.waits_for(Need::Agreement).filter_map(|(at, wait)| CallRef::new(at, wait.call).communicator());
    let comms: BTreeSet<(u32, CommId)> = comms.map(|comm| (comm.local.size, comm.id)).collect();
    let shared_comms = comms.into_iter().filter_map(|(_, id)| model.shared_comms.get(&id));
    shared_comms.filter_map(|shared_comm| mismatch(model.job, shared_comm, shared_comm.divergence?)).collect()
}

/// Collective `number` of a member's, which it may have returned from.
pub fn call_at<'a>(participant: &Participant<'a>, number: u64) -> Option<CallRef<'a>> {
    let (books, call) = (participant.at.books(), &participant.run_at(number)?.call);
    let mut pending = books.current_calls().chain(books.requests.iter().map(|it| &it.call));
    let (call_ref, is_in_it) =
        (CallRef::new(*participant.at, call), pending.any(|it| (it.comm, it.number()) == (call.comm, Some(number))));
    Some(if is_in_it { call_ref } else { call_ref.noting(CallNote::Returned) })
}

/// `None` if collective `number` has failed on all members, which leaves them in step.
pub fn failure<'a>(shared_comm: &SharedComm<'a>, number: u64) -> Option<Finding<'a>> {
    let those = |has_failed: bool| -> Vec<CallRef<'a>> {
        let members = shared_comm
            .participants
            .iter()
            .filter(|it| (it.log.and_then(|log| log.first_failure) == Some(number)) == has_failed);
        members.filter_map(|participant| call_at(participant, number)).collect()
    };
    let (failed, others) = (those(true), those(false));
    let calls: Vec<CallRef> = failed.iter().chain(&others).copied().collect();
    let culprits: Vec<Located> =
        if others.len() < failed.len() { &others } else { &failed }.iter().map(|call| call.at).collect();
    (!failed.is_empty() && !others.is_empty())
        .then(|| Finding::new(Cause::CollectiveFailure { failed, others }, culprits, calls))
}

/// What a member gives in the respect in which members differ.
pub fn given(job: &Job, at: Located, comm: &Communicator, call: &Call, difference: Difference) -> Option<Given> {
    Some(match difference {
        Difference::Function => Given::Function(call.function.without_large_count()),
        Difference::Root => match at.books().peer(&call.transfer)? {
            Peer::Rank(root) => Given::Root(job.world_rank(comm, comm.peers(), root)),
            Peer::Root => Given::Root(Some(at.rank())),
            _ => Given::NullRoot,
        },
        Difference::Size => {
            let size = call.transfer.datatype.and_then(|datatype| measures(at.books(), datatype));
            Given::Bytes(size.zip(call.transfer.count).map(|(measures, count)| measures.size.saturating_mul(count)))
        }
        Difference::Operation => Given::Operation(call.op()),
    })
}

pub fn mismatch<'a>(job: &Job, shared_comm: &SharedComm<'a>, divergence: Divergence) -> Option<Finding<'a>> {
    let comm = shared_comm.participants.first()?.comm;
    let Some((number, difference)) =
        divergence.first.and_then(|at| Some((at, difference_at(&shared_comm.participants, at)?)))
    else {
        let cause = Cause::ForgottenCollectiveMismatch { comm, before: divergence.before? };
        return Some(Finding::new(cause, shared_comm.participants.iter().map(|participant| *participant.at), []));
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
        made.extend(
            given(job, *participant.at, participant.comm, &run.call, difference).zip(call_at(participant, number)),
        );
    }
    of_variants(comm, Some(number), difference, made, divergence.before.is_some())
}

/// `made` has each member's call, with what it gives.
pub fn of_variants<'a>(
    comm: &'a Communicator,
    number: Option<u64>,
    difference: Difference,
    made: Vec<(Given, CallRef<'a>)>,
    differed_earlier: bool,
) -> Option<Finding<'a>> {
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
