//! The rows of the classic table: one per thread that is inside MPI, or else one per process.

use std::collections::BTreeSet;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::communicator::{CommKind, Communicator};
use mpitask_protocol::ids::{CommRank, Peer, RecordedPeer, WorldRank};
use mpitask_protocol::snapshot::{Activity, Books, Call, Epoch, Liveness, Loss, Request, Thread};
use strum::IntoStaticStr;

use crate::job::Job;
use crate::process::Located;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Blocked,
    Polling,
    Running,
    Stopped,
    Exited,
    /// The process's calls are not recorded.
    Unmonitored,
}

/// A peer or root, with its communicator's help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    /// `world` is `None` if the peer is not in this job's world, or no member of the communicator.
    Rank {
        world: Option<WorldRank>,
        local: CommRank,
    },
    Any,
    Null,
    Invalid(i32),
}

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub job: &'a Job<'a>,
    pub at: Located<'a>,
    pub thread: Option<&'a Thread>,
}

impl<'a> Job<'a> {
    /// The epochs that any member has open on `window`.
    pub fn epochs_on(&'a self, window: &Communicator) -> impl Iterator<Item = (Task<'a>, &'a Epoch)> {
        let all = self.processes.iter().take_while(|_| window.kind == CommKind::Window).flat_map(|at| {
            at.process.books.epochs.iter().map(|epoch| (Task { job: self, at: *at, thread: None }, epoch))
        });
        all.filter(|(holder, epoch)| holder.books().communicator(&epoch.call).is_some_and(|its| its.id == window.id))
    }
}

impl<'a> Task<'a> {
    pub fn of_process(job: &'a Job<'a>, at: Located<'a>) -> Vec<Self> {
        let in_mpi = at.process.books.threads.iter().filter(|thread| thread.is_in_mpi());
        let tasks: Vec<Self> = in_mpi.map(|thread| Self { job, at, thread: Some(thread) }).collect();
        if tasks.is_empty() { vec![Self { job, at, thread: None }] } else { tasks }
    }

    pub fn books(&self) -> &'a Books {
        &self.at.process.books
    }

    pub fn rank(&self) -> Option<WorldRank> {
        self.at.process.identity.rank.map(|_| self.at.in_own_world().rank)
    }

    pub fn state(&self) -> State {
        let is_blind = self.at.process.identity.abi.is_none()
            || [Loss::Damage, Loss::Unread].iter().any(|loss| self.books().losses.contains_key(loss));
        match (self.at.process.liveness, self.thread.map(|thread| &*thread.activity)) {
            (Liveness::Exited, _) => State::Exited,
            (Liveness::Stopped, _) => State::Stopped,
            (_, Some(Activity::Inside(_))) => State::Blocked,
            (_, Some(Activity::Polling { .. })) => State::Polling,
            _ if is_blind => State::Unmonitored,
            _ => State::Running,
        }
    }

    /// The call that the task is in, or the first of those that it keeps making.
    pub fn call(&self) -> Option<&'a Call> {
        self.thread?.activity.calls().next()
    }

    /// How long the task has been in its call, at least.
    pub fn seconds(&self) -> Option<f64> {
        self.thread.filter(|_| self.state() != State::Exited && !self.is_recovered()).map(|thread| thread.seconds)
    }

    /// Whether the task's call was read from its frames, for want of a shim.
    pub fn is_recovered(&self) -> bool {
        self.thread.is_some() && self.at.process.is_unmonitored()
    }

    /// The positions in the books of the requests that the task waits or polls for. MPI ignores persistent ones
    /// that are not started.
    fn requests(&self) -> impl Iterator<Item = (usize, &'a Request)> + use<'a> {
        let books = self.books();
        let positions = self.thread.into_iter().flat_map(|thread| &thread.requests).map(|position| *position as usize);
        let requests = positions.filter_map(|position| Some((position, books.requests.get(position)?)));
        requests.filter(|(_, request)| request.state.is_active())
    }

    pub fn is_matched(&self, position: usize) -> bool {
        self.job.matching().of_request(self.at, position).is_matched()
    }

    /// The task's requests that have no partner yet. If all have one, their data is what has not arrived.
    fn unmatched_requests(&self) -> Vec<(usize, &'a Request)> {
        let unmatched: Vec<_> = self.requests().filter(|(position, _)| !self.is_matched(*position)).collect();
        if unmatched.is_empty() { self.requests().collect() } else { unmatched }
    }

    /// The calls that the task makes other than to wait for requests.
    fn direct_calls(&self) -> impl Iterator<Item = &'a Call> + use<'a> {
        let calls = self.thread.into_iter().flat_map(|thread| thread.activity.calls());
        calls.filter(|call| !call.function.spec().takes_requests())
    }

    /// The probes that the task repeats, and the calls that made the requests that it still waits or polls for.
    pub fn still_awaited(&self) -> Vec<&'a Call> {
        let probes = self.direct_calls().filter(|call| call.function.spec().polls());
        probes.chain(self.unmatched_requests().into_iter().map(|(_, request)| &request.call)).collect()
    }

    /// The process's requests that no thread still waits for, and whether each is matched.
    pub fn other_requests(&self) -> Vec<(&'a Request, bool)> {
        let tasks = Self::of_process(self.job, self.at);
        let awaited: BTreeSet<usize> =
            tasks.iter().flat_map(Self::unmatched_requests).map(|(position, _)| position).collect();
        let others = self.books().requests.iter().enumerate().filter(|(position, _)| !awaited.contains(position));
        others.map(|(position, request)| (request, self.is_matched(position))).collect()
    }

    /// The call whose arguments fill the row. A wait for several things has none.
    pub fn subject(&self) -> Option<&'a Call> {
        let spec = self.call()?.function.spec();
        let mut awaited = self.direct_calls().chain(self.requests().map(|(_, request)| &request.call));
        awaited.next().filter(|_| awaited.next().is_none() && !(spec.kind == Kind::Wait && spec.has(Role::Length)))
    }

    pub fn communicator(&self, call: &Call) -> Option<&'a Communicator> {
        self.books().communicator(call)
    }

    /// The task's rank in the communicator of its row, or else in the world.
    pub fn local_rank(&self) -> Option<CommRank> {
        match self.subject().filter(|subject| subject.comm.is_some()).map(|subject| self.communicator(subject)) {
            Some(None) if self.is_recovered() => None,
            comm => comm.flatten().map(|comm| self.books().rank_in(comm)).or(self.rank().map(|rank| CommRank(rank.0))),
        }
    }

    pub fn party(&self, call: &Call, peer: RecordedPeer) -> Party {
        self.party_in(self.communicator(call), peer.resolve(self.books().base))
    }

    pub fn party_in(&self, comm: Option<&Communicator>, peer: Peer) -> Party {
        match peer {
            Peer::Rank(local) => {
                let peer = comm.and_then(|comm| self.job.world_rank(comm, comm.peers(), local));
                let peer =
                    peer.map(|rank| self.job.in_own_world(rank)).filter(|it| it.job == self.at.in_own_world().job);
                Party::Rank { world: peer.map(|peer| peer.rank), local }
            }
            Peer::Root => {
                Party::Rank { world: self.rank(), local: comm.map_or(CommRank(0), |comm| self.books().rank_in(comm)) }
            }
            Peer::Any => Party::Any,
            Peer::Null => Party::Null,
            Peer::Invalid(number) => Party::Invalid(number),
        }
    }

    /// Whether the communicator of `call` gets LAM's star.
    pub fn is_collective(&self, call: &Call) -> bool {
        let on_window = self.communicator(call).is_some_and(|comm| comm.kind == CommKind::Window);
        // A leader in `MPI_Intercomm_create` is shown talking to the other leader.
        let between_leaders = call.function.spec().has(Role::PeerComm) && call.second.is_some();
        call.function.spec().is_collective() && !on_window && !between_leaders
    }
}
