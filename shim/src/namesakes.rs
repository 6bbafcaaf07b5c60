//! Numbers the communicators whose members have no common parent to count by, such as those of
//! `MPI_Comm_create_group`. Calls with the same groups and tag are made in one order by all members.

use mpitask_protocol::fingerprint;
use rustc_hash::FxHashMap;

/// So many combinations of groups and tag are remembered, in about 2 MB.
const CAPACITY: usize = 1 << 16;

pub struct Namesakes {
    capacity: usize,
    /// How many have been made, by groups and tag.
    made: FxHashMap<u64, u64>,
    /// By tag, while any call with it has not returned.
    underway: FxHashMap<u64, Underway>,
    /// How many have been made that have this process alone.
    solitary: u64,
}

#[derive(Default)]
struct Underway {
    calls: u32,
    have_overlapped: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct NamesakeNumber {
    pub value: u64,
    pub is_first: bool,
    /// The other members may have arrived at another number.
    pub is_guessed: bool,
}

impl Namesakes {
    pub fn new(limit: Option<u32>) -> Self {
        let capacity = limit.map_or(CAPACITY, |limit| CAPACITY.min(limit as usize));
        Self { capacity, made: FxHashMap::default(), underway: FxHashMap::default(), solitary: 0 }
    }

    pub fn begin(&mut self, tag: u64) {
        let underway = self.underway.entry(tag).or_default();
        underway.have_overlapped |= underway.calls > 0;
        underway.calls += 1;
    }

    /// Says whether another thread was in a call with this tag meanwhile. The two may then return in any order.
    pub fn end(&mut self, tag: u64) -> bool {
        let Some(underway) = self.underway.get_mut(&tag) else { return false };
        underway.calls -= 1;
        let have_overlapped = underway.have_overlapped;
        if underway.calls == 0 {
            self.underway.remove(&tag);
        }
        have_overlapped
    }

    pub fn next(&mut self, groups: u64, tag: u64) -> NamesakeNumber {
        let key = fingerprint((groups, tag));
        let has_room = self.made.len() < self.capacity || self.made.contains_key(&key);
        // One that is not remembered is most likely the first of its kind.
        let count = if has_room { *self.made.entry(key).and_modify(|count| *count += 1).or_insert(1) } else { 1 };
        NamesakeNumber { value: fingerprint((key, count)), is_first: count == 1, is_guessed: !has_room }
    }

    /// No other process has to agree on a communicator of one, so its number takes no room.
    pub fn next_solitary(&mut self) -> NamesakeNumber {
        self.solitary += 1;
        NamesakeNumber { value: self.solitary, is_first: true, is_guessed: false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_with_a_full_table_agrees_on_a_new_one_and_doubts_it() {
        let (mut full, mut empty) = (Namesakes::new(Some(2)), Namesakes::new(Some(2)));
        let earlier = [full.next(1, 0), full.next(1, 1)];
        let (guessed, known) = (full.next(2, 0), empty.next(2, 0));
        assert_eq!((guessed.value, guessed.is_guessed, known.is_guessed), (known.value, true, false));
        let again = full.next(1, 0);
        assert!(!again.is_guessed && earlier.iter().all(|number| number.value != again.value));
    }

    #[test]
    fn both_of_two_overlapping_calls_learn_of_it() {
        let mut namesakes = Namesakes::new(None);
        [7, 7, 8].into_iter().for_each(|tag| namesakes.begin(tag));
        assert_eq!([7, 8, 7].map(|tag| namesakes.end(tag)), [true, false, true]);
        namesakes.begin(7);
        assert!(!namesakes.end(7));
    }
}
