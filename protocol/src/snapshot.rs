//! What a daemon says about the processes of one job on its host, at one moment.
//!
//! Other releases read these types as JSON: add fields with `#[serde(default)]`, and rename none.

use std::collections::BTreeMap;

use litemap::LiteMap;
use serde::{Deserialize, Serialize};

use crate::abi::Abi;
pub use crate::call::{Call, Detail, Transfer};
use crate::channel::Channel;
pub use crate::code::{Module, Origin};
use crate::collective::Collectives;
use crate::communicator::Communicator;
use crate::datatype::Datatype;
use crate::ids::{CommRank, JobId, ObjectId, Peer, Site, WorldRank};
use crate::machine::Machine;
use crate::slurm::SlurmId;
use crate::stack::{Stack, Trace};
use crate::traffic::{Destination, Volume};
use crate::vitals::Vitals;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSnapshot {
    pub job: JobId,
    pub host: String,
    /// Seconds since 1970, on its host.
    pub taken: f64,
    /// In order of index.
    pub processes: Vec<Process>,
    #[serde(default)]
    pub machine: Machine,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// The second half of its GPS.
    pub index: u32,
    pub pid: u32,
    pub liveness: Liveness,
    pub identity: Identity,
    pub vitals: Vitals,
    pub books: Books,
}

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
    pub name: String,
    pub rank: Option<WorldRank>,
    pub world_size: Option<u32>,
    /// Its position among the job's ranks on this host.
    pub local_rank: Option<u32>,
    /// `None` if the library was not recognised; nothing is recorded then.
    pub abi: Option<Abi>,
    /// The library's name and version, in its own words.
    pub library: String,
    /// Seconds since 1970 at its first MPI call.
    pub started: f64,
    /// Several threads may be in MPI at once.
    pub concurrent: bool,
    /// The threads that the library started in `MPI_Init`.
    pub library_threads: Vec<u32>,
    /// It is so far into `MPI_Finalize` that none of the program's callbacks can still communicate.
    pub finishing: bool,
    pub finalized: bool,
    /// It has finalized a session last, and may begin another.
    #[serde(default)]
    pub may_resume: bool,
    /// One of its communicators has had a member from another world.
    #[serde(default)]
    pub knows_other_worlds: bool,
    /// Equal for a world and the worlds that it spawns, if the launcher shows that.
    pub family: Option<u64>,
    pub spawned: bool,
    /// By this, a rank whose daemon and entry are both lost is found again.
    #[serde(default)]
    pub job: Option<JobId>,
    #[serde(default)]
    pub slurm: Option<SlurmId>,
}

/// What a rank keeps, as far as the query asked for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Books {
    pub threads: Vec<Thread>,
    /// In the order in which each thread made them.
    pub requests: Vec<Request>,
    pub channels: Vec<Channel>,
    #[serde(deserialize_with = "crate::codec::small_map")]
    pub collectives: LiteMap<ObjectId, Collectives>,
    pub epochs: Vec<Epoch>,
    pub unflushed: Vec<Unflushed>,
    #[serde(deserialize_with = "crate::codec::small_map")]
    pub communicators: LiteMap<ObjectId, Communicator>,
    #[serde(deserialize_with = "crate::codec::small_map")]
    pub datatypes: LiteMap<ObjectId, Datatype>,
    /// The executable and libraries that sites lie in.
    pub modules: Vec<Module>,
    pub losses: BTreeMap<Loss, u64>,
    /// `None` also from a release that did not count bytes.
    #[serde(default)]
    pub traffic: Option<Vec<(Destination, Volume)>>,
}

/// Something that could not be recorded. New variants go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Loss {
    Threads,
    Requests,
    Objects,
    /// Requests that were waited for, but whose making was not seen.
    UnknownRequests,
    /// The calls that only some MPIs have could not be intercepted.
    OptionalCalls,
    Messages,
    Epochs,
    /// A collective has failed, so the numbers of later ones may not be the library's.
    Collectives,
    /// The region holds what the shim cannot have written.
    Damage,
    /// The shim is of another release than the daemon, which cannot read its region.
    OtherRelease,
    /// It has no region, and was found by the client.
    Unmonitored,
    /// The daemon had no memory to map all of the region.
    Unread,
}

/// A thread that has called MPI.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub tid: u32,
    /// What its channels call it.
    pub slot: u8,
    /// Grows with each call; polls that keep failing count once.
    pub serial: u64,
    pub activity: Activity,
    /// How long the daemon has seen it at this activity: never more than the truth.
    pub seconds: f64,
    /// Positions in [`Books::requests`] of those that it waits or polls for.
    pub requests: Vec<u32>,
    /// Its latest calls, oldest first.
    pub history: Vec<PastCall>,
    /// The library has raised an error in it, and the error handler has not returned.
    pub raising: bool,
}

impl Thread {
    /// Inside a call, or in a loop of polls.
    pub fn is_in_mpi(&self) -> bool {
        self.activity != Activity::Outside
    }

    /// Its call of `MPI_Abort`. MPICH 5 returns from it, and the thread runs on until the launcher kills it.
    pub fn abort(&self) -> Option<&Call> {
        let mut calls = self.history.iter().map(|past| &past.call).chain(self.activity.calls());
        calls.find(|call| call.function.name() == "MPI_Abort")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastCall {
    pub serial: u64,
    pub call: Call,
    /// For a poll, how often it failed.
    pub failures: u64,
    /// It has not returned yet.
    pub inside: bool,
}

/// An epoch of one-sided communication that is open.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The call that opened it: its function, site, window, and a lock's target and kind.
    pub call: Call,
}

impl Epoch {
    /// The rank that `MPI_Win_lock` was called on.
    pub fn target(&self) -> Option<CommRank> {
        if let Some(Peer::Rank(rank)) = self.call.transfer.peer { Some(rank) } else { None }
    }

    pub fn is_exclusive(&self) -> bool {
        self.call.detail == Some(Detail::ExclusiveLock)
    }
}

/// The one-sided operations to one target since it was last flushed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unflushed {
    pub operations: u64,
    pub latest: Call,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    Outside,
    Inside(Call),
    /// Its latest calls are all polls that fail.
    Polling {
        polls: Vec<Poll>,
        /// The loop asks about more than could be listed.
        more: bool,
        /// The share of the daemon's recent looks that found it inside a poll.
        inside: f32,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Poll {
    pub call: Call,
    pub failures: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// The call that made it.
    pub call: Call,
    pub state: RequestState,
    /// For a send, its channel's count with its message. For a persistent collective or a partitioned
    /// request, how often it has been started. Both wrap.
    pub ordinal: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RequestState {
    Active,
    /// Persistent, and never started.
    Unstarted,
    /// Persistent, and completed since it was last started.
    Inactive,
    /// `MPI_Cancel` was called on it.
    Cancelling,
    /// Not a request, but a message that a matched probe has taken and nobody has received.
    Matched,
    /// Freed while it was active. Only each thread's last few are kept.
    Freed,
}

impl RequestState {
    /// Whether it can still complete.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Active | Self::Cancelling)
    }
}

impl Activity {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        let (inside, polls) = match self {
            Self::Outside => (None, &[][..]),
            Self::Inside(call) => (Some(call), &[][..]),
            Self::Polling { polls, .. } => (None, &polls[..]),
        };
        inside.into_iter().chain(polls.iter().map(|poll| &poll.call))
    }
}

impl Process {
    /// Empty unless they were taken.
    pub fn stacks(&self) -> &[Stack] {
        if let Some(Trace::Stacks(stacks)) = &self.vitals.trace { stacks } else { &[] }
    }

    /// Those of its books and of its stacks.
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        self.books.sites().chain(self.stacks().iter().flat_map(|stack| &stack.frames).map(|frame| frame.site))
    }

    /// Whether a thread worked outside MPI between two looks.
    pub fn is_computing(&self) -> bool {
        self.vitals.motion.as_ref().is_some_and(|motion| !motion.computing.is_empty())
    }

    pub fn is_unmonitored(&self) -> bool {
        self.books.losses.contains_key(&Loss::Unmonitored)
    }

    /// `modules` are those that the frames lie in.
    pub fn set_trace(&mut self, trace: Trace, modules: Vec<Module>) {
        self.books.modules.retain(|module| !module.is_script());
        for module in modules {
            // The shim's word on a module stands: it read the build id from memory.
            if self.books.modules.iter().all(|known| known.end <= module.start || module.end <= known.start) {
                self.books.modules.push(module);
            }
        }
        self.vitals.trace = Some(trace);
    }
}

impl Books {
    /// Those that its threads are in, or keep making.
    pub fn current_calls(&self) -> impl Iterator<Item = &Call> {
        self.threads.iter().flat_map(|thread| thread.activity.calls())
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        let current = self.current_calls();
        let past = self.threads.iter().flat_map(|thread| &thread.history).map(|past| &past.call);
        let sends = self.channels.iter().flat_map(|channel| &channel.runs).map(|run| &run.call);
        let collectives = self.collectives.values().flat_map(|collectives| &collectives.runs).map(|run| &run.call);
        let operations = self.unflushed.iter().map(|unflushed| &unflushed.latest);
        let requests = self.requests.iter().map(|request| &request.call);
        let epochs = self.epochs.iter().map(|epoch| &epoch.call);
        current.chain(epochs).chain(requests).chain(past).chain(sends).chain(collectives).chain(operations)
    }

    /// Those of its calls, and of the calls that made its objects.
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        let origins = self.communicators.values().filter_map(|comm| comm.origin);
        let origins = origins.chain(self.datatypes.values().map(|datatype| datatype.origin));
        self.calls().map(|call| call.site).chain(origins.map(|origin| origin.site))
    }

    pub fn communicator(&self, call: &Call) -> Option<&Communicator> {
        self.communicators.get(&call.comm?)
    }

    pub fn module_of(&self, site: Site) -> Option<&Module> {
        self.modules.iter().rev().find(|module| (module.start..module.end).contains(&site.0))
    }
}
