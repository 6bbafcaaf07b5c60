//! Checks the books before they are judged. What is missing from them proves nothing about the program, so
//! a wait that rests on a flawed part of them is no part of a deadlock.

use std::mem::discriminant;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::communicator::{CommKind, Communicator};
use mpitask_protocol::ids::CommId;
use mpitask_protocol::snapshot::{Call, Loss, Request, RequestState};
use rustc_hash::{FxHashMap, FxHashSet};

use super::condition::may_have_moved;
use super::participant::Participant;
use super::shared_comms::{SharedComm, SharedComms};
use crate::MessageEnd;
use crate::job::Job;
use crate::process::Located;

#[derive(Clone, Copy)]
pub enum Flaw<'a> {
    /// Two jobs have been taken for one, or a rank has run two programs.
    SharedRank(Located<'a>, Located<'a>),
    Incomplete(Located<'a>, Loss),
    /// The sender has therefore made calls unseen.
    MoreReceivedThanSent {
        sender: Located<'a>,
        receiver: Located<'a>,
        comm: &'a Communicator,
    },
    SharedCommRank(Located<'a>, Located<'a>, &'a Communicator),
    IdsDiffer(Located<'a>, Located<'a>, &'a Communicator),
    IdGuessed(Located<'a>, &'a Communicator),
    /// A member that has freed and forgotten the communicator, or knows it by another id.
    Stranger(Located<'a>, &'a Communicator),
    Cancelling(Located<'a>, &'a Communicator),
    /// The rank or a partner has named different groups in `MPI_Win_post` or `MPI_Win_start`.
    UncountedEpochs(Located<'a>, &'a Communicator),
    Partitioned(Located<'a>, &'a Communicator),
}

#[derive(Default)]
pub struct Audit<'a> {
    of_job: Option<Flaw<'a>>,
    of_processes: FxHashMap<usize, Flaw<'a>>,
    of_comms: FxHashMap<CommId, Flaw<'a>>,
    cancelling: FxHashSet<(usize, CommId)>,
}

impl<'a> Audit<'a> {
    pub fn of(job: &'a Job<'a>, shared_comms: &SharedComms<'a>) -> Self {
        let mut audit = Self { of_job: job.shared_rank().map(|(a, b)| Flaw::SharedRank(a, b)), ..Self::default() };
        for (id, shared_comm) in shared_comms {
            audit.of_comms.extend(check_participants(shared_comm).map(|flaw| (*id, flaw)));
        }
        audit.compare_alike(shared_comms);
        for (source, destination) in job.matching().overdrawn() {
            // Ids that are mixed up explain the surplus too.
            let is_explained = audit.of_comms.contains_key(&source.comm.id) || has_freed_a_receive(&destination);
            if is_at_rest(source.at) && is_at_rest(destination.at) && !is_explained {
                let flaw =
                    Flaw::MoreReceivedThanSent { sender: source.at, receiver: destination.at, comm: source.comm };
                audit.of_processes.insert(source.at.position, flaw);
            }
        }
        for at in &job.processes {
            let books = at.books();
            // A failed collective is in the books; what follows from it is left to `SharedComm::is_numbered`.
            let loss = books.losses.keys().find(|loss| **loss != Loss::Collectives);
            audit.of_processes.extend(loss.map(|loss| (at.position, Flaw::Incomplete(*at, *loss))));
            let cancelled = books.requests.iter().filter(|request| request.state == RequestState::Cancelling);
            let comms = cancelled.filter_map(|request| books.communicator(&request.call));
            audit.cancelling.extend(comms.map(|comm| (at.position, comm.id)));
        }
        audit
    }

    /// A process with a flaw may do, or have done, anything.
    pub fn of_process(&self, position: usize) -> Option<Flaw<'a>> {
        self.of_job.or_else(|| self.of_processes.get(&position).copied())
    }

    pub fn of_comm(&self, comm: &Communicator) -> Option<Flaw<'a>> {
        self.of_comms.get(&comm.id).copied()
    }

    pub fn cancelling(&self, at: Located<'a>, comm: &'a Communicator) -> Option<Flaw<'a>> {
        self.cancelling.contains(&(at.position, comm.id)).then_some(Flaw::Cancelling(at, comm))
    }

    /// If one member has missed a constructor, each of its later communicators has the id of the others'
    /// previous one. That shows only at the ends: each has a live one that the other lacks.
    fn compare_alike(&mut self, shared_comms: &SharedComms<'a>) {
        let mut alike: FxHashMap<_, Vec<(CommId, &SharedComm<'a>)>> = FxHashMap::default();
        for (id, shared_comm) in
            shared_comms.iter().filter(|(_, shared_comm)| shared_comm.participants[0].comm.origin.is_some())
        {
            alike.entry(signatures(shared_comm.participants[0].comm)).or_default().push((*id, shared_comm));
        }
        for mut family in alike.into_values() {
            family.sort_unstable_by_key(|(id, _)| *id);
            let partial: Vec<&SharedComm> = family
                .iter()
                .map(|(_, shared_comm)| *shared_comm)
                .filter(|shared_comm| !is_full(shared_comm))
                .collect();
            let only_in = |one: &SharedComm<'a>, other: &SharedComm| {
                let position_in_other = |participant: &Participant| {
                    other.participants.binary_search_by_key(&participant.at.position, |it| it.at.position)
                };
                one.participants
                    .iter()
                    .find(|participant| !participant.has_left() && position_in_other(participant).is_err())
                    .copied()
            };
            let Some((first, others)) = partial.split_first() else { continue };
            if let Some((a, b)) = others.iter().find_map(|other| only_in(first, other).zip(only_in(other, first))) {
                for (id, shared_comm) in &family {
                    self.of_comms.entry(*id).or_insert(Flaw::IdsDiffer(*a.at, *b.at, shared_comm.participants[0].comm));
                }
            }
        }
    }
}

/// Equal on both sides of an intercommunicator.
fn signatures(comm: &Communicator) -> [u64; 2] {
    let (local, peers) = (comm.local.signature, comm.peers().signature);
    [local.min(peers), local.max(peers)]
}

/// Whether every member has the communicator in its books, or none still uses it.
fn is_full(shared_comm: &SharedComm) -> bool {
    let comm = shared_comm.participants[0].comm;
    let members = u64::from(comm.local.size) + comm.remote.as_ref().map_or(0, |remote| remote.size.into());
    shared_comm.participants.len() as u64 >= members
        || shared_comm.participants.iter().all(|participant| participant.has_left())
}

fn check_participants<'a>(shared_comm: &SharedComm<'a>) -> Option<Flaw<'a>> {
    let first = shared_comm.participants.first()?;
    // What a spawned world calls its parent, the other world has made.
    let kind = |comm: &Communicator| match comm.kind {
        CommKind::Parent => discriminant(&CommKind::Derived),
        _ => discriminant(&comm.kind),
    };
    let shape = |comm: &Communicator| (signatures(comm), kind(comm));
    if let Some(other) =
        shared_comm.participants.iter().find(|participant| shape(participant.comm) != shape(first.comm))
    {
        return Some(Flaw::IdsDiffer(*first.at, *other.at, first.comm));
    }
    let place = |participant: &&Participant| (participant.comm.local.signature, participant.rank());
    let mut participants: Vec<&Participant> = shared_comm.participants.iter().collect();
    participants.sort_by_key(place);
    let shared = participants.windows(2).find(|pair| place(&pair[0]) == place(&pair[1]));
    let guessed = shared_comm.participants.iter().find(|participant| participant.comm.is_id_guessed);
    guessed
        .map(|participant| Flaw::IdGuessed(*participant.at, participant.comm))
        .or(shared.map(|pair| Flaw::SharedCommRank(*pair[0].at, *pair[1].at, pair[0].comm)))
}

/// Whether the counts of `at` agree with its requests: they change one after the other in a call that starts one.
fn is_at_rest(at: Located) -> bool {
    let starts = |call: &Call| call.function.spec().has(Role::Request) || call.function.spec().kind == Kind::Start;
    !may_have_moved(at.process) && !at.books().current_calls().any(starts)
}

/// A freed receive was counted when it was posted, and its message may never have come.
fn has_freed_a_receive(MessageEnd { at, comm }: &MessageEnd) -> bool {
    let mut freed = at.books().requests.iter().filter(|request| request.state == RequestState::Freed);
    freed.any(|Request { call, .. }| {
        call.function.spec().kind == Kind::Recv && at.books().communicator(call).is_some_and(|its| its.id == comm.id)
    })
}
