//! What a diagnosis says: findings, and the calls that they point to.

use std::collections::BTreeSet;

use mpitask_protocol::calls::Function;
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::snapshot::Call;
use rustc_hash::{FxHashMap, FxHashSet};
use strum::IntoStaticStr;

use crate::job::{Located, Place};
use crate::ranges;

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

/// A call to look at.
#[derive(Clone, Copy)]
pub struct Mention<'a> {
    pub at: Located<'a>,
    pub call: &'a Call,
    /// Such as `returned`, if the rank is not simply waiting in it.
    pub remark: Option<&'static str>,
}

impl<'a> Mention<'a> {
    pub fn new(at: Located<'a>, call: &'a Call) -> Self {
        Self { at, call, remark: None }
    }

    pub fn noting(self, remark: &'static str) -> Self {
        Self { remark: Some(remark), ..self }
    }

    /// The call that `at` is in, or else the last that it made.
    pub fn latest(at: Located<'a>) -> Option<Self> {
        let threads = &at.books().threads;
        let current = threads.iter().flat_map(|thread| thread.activity.calls()).next().map(|call| Self::new(at, call));
        let recent = threads.iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds));
        current.or_else(|| Some(Self::new(at, &recent?.history.last()?.call).noting("its last call")))
    }

    pub fn communicator(&self) -> Option<&'a Communicator> {
        self.at.books().communicator(self.call)
    }

    /// Equal for the same call in the source, on any rank.
    pub fn key(&self) -> (Function, Place<'a>, Option<&'static str>) {
        (self.call.function, self.at.place(self.call.site), self.remark)
    }
}

/// Such as `rank 3` or `ranks 0-2`, with the forms of a verb that go with either.
pub struct Subject {
    text: String,
    is_one: bool,
}

impl Subject {
    pub fn of<'a>(processes: impl IntoIterator<Item = Located<'a>>) -> Self {
        Self::of_ranks(processes.into_iter().map(|at| at.rank().0))
    }

    pub fn of_ranks(ranks: impl IntoIterator<Item = u32>) -> Self {
        let text = ranges::briefly(ranks);
        Self { is_one: text.starts_with("rank "), text }
    }

    pub fn is_one(&self) -> bool {
        self.is_one
    }

    pub fn does(&self, one: &str, several: &str) -> String {
        format!("{} {}", self.text, self.pick(one, several))
    }

    pub fn pick<'w>(&self, one: &'w str, several: &'w str) -> &'w str {
        if self.is_one { one } else { several }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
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
        let (mut positions, mut groups) = (FxHashMap::default(), Vec::<(Self, Vec<Self>)>::new());
        for finding in findings {
            let places: BTreeSet<_> = finding.sites.iter().map(|site| site.at.place(site.call.site)).collect();
            let position = *positions.entry((finding.kind, places)).or_insert(groups.len());
            match groups.get_mut(position) {
                Some((_, others)) => others.push(finding),
                None => groups.push((finding, Vec::new())),
            }
        }
        groups.into_iter().map(|(first, others)| first.joined_by(others)).collect()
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
