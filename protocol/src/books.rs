//! What a rank records of its own MPI calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::call::{Call, Detail, Transfer};
use crate::calls::Kind;
use crate::channel::Channel;
use crate::code::{CallPath, Module, Origin};
use crate::collective::Collectives;
use crate::communicator::{Communicator, Members};
use crate::datatype::Datatype;
use crate::ids::{CommRank, ObjectId, Peer, Site};
use crate::member_counts::MemberCounts;
use crate::profile::Profile;
use crate::shared::{MostlyOne, Shared, with_common};
use crate::small_map::SmallMap;
use crate::traffic::{Destination, Volume};
use crate::violation::Violation;

/// What a rank keeps. The answer's level says which lists were asked for; the others are empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Books {
    /// What the ranks in these books are relative to: 0 as recorded, and the process's own rank once [`crate::fold`]ed.
    pub base: u32,
    pub threads: MostlyOne<Thread>,
    pub communicators: Shared<SmallMap<ObjectId, Shared<Communicator>>>,
    /// The daemon keeps this, and not the rank. `None` if it was not asked for, or has no sample yet.
    pub profile: Option<Box<Profile>>,
    pub common: Shared<CommonBooks>,
}

with_common!(Books, CommonBooks);

/// The part of [`Books`] that like ranks have in common. Those that differ in one list still share the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommonBooks {
    /// In the order in which each thread made them.
    pub requests: Shared<Vec<Request>>,
    pub channels: Shared<Vec<Channel>>,
    pub collectives: Shared<SmallMap<ObjectId, Collectives>>,
    /// Of the latest collectives that take a count for each member, the newest first.
    pub member_counts: Shared<Vec<MemberCounts>>,
    pub forming: Shared<Vec<FormingGroup>>,
    pub epochs: Shared<Vec<Epoch>>,
    pub unflushed: Shared<Vec<Unflushed>>,
    pub datatypes: Shared<SmallMap<ObjectId, Datatype>>,
    /// The executable and libraries that sites lie in.
    pub modules: Shared<Vec<Module>>,
    /// In order of their numbers.
    pub paths: Shared<Vec<CallPath>>,
    /// The program's frames when it called `exit` or `MPI_Abort`, the innermost first; or the one that a fatal signal hit.
    pub exit_frames: Shared<Vec<Site>>,
    pub violations: Shared<Vec<Violation>>,
    pub losses: Shared<BTreeMap<Loss, u64>>,
    /// `None` if traffic was not asked for, or the rank's record cannot be read.
    pub traffic: Shared<Option<Vec<(Destination, Volume)>>>,
}

/// The group of a call such as `MPI_Comm_create_group`, which a thread is in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FormingGroup {
    pub tid: u32,
    /// As the program gave it: a number, or a string.
    pub tag: String,
    pub members: Members,
}

/// Something that could not be recorded.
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
    /// The process has no region. No daemon sends this: the client finds such processes itself.
    Unmonitored,
    /// The daemon had no memory to map all of the region.
    Unread,
}

/// A thread that has called MPI.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub tid: u32,
    /// The thread's number in its channels.
    pub slot: u8,
    /// Grows with each call; polls that keep failing count once.
    pub serial: u64,
    pub activity: Shared<Activity>,
    /// How long the daemon has seen the thread at this activity: never more than the truth.
    pub seconds: f64,
    /// Positions in [`Books::requests`] of the requests that the thread waits or polls for.
    pub requests: Shared<Vec<u32>>,
    /// The latest calls, oldest first.
    pub history: Shared<Vec<PastCall>>,
    /// The history has only what [`crate::fold::cut_histories`] leaves, until the client asks for the rest.
    pub is_history_cut: bool,
    /// The library has raised an error in this thread, and the error handler has not returned.
    pub raising: bool,
}

impl Thread {
    /// Inside a call, or in a loop of polls.
    #[inline]
    pub fn is_in_mpi(&self) -> bool {
        !matches!(*self.activity, Activity::Outside)
    }

    pub fn serial_of(&self, past: &PastCall) -> u64 {
        self.serial.wrapping_add_signed(past.position)
    }

    /// The thread's call of `MPI_Abort`. MPICH 5 returns from that call, and the thread runs on until the launcher
    /// kills it.
    pub fn abort(&self) -> Option<&Call> {
        let mut calls = self.history.iter().map(|past| &past.call).chain(self.activity.calls());
        calls.find(|call| call.function.spec().kind == Kind::Abort)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastCall {
    /// The call's serial number less the thread's, so that like ranks at different steps have the same history.
    pub position: i64,
    pub call: Call,
    /// For a poll, how often it failed.
    pub failures: u64,
    /// The call has not returned yet.
    pub inside: bool,
}

/// An epoch of one-sided communication that is open.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The call that opened the epoch: its function, site, window, and a lock's target and kind.
    pub call: Call,
}

impl Epoch {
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
    /// The thread's latest calls are all polls that fail.
    Polling {
        polls: Vec<Poll>,
        /// The loop asks about more than could be listed.
        more: bool,
        /// The share of the daemon's recent looks that found the thread inside a poll.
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
    /// The call that made the request.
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
    /// `MPI_Cancel` was called on the request.
    Cancelling,
    /// Not a request, but a message that a matched probe has taken and nobody has received.
    Matched,
    /// Freed while active. Only each thread's last few are kept.
    Freed,
}

impl RequestState {
    /// Whether the request can still complete.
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

impl Books {
    /// For a process of which nothing could be read.
    pub fn lost(loss: Loss) -> Self {
        let mut books = Self::default();
        books.losses.insert(loss, 1);
        books
    }

    /// The calls that the rank's threads are in, or keep making.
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
        let cited = self.violations.iter().flat_map(|violation| &violation.own);
        current.chain(epochs).chain(requests).chain(past).chain(sends).chain(collectives).chain(operations).chain(cited)
    }

    /// Without those of violations, whose sites the rank has resolved itself.
    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        let of_threads = self.threads.iter_mut().flat_map(|Thread { activity, history, .. }| {
            let (inside, polls) = match &mut **activity {
                Activity::Outside => (None, &mut [][..]),
                Activity::Inside(call) => (Some(call), &mut [][..]),
                Activity::Polling { polls, .. } => (None, &mut polls[..]),
            };
            let polls = polls.iter_mut().map(|poll| &mut poll.call);
            inside.into_iter().chain(polls).chain(history.iter_mut().map(|past| &mut past.call))
        });
        let common = &mut *self.common;
        let sends = common.channels.iter_mut().flat_map(|channel| &mut channel.runs).map(|run| &mut run.call);
        let collectives = common.collectives.iter_mut().flat_map(|(_, log)| &mut log.runs).map(|run| &mut run.call);
        let operations = common.unflushed.iter_mut().map(|unflushed| &mut unflushed.latest);
        let requests = common.requests.iter_mut().map(|request| &mut request.call);
        let epochs = common.epochs.iter_mut().map(|epoch| &mut epoch.call);
        of_threads.chain(epochs).chain(requests).chain(sends).chain(collectives).chain(operations)
    }

    pub fn origins_mut(&mut self) -> impl Iterator<Item = &mut Origin> {
        let of_comms = self.communicators.iter_mut().filter_map(|(_, comm)| comm.origin.as_mut());
        of_comms.chain(self.common.datatypes.iter_mut().map(|(_, datatype)| &mut datatype.origin))
    }

    /// The sites of the rank's calls, of the calls that made its objects or were sampled, and of its exit.
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        let origins = self.communicators.values().filter_map(|comm| comm.origin);
        let origins = origins.chain(self.datatypes.values().map(|datatype| datatype.origin));
        let origins = origins.chain(self.profile.iter().flat_map(|profile| profile.origins()));
        let others =
            self.paths.iter().flat_map(|path| [path.entry, path.inner]).chain(self.exit_frames.iter().copied());
        self.calls().map(|call| call.site).chain(origins.map(|origin| origin.site)).chain(others)
    }

    /// `None` unless a library is known to have made `call`.
    pub fn path_of(&self, call: &Call) -> Option<&CallPath> {
        self.paths.get(self.paths.binary_search_by_key(&call.path, |path| path.number).ok()?)
    }

    #[inline]
    pub fn communicator(&self, call: &Call) -> Option<&Communicator> {
        self.communicator_by_id(call.comm?)
    }

    #[inline]
    pub fn communicator_by_id(&self, id: ObjectId) -> Option<&Communicator> {
        self.communicators.get(&id).map(|comm| &**comm)
    }

    pub fn all_communicators(&self) -> impl Iterator<Item = &Communicator> {
        self.communicators.values().map(|comm| &**comm)
    }

    /// The process's own rank in one of its communicators.
    #[inline]
    pub fn rank_in(&self, comm: &Communicator) -> CommRank {
        comm.rank.resolve(self.base)
    }

    /// The peer or root of one of the process's calls.
    #[inline]
    pub fn peer(&self, transfer: &Transfer) -> Option<Peer> {
        Some(transfer.peer?.resolve(self.base))
    }

    /// As [`Self::peer`], if that is a rank.
    #[inline]
    pub fn peer_rank(&self, transfer: &Transfer) -> Option<CommRank> {
        self.peer(transfer)?.rank()
    }

    /// Whether a send or a receive names `MPI_PROC_NULL`, or a number that none of so many `peers` has.
    #[inline]
    pub fn names_no_rank(&self, call: &Call, peers: u32) -> bool {
        let is_no_rank = |half: &Transfer| match self.peer(half) {
            Some(Peer::Rank(rank)) => rank.0 >= peers,
            peer => matches!(peer, Some(Peer::Null | Peer::Invalid(_))),
        };
        (is_no_rank(&call.transfer) || call.second.as_ref().is_some_and(is_no_rank))
            && matches!(call.function.spec().kind, Kind::Send | Kind::Recv | Kind::Sendrecv)
    }

    #[inline]
    pub fn peer_of_channel(&self, channel: &Channel) -> Peer {
        channel.peer.resolve(self.base)
    }

    #[inline]
    pub fn module_of(&self, site: Site) -> Option<&Module> {
        self.modules.iter().rev().find(|module| module.contains(site))
    }
}
