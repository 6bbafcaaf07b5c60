//! The few ranks whose stacks a diagnosis needs.

use mpitask_protocol::snapshot::{Activity, Call, Liveness, Process, Thread};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::FindingKind;
use super::condition::may_have_moved;
use super::diagnosis::{Diagnosis, GRACE, PATIENCE, Verdict};
use super::origins::depends_on_callers;
use crate::call_ref::CallRef;
use crate::job::Job;
use crate::process::Located;
use crate::sources::Sources;
use crate::stacks::made_in_library;

/// How many ranks are paused for one diagnosis, and how many of those for being outside MPI, or for one call of the user's own.
const MOST_TRACED: usize = 16;
const MOST_OUTSIDE: usize = 4;
const MOST_CALLS: usize = 1024;

/// A second diagnosis of a larger job takes too long for what the callers of the user's own calls would add.
const MOST_RANKS_FOR_CALLERS: u32 = 20_000;

/// Whether a diagnosis could gain by the stack of any of `processes`. This is quicker to tell than [`worth_tracing`].
pub fn may_need_stacks<'p>(mut processes: impl Iterator<Item = &'p Process>, sources: &dyn Sources) -> bool {
    let mut seen = FxHashSet::default();
    processes.any(|process @ Process { liveness, books, identity, .. }| {
        let mut is_in_library =
            |call: &Call| seen.insert((call.site, books.modules.address())) && made_in_library(books, call, sources);
        books.threads.iter().any(|thread| thread.seconds >= PATIENCE)
            && (process.is_computing()
                || identity.world_size <= Some(MOST_RANKS_FOR_CALLERS)
                || *liveness == Liveness::Stopped
                || books.current_calls().next().is_none_or(&mut is_in_library))
    })
}

/// The few ranks whose stacks would add to `diagnosis`. There are none in a job that progresses.
pub fn worth_tracing<'a>(job: &Job<'a>, diagnosis: &Diagnosis<'a>, sources: &dyn Sources) -> Vec<Located<'a>> {
    let spinning = with_spinning_threads(job);
    if diagnosis.verdict == Verdict::Progressing || !spinning.is_empty() {
        return spinning;
    }
    // A destructor, a finalizer or a shared handler shows only in a stack.
    let by_callers =
        diagnosis.findings.iter().filter(|it| diagnosis.verdict.is_hang() && depends_on_callers(it.kind()));
    let by_callers: FxHashSet<_> =
        by_callers.flat_map(|it| it.calls.iter().take(MOST_CALLS)).map(CallRef::key).collect();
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
        let wanted = || match made_in_library(call_ref.at.books(), call_ref.call, sources) {
            true => MOST_TRACED,
            false if by_callers.contains(&call_ref.key()) => MOST_OUTSIDE,
            false => 0,
        };
        let (wanted, count) = keys.entry(call_ref.key()).or_insert_with(|| (wanted(), 0));
        if *count < *wanted {
            turns.push((*count, call_ref.at));
            *count += 1;
        }
    }
    turns.sort_by_key(|(turn, _)| *turn);
    let wanted = outside.chain(turns.into_iter().map(|(_, at)| at));
    wanted.filter(|at| at.process.liveness != Liveness::Exited && ranks.insert(at.position)).take(MOST_TRACED).collect()
}

/// If every rank has long been inside one call: those that have another thread at work, which may be an idle OpenMP worker.
pub fn with_spinning_threads<'a>(job: &Job<'a>) -> Vec<Located<'a>> {
    let is_long_call = |thread: &Thread| matches!(*thread.activity, Activity::Inside(_)) && thread.seconds >= GRACE;
    let is_blocked = |at: &Located| !may_have_moved(at.process) && at.books().threads.iter().any(is_long_call);
    if !job.processes.iter().all(is_blocked) {
        return Vec::new();
    }
    job.processes.iter().copied().filter(|at| at.process.is_computing()).take(MOST_TRACED).collect()
}
