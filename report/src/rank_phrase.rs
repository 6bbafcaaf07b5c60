//! Ranks as the subject of a sentence.

use itertools::Itertools;
use mpitask_analysis::{CallRef, Located};

use crate::ranges;

/// Such as `rank 3` or `ranks 0-2`, with the forms of a verb that go with either.
pub struct RankPhrase {
    text: String,
    is_one: bool,
}

impl RankPhrase {
    pub fn of<'a>(processes: impl IntoIterator<Item = Located<'a>>) -> Self {
        Self::of_ranks(processes.into_iter().map(|at| at.rank().0))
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
