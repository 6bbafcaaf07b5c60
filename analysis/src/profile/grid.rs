//! One time axis for all ranks, whose daemons may have cut time differently.

use std::ops::Range;

use mpitask_protocol::ticks::{HIGHEST_LEVEL, Series, TICK};

use super::rank_time::RankTime;

const MOST_COLUMNS: u64 = 128;

/// Each column is a block of ticks.
#[derive(Clone)]
pub struct TimeGrid {
    pub(super) level: u8,
    pub(super) blocks: Range<u64>,
}

impl TimeGrid {
    pub(super) fn of(ranks: &[RankTime]) -> Self {
        Self::around(ranks.iter().map(|rank| &rank.profile.timeline), MOST_COLUMNS)
    }

    /// The finest that is no finer than any of `series`, and has at most `most` columns.
    pub(super) fn around<'s, T: Copy + Default + 's>(
        series: impl Iterator<Item = &'s Series<T>> + Clone,
        most: u64,
    ) -> Self {
        let mut level = series.clone().map(|it| it.level).filter(|level| *level <= HIGHEST_LEVEL).max().unwrap_or(0);
        let spans = series.map(|it| it.blocks(level)).filter(|blocks| !blocks.is_empty());
        let mut blocks = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        while blocks.end - blocks.start > most && level < HIGHEST_LEVEL {
            (level, blocks) = (level + 1, blocks.start / 2..blocks.end.div_ceil(2));
        }
        Self { level, blocks: blocks.start.max(blocks.end.saturating_sub(most))..blocks.end }
    }

    pub fn columns(&self) -> usize {
        (self.blocks.end - self.blocks.start) as usize
    }

    pub fn seconds_per_column(&self) -> f64 {
        TICK.as_secs_f64() * (1u64 << self.level) as f64
    }

    /// For each column, the sum of these ranks' shares of time at work, and how many of them were sampled in it.
    pub fn column_sums<'r>(&self, ranks: impl IntoIterator<Item = &'r RankTime<'r>>) -> Vec<(f64, f64)> {
        let mut columns = vec![(0.0, 0.0); self.columns()];
        for rank in ranks {
            let sampled = columns.iter_mut().zip(self.row(rank)).filter_map(|(column, share)| Some((column, share?)));
            sampled.for_each(|((sum, count), share)| (*sum, *count) = (*sum + share, *count + 1.0));
        }
        columns
    }

    /// The share of each column that `rank` has worked for, where it was sampled.
    pub fn row(&self, rank: &RankTime) -> Vec<Option<f64>> {
        let (timeline, mut sums) = (&rank.profile.timeline, vec![(0u32, 0u32); self.columns()]);
        let shift = self.level.saturating_sub(timeline.level);
        for (block, percent) in timeline.blocks(timeline.level).zip(&timeline.values).filter(|(_, it)| **it > 0) {
            if let Some((sum, count)) = sums.get_mut((block >> shift).wrapping_sub(self.blocks.start) as usize) {
                (*sum, *count) = (sum.saturating_add(u32::from(*percent - 1).min(100)), *count + 1);
            }
        }
        sums.into_iter().map(|(sum, count)| (count > 0).then(|| f64::from(sum) / f64::from(count) / 100.0)).collect()
    }
}
