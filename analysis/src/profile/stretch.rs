//! The stretches of a program in which ranks work, told by the calls on either side.

use rustc_hash::FxHashMap;

use super::lines::{CallLine, LineNumbers};
use super::rank_time::RankTime;

/// So many ranks tell a mean well enough.
const MOST_RANKS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stretch<Call> {
    /// After one call and before the next, if that is known.
    Between(Call, Option<Call>),
    /// In a call that reads or writes a file.
    Inside(Call),
}

impl<Call: Copy> Stretch<Call> {
    pub fn calls(self) -> impl Iterator<Item = Call> {
        let (first, second) = match self {
            Self::Between(first, second) => (first, second),
            Self::Inside(only) => (only, None),
        };
        [first].into_iter().chain(second)
    }
}

impl<'a> Stretch<CallLine<'a>> {
    /// Equal on all ranks for the same stretch.
    pub(super) fn key(self, numbers: &mut LineNumbers<'a, '_>) -> Stretch<u32> {
        match self {
            Self::Between(first, second) => Stretch::Between(numbers.of(first), second.map(|it| numbers.of(it))),
            Self::Inside(only) => Stretch::Inside(numbers.of(only)),
        }
    }
}

/// Each with its share of the rank's time.
pub fn stretches<'a>(rank: &RankTime<'a>) -> Vec<(Stretch<CallLine<'a>>, f64)> {
    let (mut all, line) = (Vec::new(), |origin| CallLine { at: rank.at, origin });
    for call in &rank.profile.calls {
        let (first, share) = (line(call.origin), rank.share(call.after));
        let weight: f64 = call.next.iter().map(|(_, samples)| *samples as f64).sum();
        let part =
            |(next, samples): &(_, u64)| (Stretch::Between(first, Some(line(*next))), share * *samples as f64 / weight);
        if weight > 0.0 {
            all.extend(call.next.iter().map(part));
        } else {
            all.push((Stretch::Between(first, None), share));
        }
        if call.origin.function.spec().uses_file_alone() {
            all.push((Stretch::Inside(first), rank.share(call.inside)));
        }
    }
    all
}

/// The mean share of each stretch among `some` of the ranks.
pub fn mean_shares<'a>(
    ranks: &[RankTime<'a>],
    some: &[usize],
    numbers: &mut LineNumbers<'a, '_>,
) -> FxHashMap<Stretch<u32>, f64> {
    let taken = some.iter().step_by(some.len().div_ceil(MOST_RANKS).max(1));
    let (count, mut shares) = (taken.len() as f64, FxHashMap::default());
    for (stretch, share) in taken.flat_map(|rank| stretches(&ranks[*rank])) {
        *shares.entry(stretch.key(numbers)).or_default() += share / count;
    }
    shares
}
