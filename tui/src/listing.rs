//! The rows of the table and the timeline: the overview, filtered, sorted and folded.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use mpitask_report::gauges::Readings;
use mpitask_report::overview::Overview;
use mpitask_report::ranges;

use crate::filter::Filter;
use crate::sort::{Orders, Sort};

/// More ranges than this fit no column.
const MOST_RANGES: usize = 12;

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

/// The members of a fold that pass the filter.
#[derive(Clone, Default)]
pub struct FoldMembers {
    pub entries: Vec<u32>,
    /// The first few.
    ranks: Vec<RangeInclusive<u32>>,
    /// Some rank has several of the entries.
    pub has_threads: bool,
    /// The least.
    pub seconds: Option<f32>,
    /// The means.
    pub calls_per_second: Option<f32>,
    pub readings: Readings,
}

impl FoldMembers {
    pub fn ranks(&self) -> String {
        ranges::list(&self.ranks) + if self.ranks.len() > MOST_RANGES { ",…" } else { "" }
    }
}

pub struct Listing {
    pub rows: Vec<ListingRow>,
    /// For each fold of the overview.
    pub folds: Vec<FoldMembers>,
}

impl Listing {
    pub fn new(
        overview: &Overview,
        Orders { by_sort, ranks }: &Orders,
        arrangement: &Arrangement,
        passes: &[bool],
    ) -> Self {
        let passing = |sort: Sort| by_sort[sort as usize].iter().copied().filter(|entry| passes[*entry as usize]);
        let mut order: Vec<u32> = passing(arrangement.sort).collect();
        if arrangement.is_reversed {
            order.reverse();
        }
        if arrangement.is_flat {
            return Self { rows: order.into_iter().map(ListingRow::Single).collect(), folds: Vec::new() };
        }

        let (mut folds, mut appearance) = (vec![FoldMembers::default(); overview.folds.len()], Vec::new());
        for position in order {
            let entry = &overview.entries[position as usize];
            let members = &mut folds[entry.fold as usize];
            appearance.extend(members.entries.is_empty().then_some(entry.fold));
            members.entries.push(position);
            members.seconds = members.seconds.into_iter().chain(entry.seconds).reduce(f32::min);
            let (means, count) = (members.readings.iter_mut().zip(entry.readings), members.entries.len() as f32);
            for (mean, value) in means.chain([(&mut members.calls_per_second, entry.calls_per_second)]) {
                *mean = value.map(|value| mean.map_or(value, |mean| mean + (value - mean) / count)).or(*mean);
            }
        }
        for position in passing(Sort::Rank).map(|position| position as usize) {
            let (rank, members) = (ranks[position], &mut folds[overview.entries[position].fold as usize]);
            members.has_threads |= members.ranks.last().is_some_and(|last| *last.end() == rank);
            let listed = &mut members.ranks;
            let has_room = listed.len() <= MOST_RANGES;
            match listed.last_mut() {
                Some(last) if rank - last.end() <= 1 => *last = *last.start()..=rank,
                _ => listed.extend(has_room.then_some(rank..=rank)),
            }
        }

        let mut rows = Vec::new();
        for fold in appearance {
            let entries = &folds[fold as usize].entries;
            rows.push(if let [only] = entries[..] { ListingRow::Single(only) } else { ListingRow::Fold(fold) });
            if entries.len() > 1 && arrangement.opened.contains(&overview.folds[fold as usize].id) {
                rows.extend(entries.iter().copied().map(ListingRow::Member));
            }
        }
        Self { rows, folds }
    }

    /// The entry of a row, or its first.
    pub fn lead(&self, row: ListingRow) -> usize {
        match row {
            ListingRow::Fold(fold) => self.folds[fold as usize].entries[0] as usize,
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
