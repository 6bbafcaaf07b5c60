//! The few ranks whose stacks a diagnosis needs.

use mpitask_protocol::snapshot::{Liveness, Process};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::FindingKind;
use super::diagnosis::{Diagnosis, PATIENCE, Verdict};
use crate::call_ref::CallRef;
use crate::process::Located;
use crate::sources::Sources;
use crate::stacks::made_in_library;

/// How many ranks are paused for one diagnosis, and how many of those for being outside MPI.
const MOST_TRACED: usize = 16;
const MOST_OUTSIDE: usize = 4;

/// Whether a diagnosis could gain by the stack of `process`. This is quicker to tell than [`worth_tracing`].
pub fn may_need_stack(process @ Process { liveness, books, .. }: &Process, sources: &dyn Sources) -> bool {
    let calls = || books.current_calls();
    let is_away = calls().next().is_none() || process.is_computing();
    books.threads.iter().any(|thread| thread.seconds >= PATIENCE)
        && (is_away
            || *liveness == Liveness::Stopped
            || calls().take(1).any(|call| made_in_library(books, call, sources)))
}

/// The few ranks whose stacks would add to `diagnosis`. There are none in a job that progresses.
pub fn worth_tracing<'a>(diagnosis: &Diagnosis<'a>, sources: &dyn Sources) -> Vec<Located<'a>> {
    if diagnosis.verdict == Verdict::Progressing {
        return Vec::new();
    }
    let (outside, cited): (Vec<_>, Vec<_>) = diagnosis
        .findings
        .iter()
        .partition(|finding| matches!(finding.kind(), FindingKind::Straggler | FindingKind::RankStopped));
    let outside = outside.iter().flat_map(|finding| &finding.calls).map(|site| site.at).take(MOST_OUTSIDE);
    let members = diagnosis.groups.iter().flat_map(|group| group.members.iter().take(MOST_TRACED));
    let waits =
        cited.iter().flat_map(|it| it.calls.iter().copied()).chain(members.filter_map(|at| CallRef::latest(*at)));

    // One rank for each call in the source comes before a second for any.
    let (mut keys, mut ranks) = (FxHashMap::default(), FxHashSet::default());
    let mut turns = Vec::new();
    for call_ref in waits.filter(|call_ref| call_ref.note.is_none()) {
        let (is_hidden, count) = keys
            .entry(call_ref.key())
            .or_insert_with(|| (made_in_library(call_ref.at.books(), call_ref.call, sources), 0));
        if *is_hidden && *count < MOST_TRACED {
            turns.push((*count, call_ref.at));
            *count += 1;
        }
    }
    turns.sort_by_key(|(turn, _)| *turn);
    let wanted = outside.chain(turns.into_iter().map(|(_, at)| at));
    wanted.filter(|at| at.process.liveness != Liveness::Exited && ranks.insert(at.position)).take(MOST_TRACED).collect()
}
