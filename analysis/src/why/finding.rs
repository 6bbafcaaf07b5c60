//! A cause, with the ranks and calls to look at.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::cause::{Cause, FindingKind};
use crate::call_ref::CallRef;
use crate::grouping::grouped;
use crate::process::{Located, RankRef};

pub struct Finding<'a> {
    /// Of a fault that recurs, the first instance.
    pub cause: Cause<'a>,
    /// Ascending.
    pub culprits: Vec<RankRef>,
    pub calls: Vec<CallRef<'a>>,
    pub recurrence: Option<Recurrence>,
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
        Self { cause, culprits, calls: calls.into_iter().collect(), recurrence: None }
    }

    pub fn kind(&self) -> FindingKind {
        self.cause.kind()
    }

    /// Makes one finding of those that are about the same calls in the source, as in a job where every
    /// pair of neighbours has the same fault.
    pub(super) fn merge(findings: Vec<Self>) -> Vec<Self> {
        let sites =
            |finding: &Self| finding.calls.iter().map(|it| it.at.module_offset(it.call.site)).collect::<BTreeSet<_>>();
        let merged = |mut alike: Vec<Self>| alike.remove(0).joined_by(alike);
        grouped(findings, |finding| (finding.kind(), sites(finding))).into_iter().map(merged).collect()
    }

    fn joined_by(mut self, others: Vec<Self>) -> Self {
        if others.is_empty() {
            return self;
        }
        let own_culprits = self.culprits.clone();
        for other in others {
            self.culprits.extend(other.culprits);
            self.calls.extend(other.calls);
        }
        self.culprits.sort_unstable();
        self.culprits.dedup();
        let mut seen = FxHashSet::default();
        self.calls.retain(|it| seen.insert((it.at.position, std::ptr::from_ref(it.call))));
        self.recurrence =
            Some(if self.culprits == own_culprits { Recurrence::SameRanks } else { Recurrence::OtherRanks });
        self
    }
}
