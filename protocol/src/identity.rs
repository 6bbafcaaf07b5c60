//! Who a process is, and whether it lives.

use serde::{Deserialize, Serialize};

use crate::abi::Abi;
use crate::ids::{JobId, WorldRank};
use crate::shared::{Shared, with_common};
use crate::slurm::SlurmId;
use crate::violation::Checking;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Liveness {
    Alive,
    /// By a signal or a debugger.
    Stopped,
    Exited,
}

/// Who a process is. Until `MPI_Init` returns, rank and size are the launcher's word, if any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub rank: Option<WorldRank>,
    /// The process's position among the job's ranks on this host.
    pub local_rank: Option<u32>,
    /// Seconds since 1970 at the process's first MPI call.
    pub started: f64,
    /// The threads that the library started in `MPI_Init`.
    pub library_threads: Shared<Vec<u32>>,
    pub common: Shared<CommonIdentity>,
}

with_common!(Identity, CommonIdentity);

/// The part of an [`Identity`] that is mostly the same on all ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommonIdentity {
    pub name: String,
    pub world_size: Option<u32>,
    /// How many ranks the launcher has started, if the library then made a world of this process alone.
    pub launched_size: Option<u32>,
    /// `None` if the library was not recognised; nothing is recorded then.
    pub abi: Option<Abi>,
    /// The library's name and version, in its own words.
    pub library: String,
    /// Several threads may be in MPI at once.
    pub concurrent: bool,
    /// The process is so far into `MPI_Finalize` that none of the program's callbacks can still communicate.
    pub finishing: bool,
    pub finalized: bool,
    /// The process has finalized a session last, and may begin another.
    pub may_resume: bool,
    /// One of the process's communicators has had a member from another world.
    pub knows_other_worlds: bool,
    /// Equal for a world and the worlds that it spawns, if the launcher shows that.
    pub family: Option<u64>,
    pub spawned: bool,
    /// By this, a rank whose daemon and entry are both lost is found again.
    pub job: Option<JobId>,
    pub slurm: Option<SlurmId>,
    /// `None` unless the process runs under `mpitask check`.
    pub checking: Option<Checking>,
}
