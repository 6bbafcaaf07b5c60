//! The counts that a rank has given to a collective such as `MPI_Gatherv`, so that members can be compared.

use serde::{Deserialize, Serialize};

use crate::ids::{CommRank, ObjectId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberCounts {
    pub comm: ObjectId,
    /// Among the collectives of the communicator.
    pub number: u64,
    pub sent: Amounts,
    pub received: Amounts,
}

/// How much goes to each member, or comes from each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amounts {
    /// The size of the datatype, or 0 if each member has its own.
    pub item_size: u64,
    /// From member 0 on. A long list is cut short.
    pub runs: Vec<AmountRun>,
}

/// Consecutive members with the same amount.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AmountRun {
    pub members: u32,
    pub bytes: u64,
}

impl Amounts {
    /// `None` if the list was cut short before `member`.
    pub fn bytes_of(&self, member: CommRank) -> Option<u64> {
        let mut end = 0u32;
        let covers = |run: &&AmountRun| {
            end = end.saturating_add(run.members);
            member.0 < end
        };
        self.runs.iter().find(covers).map(|run| run.bytes)
    }
}
