//! The user's own frame, where the call's site does not tell it: on a rank that is outside MPI, and in a call that a
//! library has made.

use mpitask_protocol::snapshot::{Activity, Books, Call};
use mpitask_protocol::stack::Stack;

use super::frames::{Owner, StackFrame, folded, framework_entry, steps};
use super::ownership;
use crate::call_ref::CallRef;
use crate::process::Located;
use crate::sources::Sources;

pub struct OwnFrame {
    pub step: StackFrame,
    /// The library function that the frame has called, unless that is MPI itself.
    pub via: Option<String>,
}

impl OwnFrame {
    /// The innermost frame of the program's. A statically linked library seldom has lines, so one with a line is preferred.
    pub(super) fn among(steps: &[StackFrame]) -> Option<Self> {
        let own = |step: &StackFrame| step.owner == Owner::Program;
        let depth =
            steps.iter().rposition(|it| own(it) && it.line.is_some()).or_else(|| steps.iter().rposition(own))?;
        let inner = &steps[depth + 1..];
        let called = folded(inner).into_iter().next().filter(|step| step.owner != Owner::Mpi);
        Some(Self {
            step: steps[depth].clone(),
            via: framework_entry(inner).cloned().or(called).and_then(|it| it.function),
        })
    }

    /// The frame that the rank of `call_ref` waits in, if the call was made in a library.
    pub fn behind(call_ref: &CallRef, sources: &dyn Sources) -> Option<Self> {
        let (at, stacks) = (call_ref.at, current_stacks(call_ref.at));
        if stacks.is_empty() || call_ref.note.is_some() || !made_in_library(at.books(), call_ref.call, sources) {
            return None;
        }
        let waiting = || at.books().threads.iter().filter(|thread| thread.is_in_mpi());
        let maker = waiting().find(|thread| thread.activity.calls().any(|call| call.site == call_ref.call.site));
        let thread = maker.or_else(|| waiting().next().filter(|_| waiting().count() == 1))?;
        let steps = steps(at, stacks.iter().find(|stack| stack.tid == thread.tid)?, false, sources);
        Self::among(
            &steps[..steps.iter().rposition(|step| step.owner == Owner::Mpi).map_or(steps.len(), |call| call + 1)],
        )
    }
}

fn current_stacks(at: Located<'_>) -> &[Stack] {
    if at.process.motion.as_ref().is_some_and(|motion| motion.is_trace_later) { &[] } else { at.process.stacks() }
}

pub fn made_in_library(books: &Books, call: &Call, sources: &dyn Sources) -> bool {
    books.module_of(call.site).is_some_and(|module| {
        ownership::is_library(&String::from_utf8_lossy(&module.path)) || {
            let source = sources.source(books, call.site);
            ownership::is_library_code(source.function.as_deref(), source.file.as_deref())
        }
    })
}

/// Of two threads, the lesser says more about why its rank is late.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Irrelevance {
    is_in_mpi: bool,
    /// The thread waits for others.
    is_parked: bool,
    is_idle: bool,
    never_calls_mpi: bool,
}

/// Where a rank that is outside MPI is. The first is the thread that matters most. If that is so only because the one that
/// calls MPI waits for other threads, the second is that one.
pub fn positions_outside(at: Located, sources: &dyn Sources) -> Vec<OwnFrame> {
    const PARKING: [&str; 6] = ["GOMP_", "__kmp", "pthread_join", "pthread_cond", "pthread_barrier", "Thread.join"];
    let vitals = &at.process.vitals;
    let computing = at.process.motion.as_ref().map_or(&[][..], |motion| &motion.computing);
    let candidates = current_stacks(at).iter().filter_map(|stack| {
        let caller = at.books().threads.iter().find(|thread| thread.tid == stack.tid);
        let is_in_mpi = caller.is_some_and(|thread| matches!(thread.activity, Activity::Inside(_)));
        let frame = OwnFrame::among(&steps(at, stack, false, sources))?;
        let is_parked =
            frame.via.as_ref().is_some_and(|via| via == "join" || PARKING.iter().any(|it| via.starts_with(it)))
                || vitals.system_calls.iter().any(|call| call.tid == stack.tid && call.name == "futex");
        let is_idle = !computing.contains(&stack.tid);
        Some((Irrelevance { is_in_mpi, is_parked, is_idle, never_calls_mpi: caller.is_none() }, frame))
    });
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by_key(|(order, _)| *order);
    let mut candidates = candidates.into_iter();
    let Some((Irrelevance { is_idle, .. }, first)) = candidates.next() else { return Vec::new() };
    let parked_caller = candidates.find(|(it, _)| is_idle && it.is_parked && !it.is_in_mpi && !it.never_calls_mpi);
    [first].into_iter().chain(parked_caller.map(|(_, frame)| frame)).collect()
}

pub fn position_outside(at: Located, sources: &dyn Sources) -> Option<OwnFrame> {
    positions_outside(at, sources).into_iter().next()
}
