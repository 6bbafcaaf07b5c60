//! The orders in which the table can be sorted.

use std::cmp::Ordering;

use mpitask_report::gauges::Gauge;
use mpitask_report::overview::TaskRow;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Outliers,
    Rank,
    Function,
    Time,
    Rate,
    InMpi,
    Cpu,
    Memory,
}

impl Sort {
    const ALL: [Self; 8] =
        [Self::Outliers, Self::Rank, Self::Function, Self::Time, Self::Rate, Self::InMpi, Self::Cpu, Self::Memory];

    pub fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    /// The map shows the gauge that the table is sorted by, or else the ranks' states.
    pub fn next_on_map(self) -> Self {
        if self.gauge().is_some() { self.next() } else { Self::InMpi }
    }

    pub fn gauge(self) -> Option<Gauge> {
        Gauge::ALL.get((self as usize).checked_sub(Self::InMpi as usize)?).copied()
    }

    pub fn name(self) -> &'static str {
        self.gauge()
            .map_or_else(|| ["outliers first", "rank", "function", "time", "call rate"][self as usize], Gauge::name)
    }

    fn compare(self, a: &TaskRow, b: &TaskRow) -> Ordering {
        let descending = |a: Option<f32>, b: Option<f32>| b.unwrap_or(-1.0).total_cmp(&a.unwrap_or(-1.0));
        match self {
            Self::Outliers => a.fold.cmp(&b.fold),
            Self::Rank => a.task.at.rank().cmp(&b.task.at.rank()),
            Self::Function => a.function().cmp(b.function()),
            Self::Time => descending(a.seconds, b.seconds),
            Self::Rate => descending(a.calls_per_second, b.calls_per_second),
            Self::InMpi | Self::Cpu | Self::Memory => {
                let reading = |row: &TaskRow| row.readings[self.gauge()? as usize];
                descending(reading(a), reading(b))
            }
        }
    }
}

/// The positions of `entries` in each order.
pub fn orders(entries: &[TaskRow]) -> Vec<Vec<u32>> {
    let sorted = |mut order: Vec<u32>, sort: Sort| {
        order.sort_by(|a, b| sort.compare(&entries[*a as usize], &entries[*b as usize]));
        order
    };
    let by_rank = sorted((0..entries.len() as u32).collect(), Sort::Rank);
    Sort::ALL.map(|sort| sorted(by_rank.clone(), sort)).into()
}
