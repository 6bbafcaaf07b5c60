//! A rank that has made a collective more than the others, or fewer, so that its later ones pair with the wrong ones of theirs.
//!
//! Ranks may rightly make one collective from different lines. So differing lines count only if, from there on, the lines of
//! one rank are those of the other a few collectives later, and the two are still out of step.

use std::cmp::Reverse;

use mpitask_protocol::collective::CollectiveRun;
use mpitask_protocol::fingerprint;
use rustc_hash::FxHashSet;

use super::collectives::call_at;
use crate::call_ref::CallRef;
use crate::grouping::grouped;
use crate::why::cause::{Cause, Shift};
use crate::why::finding::Finding;
use crate::why::participant::Participant;
use crate::why::shared_comms::SharedComm;

/// How many ways of having made the collectives are compared with the commonest.
const MOST_VARIANTS: usize = 8;
/// A library's function may make several collectives.
const LONGEST_SHIFT: u64 = 8;

/// Equal on all ranks for the same function, called at the same line by the same way.
fn place(participant: &Participant, run: &CollectiveRun) -> u64 {
    let (_, offset) = participant.at.module_offset(run.call.site);
    let path = participant.at.books().path_of(&run.call).map_or(0, |path| path.fingerprint);
    offset.rotate_left(16) ^ path ^ u64::from(run.call.function.id())
}

fn place_at(participant: &Participant, number: u64) -> Option<u64> {
    participant.run_at(number).map(|run| place(participant, run))
}

/// Whether `late` makes from `from` + `shift` on what `early` makes from `from` on, for as far as both have come.
fn follows(late: &Participant, early: &Participant, from: u64, shift: u64) -> bool {
    let mut number = from;
    while number <= early.count() && number.saturating_add(shift) <= late.count() {
        let (Some(ours), Some(theirs)) = (late.run_at(number + shift), early.run_at(number)) else { return false };
        if place(late, ours) != place(early, theirs) {
            return false;
        }
        number = theirs.numbers().end.min(ours.numbers().end - shift);
    }
    let last = late.count().min(early.count());
    number > from && (late.count() > early.count() || last > from && place_at(late, last) != place_at(early, last))
}

/// The first collective at which one of the two has made some that the other has not, and whether `a` is that one.
fn first_shift(a: &Participant, b: &Participant) -> Option<(u64, bool)> {
    let mut starts: Vec<u64> = a.runs().chain(b.runs()).map(|run| run.numbers().start).collect();
    starts.sort_unstable();
    let mut usual_pairs = FxHashSet::default();
    starts.into_iter().find_map(|number| {
        let pair = place_at(a, number).zip(place_at(b, number)).filter(|(ours, theirs)| ours != theirs)?;
        let has_extra = |late: &Participant, early| {
            let rest_of_run = late.run_at(number).map(|run| run.numbers().end - number);
            (1..=LONGEST_SHIFT).chain(rest_of_run).any(|shift| follows(late, early, number, shift))
        };
        usual_pairs.insert(pair).then_some(())?;
        has_extra(a, b).then_some((number, true)).or_else(|| has_extra(b, a).then_some((number, false)))
    })
}

/// With the number of the collective.
pub fn finding<'a>(shared_comm: &SharedComm<'a>) -> Option<(u64, Finding<'a>)> {
    let sequence = |it: &&Participant| {
        it.runs().fold(it.count(), |hash, run| fingerprint((hash, run.numbers().start, place(it, run))))
    };
    let mut variants = grouped(&shared_comm.participants, sequence);
    variants.sort_by_key(|alike| Reverse(alike.len()));
    let (usual, others) = variants.split_first()?;
    let shifts =
        others.iter().rev().take(MOST_VARIANTS).filter_map(|odd| Some((first_shift(odd[0], usual[0])?, odd[0])));
    let ((number, is_extra), odd) = shifts.min_by_key(|(shift, _)| *shift)?;
    let those_like = |model: &Participant| -> Vec<CallRef<'a>> {
        let wanted = place_at(model, number);
        shared_comm
            .participants
            .iter()
            .filter(|it| place_at(it, number) == wanted)
            .filter_map(|it| call_at(it, number))
            .collect()
    };
    let [extra, without] = if is_extra { [odd, usual[0]] } else { [usual[0], odd] }.map(those_like);
    let culprits =
        [(&extra, &without), (&without, &extra)].into_iter().filter(|(side, other)| side.len() <= other.len());
    let culprits: Vec<_> = culprits.flat_map(|(side, _)| side).map(|call| call.at).collect();
    let is_first =
        number == 1 || place_at(odd, number - 1).is_some_and(|place| Some(place) == place_at(usual[0], number - 1));
    let calls: Vec<CallRef> = extra.iter().chain(&without).copied().collect();
    let cause = Cause::CollectiveShift(Shift { comm: odd.comm, number, extra, without, is_first });
    Some((number, Finding::new(cause, culprits, calls)))
}
