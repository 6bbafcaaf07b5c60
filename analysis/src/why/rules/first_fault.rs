//! Collectives that went wrong and still returned leave ranks out of step, and so give a hang anywhere later. The first such
//! fault takes the place of the findings that only say who now waits for whom.

use mpitask_protocol::ids::CommId;

use super::{collectives, counts, shifts};
use crate::call_ref::CallRef;
use crate::why::cause::{Cause, FindingKind};
use crate::why::divergence::Divergence;
use crate::why::finding::Finding;
use crate::why::knots::Standstill;
use crate::why::shared_comms::SharedComm;

/// How many communicators have the lines and the counts of their collectives compared.
const MOST_COMMS: usize = 32;

/// Where a communicator's collectives first go wrong, and whether the collective itself is remembered.
fn first_fault<'a>(
    standstill: &Standstill<'_, 'a>,
    shared_comm: &SharedComm<'a>,
    looks_closely: bool,
) -> Option<Finding<'a>> {
    let participants = &shared_comm.participants;
    // After a collective has failed, ranks may count differently from the library.
    let failure = participants.iter().filter_map(|it| it.log?.first_failure).min();
    let divergence = shared_comm.divergence.or_else(|| {
        let of_unnumbered = (!shared_comm.is_numbered).then(|| Divergence::among(participants)).flatten()?;
        of_unnumbered.first.filter(|first| failure.is_none_or(|failure| *first <= failure)).map(|_| of_unnumbered)
    });
    let mismatch = divergence.and_then(|it| {
        Some((it.first.unwrap_or(u64::MAX), collectives::mismatch(standstill.model.job, shared_comm, it)?))
    });
    let closer =
        [shifts::finding, counts::finding].into_iter().filter(|_| looks_closely).filter_map(|rule| rule(shared_comm));
    let closer = closer.filter(|(number, _)| failure.is_none_or(|failure| *number <= failure));
    let failed = failure.and_then(|number| Some((number, collectives::failure(shared_comm, number)?)));
    mismatch.into_iter().chain(closer).chain(failed).min_by_key(|(number, _)| *number).map(|(_, finding)| finding)
}

fn comm_of(finding: &Finding) -> Option<CommId> {
    let of_call = || Some(finding.calls.first()?.communicator()?.id);
    if let Cause::ForgottenCollectiveMismatch { comm, .. } = finding.cause { Some(comm.id) } else { of_call() }
}

fn is_vague(finding: &Finding) -> bool {
    use FindingKind::*;
    matches!(finding.kind(), NoProgress | Cycle | CollectiveMissing | MissingSend | MissingReceive)
}

pub fn add<'a>(standstill: &Standstill<'_, 'a>, findings: &mut Vec<Finding<'a>>) {
    let shared_comms = &standstill.model.shared_comms;
    if findings.iter().any(|finding| finding.kind() == FindingKind::ThreadConflict) {
        return;
    }
    let mut is_told = false;
    for finding in findings.iter_mut().filter(|finding| finding.kind() == FindingKind::CollectiveMismatch) {
        is_told = true;
        let shared_comm = comm_of(finding).and_then(|id| shared_comms.get(&id)).filter(|it| it.divergence.is_some());
        let earlier = shared_comm.and_then(|shared_comm| first_fault(standstill, shared_comm, true));
        if let Some(earlier) =
            earlier.filter(|it| std::mem::discriminant(&it.cause) != std::mem::discriminant(&finding.cause))
        {
            *finding = earlier;
        }
    }
    if is_told {
        return;
    }
    let is_involved = |it: &&SharedComm| it.participants.iter().any(|participant| !standstill.is_free(*participant.at));
    let cited: Vec<CommId> = findings.iter().filter(|it| is_vague(it)).filter_map(comm_of).collect();
    let mut involved: Vec<&SharedComm> = shared_comms.values().filter(is_involved).collect();
    involved.sort_by_key(|it| {
        (!cited.contains(&it.participants[0].comm.id), it.participants.len(), it.participants[0].comm.id)
    });
    let faults = involved.iter().enumerate().filter_map(|(position, shared_comm)| {
        let fault =
            first_fault(standstill, shared_comm, position < MOST_COMMS && !findings.iter().all(|it| !is_vague(it)))?;
        Some((fault, *shared_comm))
    });
    let Some((fault, shared_comm)) = faults.min_by_key(|(fault, _)| fault.calls.is_empty()) else { return };
    let is_member =
        |call: &CallRef| shared_comm.participants.binary_search_by_key(&call.at.position, |it| it.at.position).is_ok();
    // A fault that is no longer remembered has no line to show, and does not take the place of one that has.
    let follows =
        |other: &Finding| is_vague(other) && (!fault.calls.is_empty() || other.kind() == FindingKind::NoProgress);
    let position = findings.iter().position(follows).unwrap_or(findings.len());
    // A message that is missing is worth telling of in its own right.
    let is_message = |other: &Finding| matches!(other.kind(), FindingKind::MissingSend | FindingKind::MissingReceive);
    findings.retain(|other| !follows(other) || is_message(other) || !other.calls.iter().all(is_member));
    findings.insert(position.min(findings.len()), fault);
}
