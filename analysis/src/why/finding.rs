//! A cause, with the ranks and calls to look at.

use std::collections::BTreeSet;

use mpitask_protocol::ids::{Gps, Site};
use mpitask_protocol::snapshot::Call;
use rustc_hash::FxHashSet;

use super::cause::{Cause, FindingKind};
use crate::call_ref::CallRef;
use crate::grouping::grouped;
use crate::lists::position_by;
use crate::process::{Located, RankRef};
use crate::stacks::Detour;

pub struct Finding<'a> {
    /// Of a fault that recurs, the first instance.
    pub cause: Cause<'a>,
    /// Ascending.
    pub culprits: Vec<RankRef>,
    pub calls: Vec<CallRef<'a>>,
    pub recurrence: Option<Recurrence>,
    /// Other lines to look at.
    pub lines: Vec<CodeRef<'a>>,
    /// How these culprits have come to their calls, if that is out of the ordinary.
    pub detour: Option<(Detour, Vec<Located<'a>>)>,
    /// Empty unless libraries have made all the sends and receives among `calls`. The culprits' come first.
    pub library_calls: Vec<LibraryCall>,
    /// Of what ranks have found under `mpitask check`.
    pub tally: Option<Tally>,
}

pub struct Tally {
    pub count: u64,
    /// The file of the library that has made all of the calls, if one has.
    pub library: Option<String>,
    /// What the finding rests on: each process, with the position among its violations.
    pub violations: Vec<(Gps, usize)>,
}

/// A line of the program's that is not itself an MPI call.
#[derive(Clone, Copy)]
pub struct CodeRef<'a> {
    pub at: Located<'a>,
    pub site: Site,
    pub role: CodeRole<'a>,
}

#[derive(Clone, Copy)]
pub enum CodeRole<'a> {
    /// The line leads to this call.
    CallerOf(&'a Call),
    /// The line calls `exit`, or is Fortran's `STOP`.
    Exit,
    /// A fatal signal has hit the line, or a library's function that it has called.
    Fault,
    /// The line leads to one of those two.
    CallerOfExit,
    /// Another thread waits there for the lock of Python's interpreter.
    AwaitsGil,
}

/// A function of a library such as PETSc, which has made some of a finding's calls.
pub struct LibraryCall {
    pub function: String,
    /// Whether a culprit has called it, and whether another rank has.
    pub is_culprits: bool,
    pub is_others: bool,
}

/// Where else the same calls in the source have the same fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recurrence {
    SameRanks,
    OtherRanks,
}

impl<'a> Finding<'a> {
    pub(super) fn new(
        cause: Cause<'a>,
        culprits: impl IntoIterator<Item = Located<'a>>,
        calls: impl IntoIterator<Item = CallRef<'a>>,
    ) -> Self {
        let mut culprits: Vec<RankRef> = culprits.into_iter().map(|at| at.rank_ref()).collect();
        culprits.sort_unstable();
        culprits.dedup();
        Self {
            cause,
            culprits,
            calls: calls.into_iter().collect(),
            recurrence: None,
            lines: Vec::new(),
            detour: None,
            library_calls: Vec::new(),
            tally: None,
        }
    }

    pub fn kind(&self) -> FindingKind {
        self.cause.kind()
    }

    pub fn blames(&self, at: Located) -> bool {
        position_by(&self.culprits, at.rank_ref(), at.rank().0 as usize, |culprit| *culprit).is_some()
    }

    /// Makes one finding of those that are about the same calls in the source, as in a job where every
    /// pair of neighbours has the same fault.
    pub(super) fn merge(findings: Vec<Self>) -> Vec<Self> {
        let sites =
            |finding: &Self| finding.calls.iter().map(|it| it.at.module_offset(it.call.site)).collect::<BTreeSet<_>>();
        let merged = |mut alike: Vec<Self>| alike.remove(0).joined_by(alike);
        grouped(findings, |finding| (finding.kind(), sites(finding))).into_iter().map(merged).collect()
    }

    pub(super) fn joined_by(mut self, others: Vec<Self>) -> Self {
        if others.is_empty() {
            return self;
        }
        let (own_culprits, own_calls) = (self.culprits.clone(), self.calls.len());
        for other in others {
            self.culprits.extend(other.culprits);
            self.calls.extend(other.calls);
        }
        self.culprits.sort_unstable();
        self.culprits.dedup();
        let mut seen = FxHashSet::default();
        self.calls.retain(|it| seen.insert((it.at.position, std::ptr::from_ref(it.call))));
        // Two knots may have found the very same fault.
        let recurrence = if self.culprits == own_culprits { Recurrence::SameRanks } else { Recurrence::OtherRanks };
        self.recurrence = (self.calls.len() > own_calls).then_some(recurrence);
        self
    }
}
