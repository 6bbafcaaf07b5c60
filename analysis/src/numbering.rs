//! Short numbers for the communicators and datatypes that have no name.
//!
//! A number comes from the object's id, so it is the same on every rank, in every view and from one
//! moment to the next. Only if two objects in one snapshot want the same does one of them move on.

use std::collections::{BTreeMap, BTreeSet};

/// From 2, as in LAM, and short enough for the COMM column with its star.
const NUMBERS: std::ops::Range<u64> = 2..1000;

#[derive(Default)]
pub struct Numbering(BTreeMap<u64, u64>);

impl Numbering {
    pub fn new(ids: impl IntoIterator<Item = u64>) -> Self {
        let mut taken = BTreeSet::new();
        let mut spare = NUMBERS.start..;
        let number = |id: u64| {
            let wanted = NUMBERS.start + id % (NUMBERS.end - NUMBERS.start);
            let mut candidates = std::iter::once(wanted).chain(spare.by_ref());
            (id, candidates.find(|number| taken.insert(*number)).unwrap_or(0))
        };
        Self(ids.into_iter().collect::<BTreeSet<_>>().into_iter().map(number).collect())
    }

    pub fn of(&self, id: u64) -> Option<u64> {
        self.0.get(&id).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_objects_never_share_a_number() {
        let ids = || (0..3000).map(|id| id * 998);
        let numbers = Numbering::new(ids());
        assert_eq!(ids().map(|id| numbers.of(id)).collect::<BTreeSet<_>>().len(), 3000);
    }

    #[test]
    fn a_number_does_not_depend_on_what_else_is_shown() {
        assert_eq!(Numbering::new([40]).of(40), Numbering::new([7, 40, 41]).of(40));
    }
}
