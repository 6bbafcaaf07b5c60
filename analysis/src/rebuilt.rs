//! A group that is too large for a rank to look up, put together from what each member says of itself.

use mpitask_protocol::group::{Group, Run};
use mpitask_protocol::ids::{CommRank, WorldRank};

/// Runs of the members that were heard from, each with the rank of its first, in order.
#[derive(Default)]
pub struct Rebuilt(Vec<(u32, Run)>);

impl Rebuilt {
    pub fn of(mut members: Vec<(CommRank, WorldRank)>) -> Self {
        members.sort_by_key(|(rank, _)| *rank);
        members.dedup_by_key(|(rank, _)| *rank);
        let mut runs = Vec::new();
        for unbroken in members.chunk_by(|(a, _), (b, _)| b.0 - a.0 == 1) {
            let (group, mut first) =
                (Group::from_iter(unbroken.iter().map(|(_, member)| Some(*member))), unbroken[0].0.0);
            for run in group.runs() {
                runs.push((first, *run));
                first = first.saturating_add(run.length);
            }
        }
        Self(runs)
    }

    pub fn world_rank(&self, rank: CommRank) -> Option<WorldRank> {
        let (first, run) = self.0[..self.0.partition_point(|(first, _)| *first <= rank.0)].last()?;
        run.nth(Some(rank.0 - first).filter(|offset| *offset < run.length)?)
    }

    pub fn group(&self, size: u32) -> Group {
        let (mut group, mut next) = (Group::default(), 0);
        for (first, run) in self.0.iter().take_while(|(first, _)| *first < size) {
            let length = run.length.min(size - first);
            group.push_unknown(first - next);
            group.push_run(Run { length, ..*run });
            next = first + length;
        }
        group.push_unknown(size - next);
        group
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_that_were_not_heard_from_are_unknown() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let members: Vec<_> = (0..20).map(|_| (random.u8(..5) > 0).then(|| WorldRank(random.u32(..4)))).collect();
            let heard = (0..20).map(CommRank).zip(&members).filter_map(|(rank, member)| Some((rank, (*member)?)));
            let (rebuilt, size) = (Rebuilt::of(heard.collect()), random.usize(..=20));
            assert_eq!(Vec::from_iter(rebuilt.group(size as u32).members()), members[..size]);
            assert_eq!(Vec::from_iter((0..20).map(|rank| rebuilt.world_rank(CommRank(rank)))), members);
        }
    }
}
