//! What is concluded about a job.

use mpitask_protocol::ids::WorldRank;
use strum::IntoStaticStr;

use super::audit::Flaw;
use super::condition::Doubt;
use super::finding::Finding;
use super::rank_groups::RankGroup;
use crate::process::Located;

/// A shorter wait is part of any job's progress.
pub const PATIENCE: f64 = 0.3;
/// A library that is going to buffer a send or end a collective early has done so by then, even on a
/// crowded CPU.
pub const GRACE: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Progressing,
    Waiting,
    Stalled,
    Deadlock,
    Unknown,
}

pub struct Diagnosis<'a> {
    pub verdict: Verdict,
    /// Nothing can free the ranks.
    pub certain: bool,
    pub uncertainty: Option<Uncertainty<'a>>,
    /// For how long the verdict has held, at least.
    pub seconds: f64,
    /// Causes first.
    pub findings: Vec<Finding<'a>>,
    /// About the machines. Warnings have no part in the verdict.
    pub warnings: Vec<Finding<'a>>,
    /// Of a job that has no shim, the ranks to tell of.
    pub unmonitored: Vec<Located<'a>>,
    /// The culprits and the ranks that wait.
    pub groups: Vec<RankGroup<'a>>,
    /// `None` unless ranks have ended without `MPI_Finalize`.
    pub ending: Option<Ending<'a>>,
    /// The job will be deadlocked if nothing has moved after [`GRACE`].
    pub is_unsettled: bool,
}

/// Why a deadlock is not certain or cannot be proved, or what is missing for a verdict.
pub enum Uncertainty<'a> {
    NodeSilent,
    /// The library may still buffer a send, until nothing has moved for `stall` seconds.
    MayBuffer {
        stall: f64,
    },
    /// The library may still let a rank out of another call, until nothing has moved for `stall` seconds.
    MayReturnEarly {
        stall: f64,
    },
    /// These ranks seem stuck, but may not be.
    Doubt {
        doubt: Doubt,
        ranks: Vec<Located<'a>>,
    },
    Flaw(Flaw<'a>),
    /// A member of a rebuilt group has no record of the communicator.
    UnplacedMember,
    /// The matched calls of `at` may take another `seconds` to move their data.
    LongTransfer {
        at: Located<'a>,
        bytes: u64,
        seconds: f64,
    },
    /// The job was started without the shim.
    Unmonitored,
    /// Ranks wait for a process outside their world, or on a communicator that was not recorded.
    OutsideWorld,
    /// Too little is known of these ranks.
    UnknownRanks(Vec<WorldRank>),
    /// Ranks were already ending because of a signal, which hides what they did before.
    EndedBySignal,
}

/// How a job has ended early. Unless it has crashed, the verdict is about the moment before.
pub enum Ending<'a> {
    /// A rank has ended by itself. The first finding says which, and how.
    Crashed,
    /// All ranks were killed. If `may_have_crashed`, that may have been the launcher's answer to the end of `first`.
    Killed { first: Located<'a>, may_have_crashed: bool },
    /// The ranks have ended because their launcher had.
    Orphaned { first: Located<'a> },
    /// The scheduler has sent SIGTERM to all of the job's processes.
    Terminated,
    /// The job was written as a precaution, and its daemons were later killed along with it.
    Unseen,
    /// The job's command got the signal of this name.
    Signalled(String),
}

impl Verdict {
    pub fn is_hang(self) -> bool {
        matches!(self, Self::Stalled | Self::Deadlock)
    }
}

impl Diagnosis<'_> {
    pub fn has_crashed(&self) -> bool {
        matches!(self.ending, Some(Ending::Crashed))
    }

    /// Whether ranks have found errors under `mpitask check`.
    pub fn has_violations(&self) -> bool {
        self.findings.iter().any(|finding| finding.tally.is_some())
    }

    /// Also of a job that was doing so until it ended, or was killed.
    pub fn is_progressing(&self) -> bool {
        self.verdict == Verdict::Progressing && !self.has_crashed() && !self.has_violations()
    }

    /// Whether the job was ended from outside.
    pub fn is_killed(&self) -> bool {
        self.ending.is_some() && !self.has_crashed()
    }

    pub fn may_have_crashed(&self) -> bool {
        matches!(self.ending, Some(Ending::Killed { may_have_crashed: true, .. }))
    }
}
