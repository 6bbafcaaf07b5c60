//! Ranks as the subject of a sentence.

use itertools::Itertools;
use mpitask_analysis::{CallRef, Job, Located, RankRef, grouped};
use mpitask_protocol::ids::{JobId, WorldRank};

use crate::labels::world_suffix;
use crate::ranges;

/// Such as `rank 3` or `ranks 0-2`, with the forms of a verb that go with either.
pub struct RankPhrase {
    text: String,
    is_one: bool,
}

impl RankPhrase {
    pub fn of<'a>(processes: impl IntoIterator<Item = Located<'a>>) -> Self {
        let mut processes = processes.into_iter().peekable();
        let job = processes.peek().map_or(JobId(0), |at| at.job());
        Self::in_worlds(job, processes.map(|at| at.in_own_world()))
    }

    /// `ranks` are numbered as in `job`, which may be several joined worlds.
    pub fn in_job(job: &Job, ranks: impl IntoIterator<Item = WorldRank>) -> Self {
        Self::in_worlds(job.id, ranks.into_iter().map(|rank| job.in_own_world(rank)))
    }

    fn in_worlds(job: JobId, ranks: impl Iterator<Item = RankRef>) -> Self {
        let of_world = |ranks: Vec<RankRef>| {
            let phrase = Self::of_ranks(ranks.iter().map(|it| it.rank.0));
            Self { text: phrase.text + &world_suffix(job, ranks[0].job), ..phrase }
        };
        let phrases = grouped(ranks, |rank| rank.job).into_iter().map(of_world);
        let both = |a: Self, b: Self| Self { text: format!("{a} and {b}"), is_one: false };
        phrases.reduce(both).unwrap_or_else(|| Self::of_ranks([]))
    }

    /// The ranks that made `calls`.
    pub fn of_calls(calls: &[CallRef]) -> Self {
        Self::of(calls.iter().map(|call| call.at))
    }

    pub fn of_ranks(ranks: impl IntoIterator<Item = u32>) -> Self {
        let ranks: Vec<u32> = ranks.into_iter().collect();
        Self { is_one: ranks.iter().all_equal_value().is_ok(), text: ranges::briefly(ranks) }
    }

    pub fn does(&self, one: &str, several: &str) -> String {
        format!("{} {}", self.text, self.pick(one, several))
    }

    pub fn pick<'w>(&self, one: &'w str, several: &'w str) -> &'w str {
        if self.is_one { one } else { several }
    }
}

impl std::fmt::Display for RankPhrase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}
