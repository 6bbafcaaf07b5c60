//! The orders in which the table can be sorted.

use std::cmp::Ordering;

use mpitask_report::overview::{Overview, TaskRow};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Outliers,
    Rank,
    Function,
    Time,
    Rate,
}

impl Sort {
    const ALL: [Self; 5] = [Self::Outliers, Self::Rank, Self::Function, Self::Time, Self::Rate];

    pub fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    pub fn name(self) -> &'static str {
        ["outliers first", "rank", "function", "time", "call rate"][self as usize]
    }

    fn compare(self, a: &TaskRow, b: &TaskRow) -> Ordering {
        let descending = |a: Option<f32>, b: Option<f32>| b.unwrap_or(-1.0).total_cmp(&a.unwrap_or(-1.0));
        match self {
            Self::Outliers => a.fold.cmp(&b.fold),
            Self::Rank => a.task.at.rank().cmp(&b.task.at.rank()),
            Self::Function => a.function().cmp(b.function()),
            Self::Time => descending(a.seconds, b.seconds),
            Self::Rate => descending(a.calls_per_second, b.calls_per_second),
        }
    }
}

/// The positions of a overview's entries in each order, and their ranks.
pub struct Orders {
    pub by_sort: [Vec<u32>; 5],
    pub ranks: Vec<u32>,
}

impl Orders {
    pub fn of(Overview { entries, .. }: &Overview) -> Self {
        let sorted = |mut order: Vec<u32>, sort: Sort| {
            order.sort_by(|a, b| sort.compare(&entries[*a as usize], &entries[*b as usize]));
            order
        };
        let by_rank = sorted((0..entries.len() as u32).collect(), Sort::Rank);
        let ranks = entries.iter().map(|entry| entry.task.at.rank().0).collect();
        Self { by_sort: Sort::ALL.map(|sort| sorted(by_rank.clone(), sort)), ranks }
    }
}
