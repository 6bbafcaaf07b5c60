//! The user's own frame, where the call's site does not tell it: on a rank that is outside MPI, and in a call that a
//! library has made.

use mpitask_protocol::ids::Site;
use mpitask_protocol::snapshot::{Activity, Books, Call};
use mpitask_protocol::stack::Stack;

use super::{Owner, Step, folded, framework_entry, ownership, steps};
use crate::Located;
use crate::mention::{Mention, Subject};
use crate::sources::Sources;
use crate::text::printable;

pub struct OwnFrame {
    pub step: Step,
    /// The library function that it has called, unless that is MPI itself.
    pub via: Option<String>,
}

impl OwnFrame {
    /// The innermost of the program's. A statically linked library seldom has lines, so one with a line is preferred.
    pub(super) fn among(steps: &[Step]) -> Option<Self> {
        let own = |step: &Step| step.owner == Owner::Program;
        let depth =
            steps.iter().rposition(|it| own(it) && it.line.is_some()).or_else(|| steps.iter().rposition(own))?;
        let inner = &steps[depth + 1..];
        let called = folded(inner).into_iter().next().filter(|step| step.owner != Owner::Mpi);
        Some(Self {
            step: steps[depth].clone(),
            via: framework_entry(inner).cloned().or(called).and_then(|it| it.function),
        })
    }

    /// The one that the rank of `mention` waits in, if the call was made in a library.
    pub fn behind(mention: &Mention, sources: &dyn Sources) -> Option<Self> {
        let (at, stacks) = (mention.at, current_stacks(mention.at));
        if stacks.is_empty() || mention.remark.is_some() || !made_in_library(at.books(), mention.call, sources) {
            return None;
        }
        let waiting = || at.books().threads.iter().filter(|thread| thread.is_in_mpi());
        let maker = waiting().find(|thread| thread.activity.calls().any(|call| call.site == mention.call.site));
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
    /// It waits for other threads.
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

/// The place to show for calls that were made at one site.
pub struct Whereabouts<'a> {
    pub at: Located<'a>,
    pub site: Site,
    /// Such as `in H5Dwrite`, and whose place it is if not of all.
    pub remark: Option<String>,
}

impl<'a> Whereabouts<'a> {
    /// `first` is among `all`.
    pub fn of(first: Mention<'a>, all: impl IntoIterator<Item = Mention<'a>>, sources: &dyn Sources) -> Self {
        let all: Vec<_> =
            all.into_iter().map(|mention| (mention, OwnFrame::behind(&mention, sources).map(Box::new))).collect();
        let Some((mention, own)) = all.iter().find_map(|(mention, own)| Some((mention, own.as_ref()?))) else {
            return Self { at: first.at, site: first.call.site, remark: first.remark.map(str::to_owned) };
        };
        let place = mention.at.place(own.step.site);
        let is_there = |(it, own): &&(Mention, Option<Box<OwnFrame>>)| {
            own.as_ref().is_some_and(|own| it.at.place(own.step.site) == place)
        };
        let there: Vec<Located> = all.iter().filter(is_there).map(|(mention, _)| mention.at).collect();
        let mut current = mention.at.books().current_calls();
        let is_polling = mention.at.books().threads.iter().any(|it| matches!(it.activity, Activity::Polling { .. }));
        let is_earlier = !current.any(|call| call.function == mention.call.function);
        let remarks = [
            (is_polling || is_earlier)
                .then(|| if is_polling { "polled in this loop" } else { "awaited here" }.to_owned()),
            own.via.as_ref().filter(|_| !is_polling).map(|via| format!("in {}", printable(via))),
            (there.len() < all.len()).then(|| format!("seen on {}", Subject::of(there))),
        ];
        let remark = Some(remarks.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty());
        Self { at: mention.at, site: own.step.site, remark }
    }

    /// Such as `write.py:12, in H5Dwrite`.
    pub fn text(&self, sources: &dyn Sources) -> String {
        let remark = self.remark.as_ref().map(|remark| format!(", {remark}"));
        sources.location(self.at.books(), self.site) + &remark.unwrap_or_default()
    }
}
