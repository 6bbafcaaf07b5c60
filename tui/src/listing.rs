//! The rows of the table and the timeline: the overview, filtered, sorted and folded.

use std::collections::BTreeSet;

use crate::filter::Filter;
use crate::fold_members::FoldMembers;
use crate::sample::SampleAnalysis;
use crate::sort::Sort;

const NONE: u32 = u32::MAX;

/// The user's choices, which last from one sample to the next.
#[derive(Default)]
pub struct Arrangement {
    pub filter: Filter,
    pub sort: Sort,
    pub is_reversed: bool,
    /// No rows are folded.
    pub is_flat: bool,
    /// The ids of the folds whose members are listed.
    pub opened: BTreeSet<u64>,
}

/// Positions in the overview.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListingRow {
    Fold(u32),
    Single(u32),
    /// Under its fold.
    Member(u32),
}

pub struct Listing {
    pub rows: Vec<ListingRow>,
    /// For each fold that has a row, its first member.
    leads: Vec<u32>,
}

impl Listing {
    pub fn new(analysis: &SampleAnalysis, arrangement: &Arrangement, passes: &[bool], folds: &[FoldMembers]) -> Self {
        let order = analysis.index.order(arrangement.sort).iter().copied().filter(|entry| passes[*entry as usize]);
        match arrangement.is_reversed {
            true => Self::of(order.rev(), analysis, arrangement, folds),
            false => Self::of(order, analysis, arrangement, folds),
        }
    }

    fn of(
        order: impl Iterator<Item = u32> + Clone,
        SampleAnalysis { overview, index, .. }: &SampleAnalysis,
        arrangement: &Arrangement,
        folds: &[FoldMembers],
    ) -> Self {
        if arrangement.is_flat {
            let mut rows = Vec::with_capacity(folds.iter().map(|fold| fold.count).sum());
            rows.extend(order.map(ListingRow::Single));
            return Self { rows, leads: Vec::new() };
        }
        let is_open = |fold: usize| folds[fold].count > 1 && arrangement.opened.contains(&overview.folds[fold].id);
        // For each fold, where its next member goes among the rows.
        let (mut leads, mut next, mut rows) = (vec![NONE; folds.len()], vec![NONE; folds.len()], Vec::new());
        let mut awaited: usize =
            (0..folds.len()).map(|it| if is_open(it) { folds[it].count } else { folds[it].count.min(1) }).sum();
        rows.reserve(awaited + folds.len());
        for entry in order {
            if awaited == 0 {
                break;
            }
            let fold = index.folds[entry as usize] as usize;
            if leads[fold] == NONE {
                leads[fold] = entry;
                rows.push(if folds[fold].count == 1 {
                    ListingRow::Single(entry)
                } else {
                    ListingRow::Fold(fold as u32)
                });
                if is_open(fold) {
                    next[fold] = rows.len() as u32;
                    rows.resize(rows.len() + folds[fold].count, ListingRow::Member(entry));
                } else {
                    awaited -= 1;
                }
            }
            if next[fold] != NONE {
                rows[next[fold] as usize] = ListingRow::Member(entry);
                (next[fold], awaited) = (next[fold] + 1, awaited - 1);
            }
        }
        Self { rows, leads }
    }

    /// The entry of a row, or its first.
    pub fn lead(&self, row: ListingRow) -> usize {
        match row {
            ListingRow::Fold(fold) => self.leads[fold as usize] as usize,
            ListingRow::Single(entry) | ListingRow::Member(entry) => entry as usize,
        }
    }

    /// The line that shows `entry` of `fold`: its own if it has one, unless `prefers_fold`.
    pub fn line_of(&self, entry: u32, fold: u32, prefers_fold: bool) -> Option<usize> {
        let own = || {
            self.rows
                .iter()
                .position(|row| matches!(row, ListingRow::Single(it) | ListingRow::Member(it) if *it == entry))
        };
        let folded = || self.rows.iter().position(|row| *row == ListingRow::Fold(fold));
        if prefers_fold { folded().or_else(own) } else { own().or_else(folded) }
    }
}
