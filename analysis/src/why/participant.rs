//! One member's record of a communicator's collectives.

use mpitask_protocol::calls::Kind;
use mpitask_protocol::collective::{CollectiveRun, Collectives};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::{CommRank, Peer, RecordedPeer};
use mpitask_protocol::snapshot::Call;

use crate::process::Located;

/// `MPI_Comm_free` is collective by the standard, but libraries do not wait in it.
pub fn is_comm_free(call: &Call) -> bool {
    call.function.spec().frees_without_waiting()
}

/// A member that has the communicator in its books.
#[derive(Clone, Copy)]
pub struct Participant<'a> {
    pub at: &'a Located<'a>,
    pub comm: &'a Communicator,
    pub log: Option<&'a Collectives>,
}

impl<'a> Participant<'a> {
    /// In the communicator.
    pub fn rank(&self) -> CommRank {
        self.at.books().rank_in(self.comm)
    }

    fn last_call(&self) -> Option<&'a Call> {
        Some(&self.log?.runs.last()?.call)
    }

    /// How many collectives the member has entered. One that has freed the communicator has skipped what others do on it, not
    /// contradicted it.
    pub fn count(&self) -> u64 {
        self.log.map_or(0, |log| log.count.saturating_sub(self.last_call().is_some_and(is_comm_free).into()))
    }

    /// Whether the member has freed the communicator.
    pub fn has_left(&self) -> bool {
        self.last_call().is_some_and(|call| call.function.spec().kind == Kind::Free)
    }

    pub fn runs(&self) -> impl Iterator<Item = &'a CollectiveRun> + use<'a> {
        let count = self.count();
        self.log.into_iter().flat_map(|log| &log.runs).filter(move |run| run.numbers().start <= count)
    }

    pub fn run_at(&self, number: u64) -> Option<&'a CollectiveRun> {
        self.log?.run_at(number).filter(|_| number <= self.count())
    }

    /// The root as a side and a rank on it, which all members of an intercommunicator would name alike.
    pub fn root(&self, call: &Call) -> Option<(u64, CommRank)> {
        match self.at.books().peer(&call.transfer)? {
            Peer::Rank(rank) => Some((self.comm.peers().signature, rank)),
            Peer::Root => Some((self.comm.local.signature, self.rank())),
            _ => None,
        }
    }

    /// Whether the member gives `MPI_PROC_NULL` on an intercommunicator, though it is `root` to another member.
    pub fn declines(&self, call: &Call, root: Option<(u64, CommRank)>) -> bool {
        call.transfer.peer == Some(RecordedPeer::NULL) && root == Some((self.comm.local.signature, self.rank()))
    }
}
