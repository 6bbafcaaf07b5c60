//! Faults in calls such as `MPI_Comm_create_group`, which only the members of a group make.

use super::case::Case;
use super::left_out::diversion;
use crate::call_ref::CallRef;
use crate::process::Located;
use crate::why::cause::{Cause, Stray};
use crate::why::finding::Finding;
use crate::why::waits::{Need, forming};

/// Leaves the ranks that each wait in such a call for another's next one to the rule for cycles.
pub fn findings<'a>(case: &Case<'_, 'a>) -> Vec<Finding<'a>> {
    let Some((at, wait)) = case.waits_for(Need::Group).next() else { return Vec::new() };
    let Some((_, group, ours @ (parent, members, tag))) = forming(at).find(|(call, ..)| std::ptr::eq(*call, wait.call))
    else {
        return Vec::new();
    };
    let (own, missing) = (CallRef::new(at, wait.call), case.standstill.blamed(wait));
    for other in &missing {
        for (call, their_group, (their_parent, their_members, their_tag)) in forming(*other) {
            let has_us = their_group.members.group.as_ref().is_some_and(|group| group.contains(at.rank()));
            let theirs = CallRef::new(*other, call);
            let cause = match (parent == their_parent, members == their_members, tag == their_tag) {
                (true, true, false) => Cause::GroupTagMismatch { calls: [(own, tag), (theirs, their_tag)] },
                (true, false, true) if has_us => {
                    Cause::GroupMismatch { calls: [(own, group.members.size), (theirs, their_group.members.size)] }
                }
                _ => continue,
            };
            return vec![Finding::new(cause, [at, *other], [own, theirs])];
        }
    }
    let absent: Vec<Located> = missing.into_iter().filter(|other| forming(*other).next().is_none()).collect();
    let Some(first) = absent.first() else { return Vec::new() };
    let in_call = |at: &Located<'a>| Some(CallRef::new(*at, forming(*at).find(|(.., its)| *its == ours)?.0));
    let entered: Vec<CallRef> = case.standstill.model.job.processes.iter().filter_map(in_call).collect();
    let cause = Cause::CollectiveMissing {
        collective: own,
        entered: entered.iter().map(|call| call.at).collect(),
        absent: absent.clone(),
        instead: diversion(case, *first),
        stray: Stray::Absent,
    };
    let latest: Vec<CallRef> = absent.iter().filter_map(|at| CallRef::latest(*at)).collect();
    vec![Finding::new(cause, absent, entered.into_iter().chain(latest))]
}
