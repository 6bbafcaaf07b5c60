//! What a client asks.

use serde::{Deserialize, Serialize};

use crate::level::Level;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub level: Level,
    /// Nothing else in a query pauses a process.
    pub stacks: Option<StackRequest>,
    /// The daemon writes its node's state to the state directory before it answers.
    pub keep: Option<Occasion>,
    /// Profiles are of this window, and not since the job began.
    pub window: Option<ProfileWindow>,
}

/// A span of time that begins when a daemon first hears of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileWindow {
    pub id: u64,
    pub seconds: f32,
}

/// Why a node's state is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Occasion {
    /// The job may be killed, as when it stands still or has an error. The file goes when the ranks move on.
    Precaution,
    /// The time limit is near, or the scheduler has begun to end the job. The file goes if the job ends well.
    Notice,
    /// A rank has ended without `MPI_Finalize`, or is about to. The file stays.
    Death,
}

impl Occasion {
    pub const ALL: [Self; 3] = [Self::Precaution, Self::Notice, Self::Death];
}

impl Query {
    pub fn wants_stack(&self, index: u32) -> bool {
        self.stacks.is_some_and(|stacks| stacks.contains(index))
    }
}

impl From<Level> for Query {
    fn from(level: Level) -> Self {
        Self { level, stacks: None, keep: None, window: None }
    }
}

/// The processes of a node whose stacks are wanted. All lie in one block of 1,024 indices, so that a query stays small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StackRequest {
    block: u32,
    bits: [u64; 16],
}

impl StackRequest {
    pub fn block_of(index: u32) -> u32 {
        index / 1024
    }

    pub fn none_in(block: u32) -> Self {
        Self { block, bits: [0; 16] }
    }

    pub fn all_in(block: u32) -> Self {
        Self { block, bits: [u64::MAX; 16] }
    }

    /// `index` must lie in the request's block.
    pub fn insert(&mut self, index: u32) {
        self.bits[index as usize / 64 % 16] |= 1 << (index % 64);
    }

    fn contains(&self, index: u32) -> bool {
        Self::block_of(index) == self.block && self.bits[index as usize / 64 % 16] >> (index % 64) & 1 == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_processes_of_one_block_are_paused() {
        let mut stacks = StackRequest::none_in(StackRequest::block_of(1030));
        stacks.insert(1030);
        let paused = |query: Query| (0..4096).filter(|index| query.wants_stack(*index)).collect::<Vec<_>>();
        assert_eq!(paused(Query { stacks: Some(stacks), ..Level::Calls.into() }), [1030]);
        assert!(paused(Level::Everything.into()).is_empty());
    }
}
