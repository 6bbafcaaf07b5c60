//! Counts of point-to-point messages. What one rank has sent minus what the other has received is the
//! message queue, on any MPI and any transport.

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::ids::{ObjectId, RecordedPeer, Tag};

/// One thread's count for one communicator, peer and direction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    pub comm: ObjectId,
    /// Tells apart the threads that use the same envelope.
    pub thread: u8,
    pub direction: Direction,
    pub peer: RecordedPeer,
    pub tags: Tags,
    /// The latest sends, oldest first. There may be gaps.
    pub runs: Vec<SendRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Direction {
    Sent,
    /// Counted when posted if source and tag are given, and when complete otherwise.
    Received,
    /// Receives that may or may not have taken a message, such as a wildcard that was freed.
    Doubtful,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tags {
    One {
        tag: Tag,
        messages: i64,
    },
    /// The tags in this [`bucket_of`] for which the thread had no room to count singly.
    Bucket {
        bucket: u8,
        sums: TagSums,
    },
}

/// A prime, so that neither consecutive nor round tags share a bucket.
const BUCKETS: i32 = 61;

pub fn bucket_of(tag: i32) -> u8 {
    tag.rem_euclid(BUCKETS) as u8
}

/// The number of some tags, their sum and the sum of their squares, all wrapping. The difference of two
/// describes just the unreceived messages, however many went before, and shows if they all have one tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TagSums(pub [i64; 3]);

impl TagSums {
    pub fn of(tag: i32) -> Self {
        Self([1, tag.into(), i64::from(tag).pow(2)])
    }

    pub fn add(&mut self, other: Self, times: i64) {
        self.0 = std::array::from_fn(|at| self.0[at].wrapping_add(other.0[at].wrapping_mul(times)));
    }

    pub fn messages(self) -> i64 {
        self.0[0]
    }

    pub fn only_tag(self) -> Option<i32> {
        let tag = i32::try_from(self.0[1].checked_div(self.messages())?).ok()?;
        let mut same = Self::default();
        same.add(Self::of(tag), self.messages());
        (same == self).then_some(tag)
    }
}

/// Consecutive sends of a channel that were made at one site with the same arguments.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SendRun {
    pub call: Call,
    /// How many messages the channel had before.
    pub first: i64,
    pub length: i64,
    /// The thread's serial number at the first send of the run.
    pub serial: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_name_a_tag_only_if_it_is_the_only_one() {
        let sums = |tags: &[i32]| {
            let mut sums = TagSums::default();
            tags.iter().for_each(|tag| sums.add(TagSums::of(*tag), 1));
            sums
        };
        assert_eq!(sums(&[i32::MAX; 9]).only_tag(), Some(i32::MAX));
        assert_eq!(sums(&[0, 61, 122]).only_tag(), None);
        assert_eq!(sums(&[]).only_tag(), None);
    }
}
