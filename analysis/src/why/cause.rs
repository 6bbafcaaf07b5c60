//! What a finding says is wrong, with the evidence that a report needs to explain it.

use std::collections::BTreeSet;

use mpitask_protocol::calls::Function;
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::machine::{Build, Part, Port, Socket};
use mpitask_protocol::op::Op;
use mpitask_protocol::snapshot::SilentNode;
use strum::IntoStaticStr;

use super::divergence::Difference;
use crate::call_ref::CallRef;
use crate::process::Located;

pub enum Cause<'a> {
    /// A send and a receive agree in all but the tag.
    TagMismatch {
        send: CallRef<'a>,
        receive: CallRef<'a>,
    },
    /// A send and a receive agree in all but the communicator.
    CommMismatch {
        send: CallRef<'a>,
        receive: CallRef<'a>,
    },
    /// A send and a receive agree in all but whom they name.
    PeerMismatch {
        send: CallRef<'a>,
        receive: CallRef<'a>,
        destination: NamedPeer,
        source: NamedPeer,
    },
    /// The leaders in `MPI_Intercomm_create`, each with its tag.
    LeaderTagMismatch {
        leaders: [(Located<'a>, i32); 2],
    },
    /// If `empties_buffer`, some rank waits for its buffered sends to be delivered.
    Cycle {
        ranks: Vec<Located<'a>>,
        calls: CycleOf,
        empties_buffer: bool,
    },
    /// The `senders` have finished. One of them may have made a `broadcast` in the place of the send.
    MissingSend {
        receives: Vec<CallRef<'a>>,
        senders: Vec<Located<'a>>,
        broadcast: Option<CallRef<'a>>,
    },
    /// The `receivers` have finished.
    MissingReceive {
        sends: Vec<CallRef<'a>>,
        receivers: Vec<Located<'a>>,
    },
    /// A matched probe has claimed the message, and no `MPI_Mrecv` has followed.
    ProbedNotReceived {
        probe: CallRef<'a>,
        send: CallRef<'a>,
    },
    /// All ranks are in `MPI_Finalize`, with a message on its way.
    UnreceivedAtFinalize {
        send: CallRef<'a>,
        receiver: Located<'a>,
    },
    /// Members made collective `number` differently. The rarest variant is first.
    CollectiveMismatch {
        comm: &'a Communicator,
        number: u64,
        difference: Difference,
        variants: Vec<CollectiveVariant<'a>>,
        differed_earlier: bool,
    },
    /// Members disagreed before collective `before`, in calls that they have forgotten.
    ForgottenCollectiveMismatch {
        comm: &'a Communicator,
        before: u64,
    },
    /// The `absent` members never entered `collective`. `instead` is what the first of them does.
    CollectiveMissing {
        collective: CallRef<'a>,
        entered: Vec<Located<'a>>,
        absent: Vec<Located<'a>>,
        instead: Diversion,
    },
    RequestNotStarted {
        request: CallRef<'a>,
        waiter: CallRef<'a>,
    },
    LockHeld {
        holders: Vec<Located<'a>>,
        waits: Vec<CallRef<'a>>,
    },
    /// Threads of one rank are in collectives on one communicator.
    ThreadConflict {
        calls: Vec<CallRef<'a>>,
    },
    /// `crash` is that of the first of `ranks`, which ended first.
    RankExited {
        ranks: Vec<Located<'a>>,
        crash: Crash,
    },
    RankStopped {
        ranks: Vec<Located<'a>>,
    },
    /// All ranks are stopped.
    JobSuspended,
    /// The first of `late` has been away longest, for `seconds`, and `delay` is where it is.
    Straggler {
        late: Vec<Located<'a>>,
        waiters: usize,
        seconds: f64,
        delay: Delay,
    },
    /// The `absent` ranks have not reached `MPI_Init`.
    Startup {
        waiters: Vec<Located<'a>>,
        absent: Vec<WorldRank>,
    },
    /// Every call has its partner, and nothing moves. The `sockets` between the job's hosts are stuck, if there are any.
    NoProgress {
        waiters: Vec<Located<'a>>,
        suspect: Suspect,
        sockets: Vec<HeldSocket<'a>>,
    },
    /// Sockets between the job's hosts are stuck, and no other finding says that nothing moves.
    NetworkStuck {
        sockets: Vec<HeldSocket<'a>>,
    },
    /// Stuck sockets that may lead to a licence server, or to a host of the job that has not answered.
    ForeignSocketsStuck {
        sockets: Vec<HeldSocket<'a>>,
    },
    NodeSilent {
        nodes: Vec<&'a SilentNode>,
    },
    /// Each crowd outnumbers the CPUs that it is bound to. `cpus` are those of the first.
    CpuConfinement {
        crowds: Vec<Vec<Located<'a>>>,
        cpus: BTreeSet<u32>,
    },
    /// The worst off of `ranks` has waited for a CPU for this `share` of the last `seconds`.
    CpuStarvation {
        ranks: Vec<Located<'a>>,
        share: f32,
        seconds: f32,
    },
    /// Each build of `part` with its ranks, the usual one last. The `odd` ranks lack the usual one.
    VersionDrift {
        part: Part,
        name: &'a str,
        odd: Vec<Located<'a>>,
        builds: Vec<(&'a Build, Vec<Located<'a>>)>,
    },
    /// The `devices` have no active port. `ports` are all those of the hosts concerned, each with its host.
    LinkDown {
        ranks: Vec<Located<'a>>,
        devices: Vec<&'a str>,
        ports: Vec<(&'a str, &'a Port)>,
        has_other_device: bool,
    },
}

/// The classes of causes, under the names that scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum FindingKind {
    TagMismatch,
    CommMismatch,
    PeerMismatch,
    Cycle,
    MissingSend,
    MissingReceive,
    CollectiveMismatch,
    CollectiveMissing,
    RequestNotStarted,
    LockHeld,
    ThreadConflict,
    RankExited,
    RankStopped,
    Straggler,
    Startup,
    NoProgress,
    NodeSilent,
    CpuOverlap,
    VersionDrift,
    LinkDown,
}

/// The one thing in which a send and a receive differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mismatch {
    Tag,
    Comm,
    Peer,
}

/// Whom a send or a receive names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedPeer {
    Rank(WorldRank),
    Null,
    NoSuchRank(i64),
    /// A wildcard, or a rank that was not heard from.
    Other,
}

/// What the ranks of a cycle wait in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CycleOf {
    Receives,
    Sends { has_synchronous: bool },
    OtherCalls { has_epoch: bool },
}

/// The members that make a collective in one way.
pub struct CollectiveVariant<'a> {
    pub given: Given,
    pub calls: Vec<CallRef<'a>>,
}

/// What a member gives where members differ. `None` is a value that cannot be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Given {
    /// Never a large-count twin.
    Function(Function),
    Root(Option<WorldRank>),
    NullRoot,
    Bytes(Option<i64>),
    Operation(Option<Op>),
}

/// What a member does in the place of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diversion {
    Finished,
    Receiving,
    Sending,
    OtherCalls,
}

/// Where a rank was when it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    Abort,
    /// `None` in a call that is not recorded.
    FatalError(Option<Function>),
    Inside(Function),
    OutsideMpi,
}

/// Where a late rank spends its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    ErrorHandler,
    Callback,
    FinalizeCallbacks,
    BetweenPolls,
    OtherThread,
    OutsideMpi,
}

/// The likeliest reason why matched calls do not move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspect {
    /// The books do not hold the group of a call such as `MPI_Comm_create_group`.
    GroupMembers,
    ReductionFunction,
    FileSystem,
    /// The books hold neither counts per member nor whether the two ends of a graph's edge agree.
    CountsOrNeighbors,
    LibraryOrNetwork,
}

/// A socket, and the rank that has it open.
pub type HeldSocket<'a> = (Located<'a>, &'a Socket);

impl Cause<'_> {
    pub fn kind(&self) -> FindingKind {
        match self {
            Self::TagMismatch { .. } | Self::LeaderTagMismatch { .. } => FindingKind::TagMismatch,
            Self::CommMismatch { .. } => FindingKind::CommMismatch,
            Self::PeerMismatch { .. } => FindingKind::PeerMismatch,
            Self::Cycle { .. } => FindingKind::Cycle,
            Self::MissingSend { .. } => FindingKind::MissingSend,
            Self::MissingReceive { .. } | Self::ProbedNotReceived { .. } | Self::UnreceivedAtFinalize { .. } => {
                FindingKind::MissingReceive
            }
            Self::CollectiveMismatch { .. } | Self::ForgottenCollectiveMismatch { .. } => {
                FindingKind::CollectiveMismatch
            }
            Self::CollectiveMissing { .. } => FindingKind::CollectiveMissing,
            Self::RequestNotStarted { .. } => FindingKind::RequestNotStarted,
            Self::LockHeld { .. } => FindingKind::LockHeld,
            Self::ThreadConflict { .. } => FindingKind::ThreadConflict,
            Self::RankExited { .. } => FindingKind::RankExited,
            Self::RankStopped { .. } | Self::JobSuspended => FindingKind::RankStopped,
            Self::Straggler { .. } => FindingKind::Straggler,
            Self::Startup { .. } => FindingKind::Startup,
            Self::NoProgress { .. } | Self::NetworkStuck { .. } | Self::ForeignSocketsStuck { .. } => {
                FindingKind::NoProgress
            }
            Self::NodeSilent { .. } => FindingKind::NodeSilent,
            Self::CpuConfinement { .. } | Self::CpuStarvation { .. } => FindingKind::CpuOverlap,
            Self::VersionDrift { .. } => FindingKind::VersionDrift,
            Self::LinkDown { .. } => FindingKind::LinkDown,
        }
    }
}

impl Mismatch {
    pub fn kind(self) -> FindingKind {
        match self {
            Self::Tag => FindingKind::TagMismatch,
            Self::Comm => FindingKind::CommMismatch,
            Self::Peer => FindingKind::PeerMismatch,
        }
    }
}
