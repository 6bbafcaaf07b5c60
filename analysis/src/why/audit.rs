//! Checks the books before they are judged. What is missing from them proves nothing about the program, so
//! a wait that rests on a flawed part of them is no part of a deadlock.

use std::mem::discriminant;

use mpitask_protocol::calls::{Kind, Role};
use mpitask_protocol::communicator::Communicator;
use mpitask_protocol::ids::CommId;
use mpitask_protocol::snapshot::{Call, Liveness, Loss, Request, RequestState};
use rustc_hash::{FxHashMap, FxHashSet};

use super::teams::{Seat, Team, Teams};
use crate::job::{Job, Located};
use crate::losses::explain;
use crate::matching::End;
use crate::text::printable;

#[derive(Clone, Copy)]
pub enum Flaw<'a> {
    /// Two jobs have been taken for one, or a rank has run two programs.
    SharedRank(Located<'a>, Located<'a>),
    Incomplete(Located<'a>, Loss),
    /// So the sender has made calls unseen.
    MoreReceivedThanSent {
        sender: Located<'a>,
        receiver: Located<'a>,
        comm: &'a Communicator,
    },
    SharedSeat(Located<'a>, Located<'a>, &'a Communicator),
    IdsDiffer(Located<'a>, Located<'a>, &'a Communicator),
    IdGuessed(Located<'a>, &'a Communicator),
    /// A member that has freed and forgotten the communicator, or knows it by another id.
    Stranger(Located<'a>, &'a Communicator),
    Cancelling(Located<'a>, &'a Communicator),
    /// It or a partner has named different groups in `MPI_Win_post` or `MPI_Win_start`.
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
    pub fn of(job: &'a Job<'a>, teams: &Teams<'a>) -> Self {
        let mut audit = Self { of_job: job.shared_rank().map(|(a, b)| Flaw::SharedRank(a, b)), ..Self::default() };
        for (id, team) in teams {
            audit.of_comms.extend(check_team(team).map(|flaw| (*id, flaw)));
        }
        audit.compare_alike(teams);
        for (source, destination) in &job.matching.overdrawn {
            // Ids that are mixed up explain it too.
            let is_explained = audit.of_comms.contains_key(&source.comm.id) || has_freed_a_receive(destination);
            if is_at_rest(source.at) && is_at_rest(destination.at) && !is_explained {
                let flaw =
                    Flaw::MoreReceivedThanSent { sender: source.at, receiver: destination.at, comm: source.comm };
                audit.of_processes.insert(source.at.position, flaw);
            }
        }
        for at in &job.processes {
            let books = at.books();
            // A failed collective is in the books; what follows from it is left to `Team::is_numbered`.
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
    fn compare_alike(&mut self, teams: &Teams<'a>) {
        let mut alike: FxHashMap<_, Vec<(CommId, &Team<'a>)>> = FxHashMap::default();
        for (id, team) in teams.iter().filter(|(_, team)| team.seats[0].comm.origin.is_some()) {
            alike.entry(signatures(team.seats[0].comm)).or_default().push((*id, team));
        }
        for mut family in alike.into_values() {
            family.sort_unstable_by_key(|(id, _)| *id);
            let partial: Vec<&Team> = family.iter().map(|(_, team)| *team).filter(|team| !is_full(team)).collect();
            let only_in = |one: &Team<'a>, other: &Team| {
                let is_seated = |seat: &Seat| other.seats.binary_search_by_key(&seat.at.position, |it| it.at.position);
                one.seats.iter().find(|seat| !seat.has_left && is_seated(seat).is_err()).copied()
            };
            let Some((first, others)) = partial.split_first() else { continue };
            if let Some((a, b)) = others.iter().find_map(|other| only_in(first, other).zip(only_in(other, first))) {
                for (id, team) in &family {
                    self.of_comms.entry(*id).or_insert(Flaw::IdsDiffer(a.at, b.at, team.seats[0].comm));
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

/// Whether every member has it in its books, or none still uses it.
fn is_full(team: &Team) -> bool {
    let comm = team.seats[0].comm;
    let members = u64::from(comm.local.size) + comm.remote.as_ref().map_or(0, |remote| remote.size.into());
    team.seats.len() as u64 >= members || team.seats.iter().all(|seat| seat.has_left)
}

fn check_team<'a>(team: &Team<'a>) -> Option<Flaw<'a>> {
    let first = team.seats.first()?;
    let shape = |comm: &Communicator| (signatures(comm), discriminant(&comm.kind));
    if let Some(other) = team.seats.iter().find(|seat| shape(seat.comm) != shape(first.comm)) {
        return Some(Flaw::IdsDiffer(first.at, other.at, first.comm));
    }
    let place = |seat: &&Seat| (seat.comm.local.signature, seat.comm.rank);
    let mut seats: Vec<&Seat> = team.seats.iter().collect();
    seats.sort_by_key(place);
    let shared = seats.windows(2).find(|pair| place(&pair[0]) == place(&pair[1]));
    let guessed = team.seats.iter().find(|seat| seat.comm.is_id_guessed);
    guessed
        .map(|seat| Flaw::IdGuessed(seat.at, seat.comm))
        .or(shared.map(|pair| Flaw::SharedSeat(pair[0].at, pair[1].at, pair[0].comm)))
}

/// Whether its counts agree with its requests: they change one after the other in a call that starts one.
fn is_at_rest(at: Located) -> bool {
    let has_moved = at.process.motion.as_ref().map_or(at.process.liveness != Liveness::Exited, |it| it.moved);
    let starts = |call: &Call| call.function.spec().has(Role::Request) || call.function.spec().kind == Kind::Start;
    !has_moved && !at.books().current_calls().any(starts)
}

/// It was counted when it was posted, and its message may never have come.
fn has_freed_a_receive(End { at, comm }: &End) -> bool {
    let mut freed = at.books().requests.iter().filter(|request| request.state == RequestState::Freed);
    freed.any(|Request { call, .. }| {
        call.function.spec().kind == Kind::Recv && at.books().communicator(call).is_some_and(|its| its.id == comm.id)
    })
}

impl Flaw<'_> {
    pub fn explain(self, job: &Job) -> String {
        let name = |comm| job.comm_phrase(Some(comm));
        match self {
            Self::SharedRank(a, b) => {
                let [first, second] = [a, b].map(|at| format!("pid {} on {}", at.process.pid, printable(at.host)));
                format!("two processes are both rank {} ({first}, {second})", a.rank())
            }
            Self::Incomplete(at, loss) => format!("the record of rank {} is incomplete: {}", at.rank(), explain(loss)),
            Self::MoreReceivedThanSent { sender, receiver, comm } => format!(
                "rank {} has received more on {} than rank {} was seen to send",
                receiver.rank(),
                name(comm),
                sender.rank()
            ),
            Self::SharedSeat(a, b, comm) => {
                format!("ranks {} and {} both claim to be rank {} of {}", a.rank(), b.rank(), comm.rank, name(comm))
            }
            Self::IdsDiffer(a, b, comm) => {
                format!("the records of ranks {} and {} disagree on which is {}", a.rank(), b.rank(), name(comm))
            }
            Self::IdGuessed(at, comm) => {
                format!("rank {} could not tell {} from others with the same members", at.rank(), name(comm))
            }
            Self::Stranger(at, comm) => {
                format!("rank {} has no record of {}, which it may have used and freed", at.rank(), name(comm))
            }
            Self::UncountedEpochs(at, comm) => {
                format!("the epochs of rank {} on {} cannot be paired with its partners'", at.rank(), name(comm))
            }
            Self::Partitioned(at, comm) => {
                format!("the other side of rank {}'s partitioned transfer on {} may be over", at.rank(), name(comm))
            }
            Self::Cancelling(at, comm) => {
                format!("rank {} has cancelled a request on {}, and the outcome is not known", at.rank(), name(comm))
            }
        }
    }
}
