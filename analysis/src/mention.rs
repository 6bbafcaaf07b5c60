//! How a sentence or a table refers to calls and to ranks.

use itertools::Itertools;
use mpitask_protocol::calls::Function;
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::snapshot::Call;

use crate::job::{Located, Place};
use crate::ranges;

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
        let ranks: Vec<u32> = ranks.into_iter().collect();
        Self { is_one: ranks.iter().all_equal_value().is_ok(), text: ranges::briefly(ranks) }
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
