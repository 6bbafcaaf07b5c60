//! What the row of a fold says of those of its members that pass the filter.

use std::ops::{Range, RangeInclusive};

use mpitask_report::gauges::Readings;
use mpitask_report::ranges;

use crate::index::Figures;
use crate::sample::SampleAnalysis;

/// More ranges than this fit no column.
const MOST_RANGES: usize = 12;
const MOST_EXAMPLES: usize = 32;

#[derive(Clone, Default)]
pub struct FoldMembers {
    pub count: usize,
    /// Some of the entries, evenly spread.
    pub examples: Vec<u32>,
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

/// What is known of one fold's figures.
#[derive(Clone, Copy)]
struct Sums {
    least_seconds: f32,
    totals: [f64; 4],
    counts: [u32; 4],
}

impl Sums {
    fn add(&mut self, figures: &[Figures]) {
        // In single precision, four at a time. Over so few, the rounding does not show.
        for block in figures.chunks(1024) {
            let (mut least, mut totals, mut counts) = (self.least_seconds, [0f32; 4], self.counts);
            for [seconds, others @ ..] in block {
                least = if *seconds < least { *seconds } else { least };
                totals = std::array::from_fn(|at| totals[at] + if others[at].is_nan() { 0.0 } else { others[at] });
                counts = std::array::from_fn(|at| counts[at] + u32::from(!others[at].is_nan()));
            }
            let totals = std::array::from_fn(|at| self.totals[at] + f64::from(totals[at]));
            *self = Self { least_seconds: least, totals, counts };
        }
    }
}

impl FoldMembers {
    pub fn of_each(SampleAnalysis { overview, index, .. }: &SampleAnalysis, passes: &[bool]) -> Vec<Self> {
        let mut folds = vec![Self::default(); overview.folds.len()];
        let mut sums = vec![Sums { least_seconds: f32::INFINITY, totals: [0.0; 4], counts: [0; 4] }; folds.len()];
        let passing = || {
            let pieces = index.runs.iter().flat_map(|run| {
                let mut start = run.start as usize;
                passes[start..run.end as usize].chunk_by(|a, b| a == b).map(move |alike| {
                    start += alike.len();
                    start - alike.len()..start
                })
            });
            pieces.filter(|piece| passes[piece.start]).map(|piece| (index.folds[piece.start] as usize, piece))
        };
        for (fold, entries) in passing() {
            sums[fold].add(&index.figures[entries.clone()]);
            folds[fold].add(index.ranks[entries.start]..=index.ranks[entries.end - 1], entries);
        }
        for (members, Sums { least_seconds, totals, counts }) in folds.iter_mut().zip(sums) {
            let [calls_per_second, readings @ ..]: [_; 4] =
                std::array::from_fn(|at| (counts[at] > 0).then(|| (totals[at] / f64::from(counts[at])) as f32));
            (members.calls_per_second, members.readings) = (calls_per_second, readings);
            members.seconds = least_seconds.is_finite().then_some(least_seconds);
        }
        folds
    }

    /// In order of rank.
    fn add(&mut self, ranks: RangeInclusive<u32>, entries: Range<usize>) {
        self.has_threads |= self.ranks.last().is_some_and(|last| last.end() == ranks.start());
        let has_room = self.ranks.len() <= MOST_RANGES;
        match self.ranks.last_mut() {
            Some(last) if ranks.start() - last.end() <= 1 => *last = *last.start()..=*ranks.end(),
            _ => self.ranks.extend(has_room.then_some(ranks)),
        }
        // Every other example goes whenever they have become too many.
        let step = |count: usize| count.div_ceil(MOST_EXAMPLES).next_power_of_two();
        let (before, after) = (self.count, self.count + entries.len());
        if step(after) > step(before) {
            self.examples = self.examples.iter().copied().step_by(step(after) / step(before)).collect();
        }
        let skipped = before.next_multiple_of(step(after)) - before;
        self.examples.extend(entries.skip(skipped).step_by(step(after)).map(|entry| entry as u32));
        self.count = after;
    }

    pub fn ranks(&self) -> String {
        ranges::list(&self.ranks) + if self.ranks.len() > MOST_RANGES { ",…" } else { "" }
    }
}
