//! What a diagnosis says: its findings.

use std::collections::BTreeSet;

use mpitask_protocol::ids::WorldRank;
use rustc_hash::FxHashSet;
use strum::IntoStaticStr;

use crate::job::Located;
pub use crate::mention::{Mention, Subject};
use crate::{grouped, ranges};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    TagMismatch,
    CommMismatch,
    PeerMismatch,
    Cycle,
    MissingSend,
    MissingReceive,
    CollectiveMismatch,
    CollectiveMissing,
    RequestNotStarted,
    LockHeld,
    ThreadConflict,
    RankExited,
    RankStopped,
    Straggler,
    Startup,
    NoProgress,
    NodeSilent,
    CpuOverlap,
    VersionDrift,
    LinkDown,
}

pub struct Finding<'a> {
    pub kind: Kind,
    pub summary: String,
    pub advice: String,
    /// The ranks to look at, ascending.
    pub ranks: Vec<WorldRank>,
    pub sites: Vec<Mention<'a>>,
    /// Lines of evidence other than calls.
    pub details: Vec<String>,
}

impl<'a> Finding<'a> {
    pub fn new(
        kind: Kind,
        summary: String,
        advice: impl Into<String>,
        culprits: impl IntoIterator<Item = Located<'a>>,
        sites: impl IntoIterator<Item = Mention<'a>>,
    ) -> Self {
        let mut ranks: Vec<WorldRank> = culprits.into_iter().map(|at| at.rank()).collect();
        ranks.sort_unstable();
        ranks.dedup();
        let summary = crate::text::capitalized(&summary);
        Self { kind, summary, advice: advice.into(), ranks, sites: sites.into_iter().collect(), details: Vec::new() }
    }

    /// Makes one finding of those that are about the same calls in the source, as in a job where every
    /// pair of neighbours has the same fault.
    pub fn merge(findings: Vec<Self>) -> Vec<Self> {
        let places = |finding: &Self| finding.sites.iter().map(|it| it.at.place(it.call.site)).collect::<BTreeSet<_>>();
        let merged = |mut alike: Vec<Self>| alike.remove(0).joined_by(alike);
        grouped(findings, |finding| (finding.kind, places(finding))).into_iter().map(merged).collect()
    }

    fn joined_by(mut self, others: Vec<Self>) -> Self {
        if others.is_empty() {
            return self;
        }
        let first_told = self.ranks.clone();
        for other in others {
            self.ranks.extend(other.ranks);
            self.sites.extend(other.sites);
        }
        self.ranks.sort_unstable();
        self.ranks.dedup();
        let mut seen = FxHashSet::default();
        self.sites.retain(|site| seen.insert((site.at.position, std::ptr::from_ref(site.call))));
        self.summary += &match self.ranks == first_told {
            true => " This happens more than once.".to_owned(),
            false => format!(" In all, this fault involves {}.", ranges::briefly(self.ranks.iter().map(|rank| rank.0))),
        };
        self
    }
}
