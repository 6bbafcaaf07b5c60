//! How much a rank has sent to each of its peers, point to point.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::ids::{CommRank, ObjectId, WorldRank};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Destination {
    World(WorldRank),
    /// In a group that is too large for the sender to look up.
    Member(ObjectId, CommRank),
    /// In another world, or in such a group that has been freed.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Volume {
    pub bytes: u64,
    pub messages: u64,
}

impl AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.messages = self.messages.saturating_add(other.messages);
    }
}
