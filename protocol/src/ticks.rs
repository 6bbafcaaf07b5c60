//! When daemons sample their ranks for a profile.
//!
//! The wall clock is cut into *ticks*, and each tick is sampled once, at a pseudo-random moment. So a regular loop cannot keep in
//! step with the samples, and all nodes look at the same instants without talking to one another. Saved files rely on these rules.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const TICK: Duration = Duration::from_millis(20);
/// A daemon wakes so long after an instant, and then holds up a rank. By then the instant has passed on all hosts whose clocks
/// are up to this much behind.
pub const WAKING_DELAY: Duration = Duration::from_micros(250);
/// Little work fits between polls that come so often. A loop in Python is still faster.
pub const QUICK_POLL: Duration = Duration::from_micros(10);
/// A block of this level is longer than any job.
pub const HIGHEST_LEVEL: u8 = 40;

const TICK_NANOS: u64 = TICK.as_nanos() as u64;

fn scramble(number: u64) -> u64 {
    let fold = |it: u64| (it ^ it >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    fold(fold(fold(number))) >> 32
}

/// A *block* of a level is two blocks of the level below, and one of level 0 is a tick. This half stands for the whole.
fn chosen_half(level: u8, block: u64) -> u64 {
    scramble(block ^ u64::from(level) << 56) & 1
}

/// The block of level `lower` that stands for `block`.
fn descend(level: u8, block: u64, lower: u8) -> u64 {
    (lower..level).rev().fold(block, |block, below| block.wrapping_mul(2) | chosen_half(below + 1, block))
}

/// For one who samples one tick in each block of `level`: the first after `now`, and its moment. Times are since 1970.
pub fn next_sample(level: u8, now: Duration) -> (u64, Duration) {
    let sample = |block| {
        let tick = descend(level, block, 0);
        (tick, Duration::from_nanos(tick * TICK_NANOS + scramble(tick) % TICK_NANOS))
    };
    let block = (now.as_nanos() as u64 / TICK_NANOS) >> level;
    Some(sample(block)).filter(|(_, moment)| *moment > now).unwrap_or_else(|| sample(block + 1))
}

/// A value for each of some consecutive blocks. The default value says that the block was not sampled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series<T> {
    pub level: u8,
    pub first: u64,
    pub values: Vec<T>,
}

impl<T: Copy + Default> Series<T> {
    pub fn get(&self, block: u64) -> T {
        let position = block.checked_sub(self.first).and_then(|position| usize::try_from(position).ok());
        position.and_then(|position| self.values.get(position)).copied().unwrap_or_default()
    }

    /// The blocks of `level` that the series reaches into. Empty if that level is finer than its own.
    pub fn blocks(&self, level: u8) -> Range<u64> {
        let last = (self.values.len() as u64).checked_sub(1).and_then(|steps| self.first.checked_add(steps));
        match last.zip(level.checked_sub(self.level).filter(|_| level <= HIGHEST_LEVEL)) {
            Some((last, shift)) => self.first >> shift..(last >> shift).saturating_add(1),
            None => 0..0,
        }
    }

    /// What was seen at the instant that stands for `block` of `level`.
    pub fn at_instant(&self, level: u8, block: u64) -> T {
        if level < self.level { T::default() } else { self.get(descend(level, block, self.level)) }
    }

    /// Keeps `value` if its tick stands for a block, and says so. Past `most` blocks, every second one is dropped.
    pub fn add_instant(&mut self, tick: u64, most: usize, value: T) -> bool {
        self.extend_to(tick, most, |level, block, halves| halves[chosen_half(level, block) as usize]);
        let is_chosen = descend(self.level, tick >> self.level, 0) == tick;
        self.slot(tick).filter(|_| is_chosen).map(|slot| *slot = value).is_some()
    }

    /// Adds `value` to its tick's block. Past `most` blocks, pairs are summed.
    pub fn add_to_sum(&mut self, tick: u64, most: usize, value: T, sum: impl Fn(T, T) -> T) {
        self.extend_to(tick, most, |_, _, [first, second]| sum(first, second));
        self.slot(tick).into_iter().for_each(|slot| *slot = sum(*slot, value));
    }

    /// `None` if the clock has been set back to before the first block.
    fn slot(&mut self, tick: u64) -> Option<&mut T> {
        self.values.get_mut((tick >> self.level).checked_sub(self.first)? as usize)
    }

    fn extend_to(&mut self, tick: u64, most: usize, merge: impl Fn(u8, u64, [T; 2]) -> T) {
        if self.values.is_empty() {
            self.first = tick >> self.level;
        }
        let needed = |this: &Self| ((tick >> this.level) + 1).saturating_sub(this.first);
        while needed(self) > most as u64 {
            let (level, blocks) = (self.level + 1, self.blocks(self.level + 1));
            let merged = |block| merge(level, block, [self.get(2 * block), self.get(2 * block + 1)]);
            *self = Self { level, first: blocks.start, values: blocks.map(merged).collect() };
        }
        self.values.resize(self.values.len().max(needed(self) as usize), T::default());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::from_secs(1_800_000_000);

    fn samples(level: u8) -> impl Iterator<Item = (u64, Duration)> {
        std::iter::successors(Some(next_sample(level, START)), move |(_, moment)| Some(next_sample(level, *moment)))
    }

    #[test]
    fn no_period_keeps_in_step_with_the_samples() {
        for period in [1, 5, 10, 20, 40, 60, 100].map(Duration::from_millis) {
            let is_early =
                |(_, moment): &(u64, Duration)| moment.as_nanos() % period.as_nanos() < period.as_nanos() / 4;
            let early = samples(0).take(4000).filter(is_early).count();
            assert!((920..1080).contains(&early), "{period:?}: {early}");
        }
    }

    #[test]
    fn one_who_samples_seldom_looks_at_instants_that_all_others_look_at() {
        let every: Vec<_> = samples(0).take(900).collect();
        assert!(samples(3).take(100).all(|sample| every.contains(&sample)));
    }

    #[test]
    fn series_that_were_thinned_unequally_still_share_their_instants() {
        let series = |level, most| {
            let mut series = Series { level, ..Series::default() };
            let ticks = samples(level).map(|(tick, _)| tick).take(5000 >> level);
            ticks.for_each(|tick| _ = series.add_instant(tick, most, tick));
            series
        };
        let (fine, coarse) = (series(0, 512), series(1, 64));
        assert!((256..=512).contains(&fine.values.len()) && (32..=64).contains(&coarse.values.len()));
        let inner = coarse.blocks(coarse.level).skip(1).take(coarse.values.len() - 2);
        assert!(inner.into_iter().all(|at| coarse.get(at) > 0 && fine.at_instant(coarse.level, at) == coarse.get(at)));
    }

    #[test]
    fn sums_stay_whole_and_bounded_when_the_clock_leaps() {
        let mut series = Series::<u32>::default();
        for tick in (1000..3000).chain([1 << 36]).chain(3000..3100) {
            series.add_to_sum(tick, 64, 1, |a, b| a + b);
        }
        assert!(series.values.len() <= 64);
        assert_eq!(series.values.iter().sum::<u32>(), 2101);
    }
}
