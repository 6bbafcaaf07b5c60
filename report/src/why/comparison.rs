//! A communicator's collectives as a table, with a column for each set of members that made the same calls.

use std::ops::RangeInclusive;

use mpitask_analysis::sources::Sources;
use mpitask_analysis::why::{CollectiveComparison, Disagreement, MemberSet, Participation};
use mpitask_analysis::{CallRef, Job, Located};

use super::rows::CallRow;
use crate::labels::{JobLabels, SourceLabels};
use crate::rank_phrase::RankPhrase;
use crate::text::{capitalized, counted, ordinal};

pub struct ComparisonTable<'a> {
    /// Such as `WORLD (4 ranks)`.
    pub title: String,
    /// Such as `members differ in the 3rd`.
    pub remark: String,
    pub disagreement: Option<Disagreement>,
    /// The collectives that have a row each.
    pub numbers: RangeInclusive<u64>,
    /// Each with its ranks as a title.
    pub columns: Vec<(String, Vec<ComparisonCell<'a>>)>,
    /// Says how many sets of members have no column, if any.
    pub left_out: Option<String>,
}

pub struct ComparisonCell<'a> {
    pub state: CellState,
    pub call: String,
    pub source: String,
    /// The first of the column's members.
    pub member: Located<'a>,
    /// The collective, or what the members do instead.
    pub call_ref: Option<CallRef<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CellState {
    Made,
    /// The first collective that the members have not entered.
    NotEntered,
    /// One that is forgotten, or lies further ahead.
    Unknown,
}

impl<'a> ComparisonTable<'a> {
    pub fn new(job: &Job, comparison: CollectiveComparison<'a>, sources: &dyn Sources) -> Self {
        let CollectiveComparison { comm, members, disagreement, numbers, sets, sets_left_out } = comparison;
        let column = |MemberSet { members, steps }: MemberSet<'a>| {
            let cells = steps.iter().map(|step| cell(job, members[0], step, sources)).collect();
            (RankPhrase::of(members).to_string(), cells)
        };
        Self {
            title: format!("{} ({})", capitalized(&job.comm_phrase(Some(comm))), counted(members, "rank")),
            remark: match disagreement {
                None => "members agree".to_owned(),
                Some(Disagreement::Differ(at)) => format!("members differ in the {}", ordinal(at)),
                Some(Disagreement::DifferedBefore(at)) => format!("members differed before the {}", ordinal(at)),
                Some(Disagreement::Missing(at)) => format!("not all have entered the {}", ordinal(at)),
            },
            disagreement,
            numbers,
            columns: sets.into_iter().map(column).collect(),
            left_out: (sets_left_out > 0)
                .then(|| format!("Left out: {} of members.", counted(sets_left_out, "more set"))),
        }
    }
}

fn cell<'a>(job: &Job, member: Located<'a>, step: &Participation<'a>, sources: &dyn Sources) -> ComparisonCell<'a> {
    let (state, call, call_ref) = match step {
        Participation::Made(calls) => (CellState::Made, CallRow::of(job, calls).words(), calls.first()),
        Participation::Forgotten => (CellState::Unknown, "no longer remembered".to_owned(), None),
        Participation::NotEntered(instead) if instead.is_empty() => (CellState::Unknown, String::new(), None),
        Participation::NotEntered(instead) => (CellState::NotEntered, "not entered".to_owned(), instead.first()),
    };
    let source = call_ref.map(|it| {
        let (place, when) =
            (sources.location(it.at.books(), it.call.site), if it.note.is_some() { "after" } else { "in" });
        if state == CellState::Made { place } else { format!("{when} {}, {place}", it.call.function.short_name()) }
    });
    ComparisonCell { state, call, source: source.unwrap_or_default(), member, call_ref: call_ref.copied() }
}
