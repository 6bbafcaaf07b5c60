//! What matching needs to know of one member's messages, in a form that is equal for like members.

use mpitask_protocol::channel::Channel;
use mpitask_protocol::ids::CommRank;
use mpitask_protocol::snapshot::Call;

use super::ledger::Sending;

/// A sender, by how far its rank is from the receiver's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelativeSender(pub i32);

impl RelativeSender {
    pub fn of(rank: CommRank, receiver: CommRank) -> Self {
        Self(rank.0.wrapping_sub(receiver.0) as i32)
    }

    pub fn rank(self, receiver: CommRank) -> CommRank {
        CommRank(receiver.0.wrapping_add_signed(self.0))
    }
}

/// A call that has begun and not completed.
#[derive(Clone, Copy)]
pub struct Pending<'a> {
    pub call: &'a Call,
    pub sending: Sending,
    /// A cancelled call may or may not have met a partner first.
    pub is_cancelled: bool,
    /// The call was read from a rank that has no counts.
    pub is_recovered: bool,
}

/// A source of `None` is a wildcard.
#[derive(Clone, Copy)]
pub enum Posting<'a> {
    Sent(RelativeSender, &'a Channel),
    Sending(RelativeSender, Pending<'a>),
    /// The member's own count of what it has received, or may have.
    Received(Option<RelativeSender>, &'a Channel),
    Receiving(Option<RelativeSender>, Pending<'a>),
}
