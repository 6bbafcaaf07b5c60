//! What a finding says is wrong, with the evidence that a report needs to explain it.

use std::collections::BTreeSet;

use mpitask_protocol::calls::{Function, Kind};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::WorldRank;
use mpitask_protocol::machine::{Build, Part, Port, Socket};
use mpitask_protocol::op::Op;
use mpitask_protocol::snapshot::SilentNode;
use mpitask_protocol::violation::{Data, Rule};
use mpitask_protocol::vitals::SystemCall;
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
    /// The source is the `number` that means any source, at a line where other ranks name a neighbour.
    StrayWildcard {
        receive: CallRef<'a>,
        number: i32,
    },
    /// `receive` keeps naming `sender`, and never the ranks that have made the `ignored` sends.
    FixedSource {
        receive: CallRef<'a>,
        sender: Located<'a>,
        ignored: Vec<CallRef<'a>>,
    },
    /// Another thread has received the message between the probe and `receive`.
    ProbeRace {
        receive: CallRef<'a>,
    },
    /// `wildcard` has taken the awaited message of `sender`'s, and has left that of `other_sender`'s.
    WildcardRace {
        wildcard: CallRef<'a>,
        sender: Located<'a>,
        other_sender: Located<'a>,
    },
    /// Two members in a call such as `MPI_Comm_create_group`, each with its tag.
    GroupTagMismatch {
        calls: [(CallRef<'a>, &'a str); 2],
    },
    /// Likewise, each with the size of its group.
    GroupMismatch {
        calls: [(CallRef<'a>, u32); 2],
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
    /// The `senders` have gone on, and have sent fewer such messages than the other ranks.
    SkippedSend {
        receives: Vec<CallRef<'a>>,
        senders: Vec<Located<'a>>,
    },
    /// The send was cancelled, and no receive has taken it.
    CancelledSend {
        send: CallRef<'a>,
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
    /// Members made collective `number` differently, or the one that they are in. The rarest variant is first.
    CollectiveMismatch {
        comm: &'a Communicator,
        number: Option<u64>,
        difference: Difference,
        variants: Vec<CollectiveVariant<'a>>,
        differed_earlier: bool,
    },
    CollectiveShift(Shift<'a>),
    /// In a collective with a count for each member. So many `other_pairs` of members disagree too.
    CountMismatch {
        send: CallRef<'a>,
        sent: Amount,
        receive: CallRef<'a>,
        expected: Amount,
        other_pairs: usize,
    },
    /// A collective has returned an error to some members, and not to all.
    CollectiveFailure {
        failed: Vec<CallRef<'a>>,
        others: Vec<CallRef<'a>>,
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
        stray: Stray<'a>,
    },
    /// A rank under `mpitask check` has found this, in `calls`.
    Violation {
        rule: &'a Rule,
        calls: Vec<CallRef<'a>>,
    },
    /// Under `mpitask check`, what one member of a collective sends another is not what that expects. `None` is nothing.
    UnlikeShares {
        send: CallRef<'a>,
        sent: Option<&'a Data>,
        receive: CallRef<'a>,
        expected: Option<&'a Data>,
    },
    /// A deadlock under `mpitask check` that buffering may hide: of sends, if `has_sends`, and otherwise of collectives. Its
    /// `cause` is given if that is only the order of the calls.
    NeedsBuffering {
        cause: Option<Box<Cause<'a>>>,
        has_sends: bool,
    },
    /// Under `mpitask check`, a sender still waits while its receiver ends MPI.
    NeverReceived {
        sends: Vec<CallRef<'a>>,
        receivers: Vec<Located<'a>>,
    },
    RequestNotStarted {
        request: CallRef<'a>,
        waiter: CallRef<'a>,
    },
    LockHeld {
        holders: Vec<Located<'a>>,
        waits: Vec<CallRef<'a>>,
    },
    /// The `holders` end MPI, or make a collective on the window, without having unlocked it. `lock` is the first one's.
    LockLeftOpen {
        lock: CallRef<'a>,
        holders: Vec<Located<'a>>,
    },
    /// These calls keep the lock of Python's interpreter, and other threads wait for that.
    GilHeld {
        calls: Vec<CallRef<'a>>,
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
    /// The only rank of a job waits for any other.
    WorldOfOne,
    /// The launcher has started so many ranks, and `library` has made each a world of its own.
    WrongLauncher {
        launched: u32,
        library: &'a str,
    },
    /// All ranks have ended, and these have left processes behind.
    Leftovers {
        parents: Vec<Located<'a>>,
    },
    /// Inside these calls, the library sleeps on a file. `system_call` is the first one's.
    AsleepOnFile {
        calls: Vec<CallRef<'a>>,
        system_call: &'a SystemCall,
    },
    /// No call is known to lack a partner, and nothing moves. The `sockets` between the job's hosts are stuck, if there are any.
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
    Race,
    Cycle,
    MissingSend,
    MissingReceive,
    CollectiveMismatch,
    CollectiveMissing,
    RequestNotStarted,
    LockHeld,
    ThreadConflict,
    NeedsBuffering,
    TypeMismatch,
    UnreceivedMessage,
    UnfinishedRequest,
    BufferConflict,
    Leak,
    RankExited,
    RankStopped,
    Straggler,
    Startup,
    Launch,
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
    Groups,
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

/// At collective `number`, the ranks of `extra` make a call that those of `without` go past.
pub struct Shift<'a> {
    pub comm: &'a Communicator,
    pub number: u64,
    pub extra: Vec<CallRef<'a>>,
    /// What these ranks have made in its place.
    pub without: Vec<CallRef<'a>>,
    /// The ranks are known to have been in step until then.
    pub is_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amount {
    pub bytes: u64,
    /// 0 if it is not known.
    pub item_size: u64,
}

/// Which side of a collective that some have left out is taken to have left the common path.
pub enum Stray<'a> {
    Absent,
    Entered,
    /// The evidence allows both. The absent wait in a send or a receive for the `owing` ranks, if there are any.
    EitherOf {
        owing: Vec<Located<'a>>,
    },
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
    /// The rank completes calls, but none that sends, receives or meets other ranks.
    LocalCalls,
    OtherThread,
    OutsideMpi,
}

/// The likeliest reason why matched calls do not move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspect {
    /// The books do not hold the group of a call such as `MPI_Comm_create_group`.
    GroupMembers,
    ReductionFunction,
    /// The books hold no file's name, mode or view.
    FileArguments,
    /// The books hold no counts for neighbours or across an intercommunicator, nor whether the two ends of a graph's edge agree.
    CountsOrNeighbors,
    Launcher,
    /// A spawned world starts together with the ranks that spawn it.
    Parents,
    Finalize,
    LibraryOrNetwork,
    /// It is not known what the call waits for.
    Unknown,
}

/// A socket, and the rank that has it open.
pub type HeldSocket<'a> = (Located<'a>, &'a Socket);

impl Cause<'_> {
    pub fn kind(&self) -> FindingKind {
        match self {
            Self::TagMismatch { .. } | Self::LeaderTagMismatch { .. } | Self::GroupTagMismatch { .. } => {
                FindingKind::TagMismatch
            }
            Self::CommMismatch { .. } => FindingKind::CommMismatch,
            Self::PeerMismatch { .. } | Self::StrayWildcard { .. } | Self::FixedSource { .. } => {
                FindingKind::PeerMismatch
            }
            Self::ProbeRace { .. } | Self::WildcardRace { .. } => FindingKind::Race,
            Self::Cycle { .. } => FindingKind::Cycle,
            Self::MissingSend { .. } | Self::SkippedSend { .. } => FindingKind::MissingSend,
            Self::MissingReceive { .. }
            | Self::ProbedNotReceived { .. }
            | Self::UnreceivedAtFinalize { .. }
            | Self::CancelledSend { .. } => FindingKind::MissingReceive,
            Self::CollectiveMismatch { .. }
            | Self::ForgottenCollectiveMismatch { .. }
            | Self::CollectiveShift(_)
            | Self::CountMismatch { .. }
            | Self::CollectiveFailure { .. }
            | Self::GroupMismatch { .. } => FindingKind::CollectiveMismatch,
            Self::CollectiveMissing { .. } => FindingKind::CollectiveMissing,
            Self::RequestNotStarted { .. } => FindingKind::RequestNotStarted,
            Self::LockHeld { .. } | Self::LockLeftOpen { .. } => FindingKind::LockHeld,
            Self::ThreadConflict { .. } | Self::GilHeld { .. } => FindingKind::ThreadConflict,
            Self::Violation { rule, .. } => match rule {
                Rule::Signature { .. } => FindingKind::TypeMismatch,
                Rule::Collective(_) => FindingKind::CollectiveMismatch,
                Rule::Unreceived => FindingKind::UnreceivedMessage,
                Rule::Unfinished => FindingKind::UnfinishedRequest,
                Rule::OpenEpoch => FindingKind::LockHeld,
                Rule::BufferChanged | Rule::Overlap | Rule::WindowOverlap { .. } | Rule::OutsideWindow { .. } => {
                    FindingKind::BufferConflict
                }
                Rule::Leak => FindingKind::Leak,
            },
            Self::UnlikeShares { .. } => FindingKind::TypeMismatch,
            Self::NeedsBuffering { .. } => FindingKind::NeedsBuffering,
            Self::NeverReceived { .. } => FindingKind::UnreceivedMessage,
            Self::RankExited { .. } => FindingKind::RankExited,
            Self::RankStopped { .. } | Self::JobSuspended => FindingKind::RankStopped,
            Self::Straggler { .. } => FindingKind::Straggler,
            Self::Startup { .. } => FindingKind::Startup,
            Self::AsleepOnFile { calls, .. }
                if matches!(calls[0].call.function.spec().kind, Kind::Init | Kind::SessionInit) =>
            {
                FindingKind::Startup
            }
            Self::WorldOfOne | Self::WrongLauncher { .. } | Self::Leftovers { .. } => FindingKind::Launch,
            Self::AsleepOnFile { .. }
            | Self::NoProgress { .. }
            | Self::NetworkStuck { .. }
            | Self::ForeignSocketsStuck { .. } => FindingKind::NoProgress,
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
