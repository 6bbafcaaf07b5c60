//! The user's own frame, where the call's site does not tell it: on a rank that is outside MPI, and in a call that a
//! library has made.

use mpitask_protocol::libraries::{is_framework, is_python_binding, is_python_library};
use mpitask_protocol::snapshot::{Activity, Books, Call};
use mpitask_protocol::stack::{Frame, Stack};

use super::frames::{FrameDetail, Owner, StackFrame, folded, framework_entry, steps, steps_of};
use super::ownership;
use crate::call_ref::CallRef;
use crate::process::Located;
use crate::sources::Sources;
use crate::text::file_name;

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

    /// The user's frame behind a call that was made in a library: as recorded, or else the one that the rank waits in.
    pub fn behind(call_ref @ CallRef { at, call, .. }: &CallRef, sources: &dyn Sources) -> Option<Self> {
        if let Some(path) = at.books().path_of(call) {
            let frame = Frame { site: call.site, symbol: sources.source(at.books(), call.site).function };
            let step = steps_of(at.books(), &frame, false, FrameDetail::default(), sources).pop()?;
            return Some(Self { step, via: sources.source(at.books(), path.entry).function });
        }
        let is_hidden = !current_stacks(*at).is_empty() && made_in_library(at.books(), call, sources);
        Self::among(&is_hidden.then(|| steps_to_call(call_ref, sources))??)
    }
}

/// The frames of the thread that waits in the call, or for its request, down to MPI's entry.
pub(super) fn steps_to_call(CallRef { at, call, note }: &CallRef, sources: &dyn Sources) -> Option<Vec<StackFrame>> {
    let waiting = || at.books().threads.iter().filter(|thread| thread.is_in_mpi() && note.is_none());
    let maker = waiting().find(|thread| thread.activity.calls().any(|current| current.site == call.site));
    let thread = maker.or_else(|| waiting().next().filter(|_| waiting().count() == 1))?;
    let mut steps = steps(*at, current_stacks(*at).iter().find(|stack| stack.tid == thread.tid)?, false, sources);
    steps.truncate(steps.iter().rposition(|step| step.owner == Owner::Mpi).map_or(steps.len(), |call| call + 1));
    Some(steps)
}

/// The function of a library such as PETSc that has made the call for the user. Failing that, the library's file.
pub fn library_function(call_ref @ CallRef { at, call, .. }: &CallRef, sources: &dyn Sources) -> Option<String> {
    let site = at.books().path_of(call).map_or(call.site, |path| path.entry);
    let module = String::from_utf8_lossy(&at.books().module_of(site)?.path);
    let is_linked_in = || !ownership::is_library(&module) && made_in_library(at.books(), call, sources);
    let via = || OwnFrame::behind(call_ref, sources)?.via;
    match is_framework(&module) || is_python_library(&module) && !is_python_binding(&module) {
        true if is_by_package_alone(call_ref) => None,
        true => Some(via().unwrap_or_else(|| file_name(&module).to_owned())),
        false => (!at.process.stacks().is_empty() && is_linked_in()).then(via).flatten(),
    }
}

/// The file of the library or Python package that has made the call. One that is installed with the system may be a packaged
/// application's own, and is none of the user's either.
pub fn library_of(CallRef { at, call, .. }: &CallRef) -> Option<String> {
    let module = at.books().module_of(at.books().path_of(call).map_or(call.site, |path| path.inner))?;
    let path = String::from_utf8_lossy(&module.path);
    ownership::is_library(&path).then(|| file_name(&path).to_owned())
}

/// Whether a Python package has made the call with no line of the user's above it, as the idle workers of a pool do.
pub fn is_by_package_alone(CallRef { at, call, .. }: &CallRef) -> bool {
    let module = at.books().module_of(call.site).filter(|module| module.is_script());
    module.is_some_and(|module| is_python_library(&String::from_utf8_lossy(&module.path)))
}

pub(super) fn current_stacks(at: Located<'_>) -> &[Stack] {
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
        let is_in_mpi = caller.is_some_and(|thread| matches!(*thread.activity, Activity::Inside(_)));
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
