//! One call that a rank has made.

use serde::{Deserialize, Serialize};

use crate::calls::Function;
use crate::datatype::TypeRef;
use crate::ids::{ObjectId, Peer, RecordedPeer, Site, Tag};
use crate::op::Op;

/// A call's arguments. What the function does not take is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub function: Function,
    pub site: Site,
    /// If a library has made the call for the line at `site`, the number of one of the rank's paths; otherwise 0.
    pub path: u16,
    /// The call's communicator, window or file. An invalid one is missing from the books.
    pub comm: Option<ObjectId>,
    /// For a Sendrecv, the receive half.
    pub transfer: Transfer,
    /// The send half of a Sendrecv, the target side of a one-sided call, or the other leader of a
    /// leader in `MPI_Intercomm_create`.
    pub second: Option<Transfer>,
    pub detail: Option<Detail>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Detail {
    Collective {
        /// Among the collectives of the communicator, from 1. It is 0 in a recovered call, whose number is not known.
        number: u64,
        /// `None` also for an operation of the program's own.
        op: Option<Op>,
        /// If the counts are for each member: the size of all that this rank receives, or as a root sends.
        kibibytes: u32,
    },
    ExclusiveLock,
    /// A Waitany or Waitsome was given a request that is complete, or one that is not in the books.
    MayReturn,
    /// Of a partitioned transfer, whose count is that of one partition.
    Partitions(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub peer: Option<RecordedPeer>,
    pub tag: Option<Tag>,
    pub count: Option<i64>,
    pub datatype: Option<TypeRef>,
}

impl Transfer {
    /// See [`crate::ids::RelativeRank::as_recorded`].
    pub fn peer_as_recorded(&self) -> Option<Peer> {
        self.peer.map(RecordedPeer::as_recorded)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CollectiveKey {
    Number(u64),
    /// The function's family and the root, which is never relative.
    Like(u64, Option<RecordedPeer>),
}

impl Call {
    /// The call's number among the collectives of its communicator.
    pub fn number(&self) -> Option<u64> {
        if let Some(Detail::Collective { number, .. }) = self.detail {
            Some(number).filter(|number| *number > 0)
        } else {
            None
        }
    }

    /// Equal for the members of one collective, on one communicator.
    pub fn collective_key(&self) -> Option<CollectiveKey> {
        let Some(Detail::Collective { number, .. }) = self.detail else { return None };
        Some(if number > 0 {
            CollectiveKey::Number(number)
        } else {
            CollectiveKey::Like(self.function.spec().family, self.transfer.peer)
        })
    }

    pub fn op(&self) -> Option<Op> {
        if let Some(Detail::Collective { op, .. }) = self.detail { op } else { None }
    }

    /// The half that sends, of a send or a Sendrecv.
    pub fn sent_half(&self) -> &Transfer {
        self.second.as_ref().unwrap_or(&self.transfer)
    }

    pub fn datatypes(&self) -> impl Iterator<Item = TypeRef> + use<> {
        self.transfer.datatype.into_iter().chain(self.second.and_then(|second| second.datatype))
    }
}
