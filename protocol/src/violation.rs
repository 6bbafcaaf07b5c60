//! What a rank finds under `mpitask check`: the rules of MPI that its program has broken.

use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::ids::WorldRank;
use crate::predefined::Predefined;

/// How far a rank under `mpitask check` has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Checking {
    /// Sends are synchronous, and no more. That is so until `MPI_Init`, and for good in a program that has only sessions.
    Sends,
    /// The library has started, and the rank waits for all others to take part.
    Joining,
    Everything,
}

/// The first of `count` times that the same lines have broken a rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub rule: Rule,
    /// Other ranks' calls, whose sites and objects are those ranks' own.
    pub foreign: Vec<(WorldRank, Call)>,
    pub own: Vec<Call>,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    /// A message does not fit its receive, or the origin of a one-sided call its target.
    Signature {
        sent: Data,
        expected: Data,
    },
    /// The members of a collective disagree. Each tells only what it has given.
    Collective(Share),
    Unreceived,
    Unfinished,
    /// An epoch is open, or a one-sided operation is in none that has ended.
    OpenEpoch,
    BufferChanged,
    /// Of one call, its own buffers overlap.
    Overlap,
    WindowOverlap {
        target: WorldRank,
    },
    /// A one-sided operation reaches beyond the `bytes` that its target exposes.
    OutsideWindow {
        target: WorldRank,
        bytes: u64,
    },
    Leak,
}

/// A type signature, with its count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Data {
    pub bytes: u64,
    /// How many basic items there are, and a hash of their types that is 0 for none.
    pub items: u64,
    pub hash: u64,
    pub is_packed: bool,
    /// For a reader: `repeats` times these items, which are only the first if it `has_more`.
    pub repeats: u64,
    pub runs: Vec<(Predefined, u64)>,
    pub has_more: bool,
}

impl Data {
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.bytes == other.bytes && (self.hash == other.hash || self.is_packed || other.is_packed)
    }
}

/// One member's part in a collective.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    /// Equal on all members, and different for another collective.
    pub meeting: u64,
    /// On an intercommunicator, the first member of this one's group.
    pub side: Option<WorldRank>,
    /// Both are left empty if they are too long to keep.
    pub sends: Vec<Parcel>,
    pub receives: Vec<Parcel>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    /// `None` is each of the peers.
    pub peer: Option<WorldRank>,
    pub data: Data,
}
