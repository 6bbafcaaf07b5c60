//! One member's record of a communicator's collectives.

use mpitask_protocol::collective::{CollectiveRun, Collectives};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommRank, Peer};
use mpitask_protocol::snapshot::Call;

use crate::process::Located;

/// A member that has the communicator in its books.
#[derive(Clone, Copy)]
pub struct Participant<'a> {
    pub at: Located<'a>,
    pub comm: &'a Communicator,
    pub log: Option<&'a Collectives>,
    /// How many collectives the member has entered.
    pub count: u64,
    /// The member has freed the communicator.
    pub has_left: bool,
}

impl<'a> Participant<'a> {
    pub fn runs(&self) -> impl Iterator<Item = &'a CollectiveRun> + use<'a> {
        let count = self.count;
        self.log.into_iter().flat_map(|log| &log.runs).filter(move |run| run.numbers().start <= count)
    }

    pub fn run_at(&self, number: u64) -> Option<&'a CollectiveRun> {
        self.log?.run_at(number).filter(|_| number <= self.count)
    }

    /// The root as a side and a rank on it, which all members of an intercommunicator would name alike.
    pub fn root(&self, call: &Call) -> Option<(u64, CommRank)> {
        match call.transfer.peer? {
            Peer::Rank(rank) => Some((self.comm.peers().signature, rank)),
            Peer::Root => Some((self.comm.local.signature, self.comm.rank)),
            _ => None,
        }
    }

    /// Whether the member gives `MPI_PROC_NULL` on an intercommunicator, though it is `root` to another member.
    pub fn declines(&self, call: &Call, root: Option<(u64, CommRank)>) -> bool {
        call.transfer.peer == Some(Peer::Null) && root == Some((self.comm.local.signature, self.comm.rank))
    }
}
