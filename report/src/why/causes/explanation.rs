//! What is said of one finding.

use mpitask_analysis::Located;

use crate::rank_phrase::RankPhrase;
use crate::text::capitalized;

pub struct Explanation {
    /// One or more sentences.
    pub summary: String,
    /// A sentence that can follow `Fix:` or `Next:`.
    pub advice: String,
    /// Lines of evidence other than calls.
    pub details: Vec<String>,
}

impl Explanation {
    pub(super) fn new(summary: impl AsRef<str>, advice: impl Into<String>) -> Self {
        Self { summary: capitalized(summary.as_ref()), advice: advice.into(), details: Vec::new() }
    }
}

/// What some stuck or finished ranks are doing instead, such as `is in MPI_Barrier`.
pub(super) fn doing_instead(ranks: &[Located]) -> String {
    let subject = RankPhrase::of(ranks.iter().copied());
    let current = |at: &Located| at.books().current_calls().next().map(|it| it.function);
    match ranks.first().map(current).filter(|first| ranks.iter().all(|at| current(at) == *first)) {
        Some(Some(function)) if function.spec().polls() => {
            format!("{} with {}", subject.pick("polls", "poll"), function.name())
        }
        Some(Some(function)) => format!("{} in {}", subject.pick("is", "are"), function.name()),
        Some(None) => format!("{} finalized", subject.pick("has", "have")),
        None => format!("{} elsewhere", subject.pick("is", "are")),
    }
}
