//! Ordered groups of world ranks, stored as arithmetic runs so that large regular ones stay small.

use serde::{Deserialize, Serialize};

use crate::ids::{CommRank, WorldRank};

/// No job is larger, but a damaged record may claim to be.
const LARGEST: usize = 1 << 24;

/// The members of a communicator, in its order. A member is `None` if its world rank is unknown,
/// as when it belongs to another `MPI_COMM_WORLD`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Group {
    pub(crate) runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    pub first: Option<WorldRank>,
    pub step: i32,
    pub length: u32,
}

impl Run {
    pub fn nth(&self, offset: u32) -> Option<WorldRank> {
        let rank = i64::from(self.first?.0) + i64::from(self.step) * i64::from(offset);
        u32::try_from(rank).ok().map(WorldRank)
    }
}

impl Group {
    /// Ranks `0..size`, in order.
    pub fn world(size: u32) -> Self {
        Self { runs: vec![Run { first: Some(WorldRank(0)), step: 1, length: size }] }
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn size(&self) -> u32 {
        self.runs.iter().fold(0, |size, run| size.saturating_add(run.length))
    }

    pub fn world_rank(&self, rank: CommRank) -> Option<WorldRank> {
        let mut offset = rank.0;
        for run in &self.runs {
            match offset.checked_sub(run.length) {
                Some(rest) => offset = rest,
                None => return run.nth(offset),
            }
        }
        None
    }

    pub fn members(&self) -> impl Iterator<Item = Option<WorldRank>> + '_ {
        self.runs.iter().flat_map(|run| (0..run.length).map(|offset| run.nth(offset))).take(LARGEST)
    }

    pub fn contains(&self, rank: WorldRank) -> bool {
        self.runs.iter().any(|run| {
            let distance = i64::from(rank.0) - run.first.map_or(0, |first| i64::from(first.0));
            let offset = u32::try_from(distance.checked_div(run.step.into()).unwrap_or(0));
            offset.is_ok_and(|offset| offset < run.length && run.nth(offset) == Some(rank))
        })
    }

    pub fn has_unknown(&self) -> bool {
        self.runs.iter().any(|run| run.first.is_none())
    }

    /// Adds `by` to each world rank.
    pub fn shift(&mut self, by: u32) {
        self.runs.iter_mut().flat_map(|run| &mut run.first).for_each(|first| first.0 = first.0.saturating_add(by));
    }

    pub fn push(&mut self, member: Option<WorldRank>) {
        if let Some(run) = self.runs.last_mut() {
            if let (1, Some(first), Some(second)) = (run.length, run.first, member) {
                run.step = second.0.wrapping_sub(first.0) as i32;
            }
            if run.first.is_some() == member.is_some() && run.nth(run.length) == member {
                run.length += 1;
                return;
            }
        }
        self.runs.push(Run { first: member, step: 1, length: 1 });
    }

    pub fn push_run(&mut self, run: Run) {
        self.runs.push(run);
    }

    /// Adds `length` members whose world ranks are unknown.
    pub fn push_unknown(&mut self, length: u32) {
        if length > 0 {
            self.runs.push(Run { first: None, step: 1, length });
        }
    }
}

impl FromIterator<Option<WorldRank>> for Group {
    fn from_iter<I: IntoIterator<Item = Option<WorldRank>>>(members: I) -> Self {
        let mut group = Self::default();
        members.into_iter().for_each(|member| group.push(member));
        group
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_members_come_back_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let members: Vec<_> =
                (0..random.usize(..20)).map(|_| (random.u8(..5) > 0).then(|| WorldRank(random.u32(..6)))).collect();
            let group: Group = members.iter().copied().collect();
            assert_eq!(group.members().collect::<Vec<_>>(), members);
            for (rank, member) in (0..).zip(&members) {
                assert_eq!(group.world_rank(CommRank(rank)), *member);
            }
            assert_eq!(group.world_rank(CommRank(group.size())), None);
            assert!((0..7).map(WorldRank).all(|rank| group.contains(rank) == members.contains(&Some(rank))));
        }
    }

    #[test]
    fn a_strided_group_is_one_run() {
        let group: Group = (0..50_000).rev().map(|rank| Some(WorldRank(rank * 2))).collect();
        assert_eq!(group.runs().len(), 1);
    }
}
