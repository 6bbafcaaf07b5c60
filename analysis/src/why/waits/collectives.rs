//! What collectives wait for. All members in one collective share its vertices, so the graph stays linear.
//!
//! A member firmly needs only those whose data it gets. The library may also make it wait for any other.

use mpitask_protocol::calls::{Flow, Kind, Making};
use mpitask_protocol::communicator::{Communicator, Members, Topology};
use mpitask_protocol::ids::{CommId, CommRank, Peer};
use mpitask_protocol::snapshot::{Call, Request};
use rustc_hash::FxHashMap;

use super::{Builder, Need};
use crate::datatype::measures;
use crate::process::Located;
use crate::why::divergence::{Difference, difference_at};
use crate::why::graph::{Hold, Vertex};
use crate::why::participant::{Participant, is_comm_free};

/// One group of a communicator.
struct GroupProgress<'a> {
    /// Free if any member is.
    any: Vertex,
    quiet: f32,
    /// A member that was heard from, and lacks the communicator.
    stranger: Option<Located<'a>>,
    /// The fewest collectives that a member is known to have entered.
    fewest: u64,
    /// For each count of collectives that a member has, ascending: all members with at most that count.
    behind: Vec<(u64, Vertex)>,
}

/// What the members in one collective share.
#[derive(Clone, Copy)]
struct SharedCollective {
    /// The members that have not entered the collective: among the peers, and among all.
    missing_peers: Option<Vertex>,
    missing: Option<Vertex>,
    members: Vertex,
    /// What the library may add to what MPI requires.
    loose: Vertex,
    is_mismatched: bool,
}

#[derive(Default)]
pub struct CollectiveVertices<'a> {
    sides: FxHashMap<(CommId, u64), GroupProgress<'a>>,
    /// By communicator, side, number and, for a persistent collective, start.
    meetings: FxHashMap<(CommId, u64, u64, Option<u32>), SharedCollective>,
}

/// The ranks that a neighbourhood collective receives from, and those that it sends to.
fn neighbors(at: Located, comm: &Communicator) -> Option<[Vec<CommRank>; 2]> {
    let both = match comm.topology.as_ref()? {
        Topology::DistGraph { sources, destinations } => return Some([sources.clone(), destinations.clone()]),
        Topology::Graph { neighbors, .. } => neighbors.clone(),
        cartesian => cartesian.grid_neighbors(at.books().rank_in(comm)).into_iter().flatten().collect(),
    };
    Some([both.clone(), both])
}

fn moves_data(at: Located, call: &Call) -> bool {
    let size = call.transfer.datatype.and_then(|datatype| measures(at.books(), datatype)).map(|it| it.size);
    call.transfer.count > Some(0) && size > Some(0)
}

/// Whether `member` has entered collective `number` of `comm`, or made that `start` of a persistent one.
/// `None` if it lacks the communicator.
fn has_entered(member: Located, comm: CommId, number: u64, start: Option<u32>) -> Option<bool> {
    let books = member.books();
    let (id, _) = books.communicators.iter().find(|(_, theirs)| theirs.id == comm)?;
    let is_behind = |start: u32| {
        let is_it = |request: &&Request| request.call.comm == Some(*id) && request.call.number() == Some(number);
        books.requests.iter().find(is_it).is_some_and(|request| start.wrapping_sub(request.ordinal) as i32 > 0)
    };
    let log = books.collectives.get(id).filter(|log| log.count >= number);
    Some(
        log.is_some_and(|log| !log.run_at(number).is_some_and(|run| is_comm_free(&run.call)))
            && !start.is_some_and(is_behind),
    )
}

impl<'a> Builder<'a, '_> {
    fn side(&mut self, comm: &'a Communicator, members: &Members) -> &GroupProgress<'a> {
        let key = (comm.id, members.signature);
        if !self.collectives.sides.contains_key(&key) {
            let side = self.new_side(comm, members);
            self.collectives.sides.insert(key, side);
        }
        &self.collectives.sides[&key]
    }

    fn new_side(&mut self, comm: &'a Communicator, members: &Members) -> GroupProgress<'a> {
        let participants = self.shared_comms.get(&comm.id).map_or(&[][..], |shared_comm| &shared_comm.participants);
        let on_side =
            || participants.iter().filter(|participant| participant.comm.local.signature == members.signature);
        let mut counts: Vec<(u64, Vertex)> =
            on_side().map(|participant| (participant.count(), Vertex::new(participant.at.position))).collect();
        let mut all: Vec<Vertex> = counts.iter().map(|(_, vertex)| *vertex).collect();
        let (fewest, mut stranger) = (counts.iter().map(|(count, _)| *count).min().unwrap_or(u64::MAX), None);
        if all.len() < members.size as usize {
            let (job, group) = (self.job, self.job.group(comm, members));
            let mut others: Vec<_> = group.members().map(|rank| rank.and_then(|rank| job.process(rank))).collect();
            others.retain(|other| all.binary_search(&self.vertex_of(*other)).is_err());
            others.dedup_by_key(|other| other.map(|at| at.position));
            stranger = others.iter().flatten().next().copied();
            for other in others {
                // The member may have entered, freed the communicator, and forgotten it.
                counts.push((0, self.stranger(other, comm)));
                all.push(self.vertex_of(other));
            }
        }
        counts.sort_unstable();
        let mut behind: Vec<(u64, Vertex)> = Vec::new();
        for equal in counts.chunk_by(|a, b| a.0 == b.0) {
            let inputs: Vec<Vertex> = equal.iter().chain(behind.last()).map(|(_, vertex)| *vertex).collect();
            behind.push((equal[0].0, self.graph.all(&inputs)));
        }
        GroupProgress {
            quiet: self.quiet(all.iter().copied()),
            any: self.graph.any(Hold::Firm, all),
            stranger,
            fewest,
            behind,
        }
    }

    /// Any of the processes that can send on `comm`, and one that lacks it in its books.
    pub(super) fn any_peer(&mut self, at: Located, comm: &'a Communicator) -> (Vertex, Option<Located<'a>>) {
        if !self.shared_comms.contains_key(&comm.id) {
            return (Vertex::new(at.position), None);
        }
        let side = self.side(comm, comm.peers());
        (side.any, side.stranger)
    }

    /// The members that may not have entered a collective, and whether the books of any of them show it.
    fn missing(
        &mut self,
        comm: &'a Communicator,
        members: &Members,
        number: u64,
        start: Option<u32>,
    ) -> (Option<Vertex>, bool) {
        let GroupProgress { behind, fewest, .. } = self.side(comm, members);
        let is_one_behind = *fewest < number;
        let not_entered = behind[..behind.partition_point(|(count, _)| *count < number)].last().map(|(_, all)| *all);
        let participants = self
            .shared_comms
            .get(&comm.id)
            .filter(|_| start.is_some())
            .map_or(&[][..], |shared_comm| &shared_comm.participants);
        let is_late = |participant: &&Participant| {
            participant.comm.local.signature == members.signature
                && has_entered(*participant.at, comm.id, number, start) == Some(false)
        };
        let mut missing: Vec<Vertex> =
            participants.iter().filter(is_late).map(|participant| Vertex::new(participant.at.position)).collect();
        let is_shown = is_one_behind || !missing.is_empty();
        missing.extend(not_entered);
        ((!missing.is_empty()).then(|| self.graph.all(&missing)), is_shown)
    }

    fn meeting(&mut self, comm: &'a Communicator, number: u64, start: Option<u32>) -> SharedCollective {
        let key = (comm.id, comm.local.signature, number, start);
        if let Some(known) = self.collectives.meetings.get(&key) {
            return *known;
        }
        let (mut missing, mut members, mut quiet, mut missing_peers) = (Vec::new(), Vec::new(), f32::INFINITY, None);
        let mut is_any_shown = false;
        for side in [&comm.local].into_iter().chain(&comm.remote) {
            let is_shown;
            (missing_peers, is_shown) = self.missing(comm, side, number, start);
            is_any_shown |= is_shown;
            missing.extend(missing_peers);
            let side = self.side(comm, side);
            members.push(side.any);
            quiet = quiet.min(side.quiet);
        }
        // Different operations give a wrong result, but no hang.
        let diverged = self.shared_comms.get(&comm.id).filter(|shared_comm| shared_comm.divergence.is_some());
        let is_mismatched = diverged
            .and_then(|shared_comm| difference_at(&shared_comm.participants, number))
            .is_some_and(|it| it != Difference::Operation);
        let hold = match missing[..] {
            _ if is_any_shown || is_mismatched => Hold::Soft(quiet),
            [] => Hold::Underway,
            _ => Hold::Doubted,
        };
        let meeting = SharedCollective {
            missing_peers,
            missing: (!missing.is_empty()).then(|| self.graph.all(&missing)),
            loose: self.graph.any(hold, members.iter().copied()),
            members: self.graph.any(Hold::Firm, members),
            is_mismatched,
        };
        *self.collectives.meetings.entry(key).or_insert(meeting)
    }

    /// Once members have diverged, their numbers no longer say which calls meet.
    fn is_in_step(&self, comm: &Communicator) -> bool {
        self.shared_comms
            .get(&comm.id)
            .is_none_or(|shared_comm| shared_comm.is_numbered && shared_comm.divergence.is_none())
    }

    pub(super) fn add_collective(
        &mut self,
        at: Located,
        call: &'a Call,
        comm: &'a Communicator,
        request: Option<&Request>,
    ) -> Vertex {
        let spec = call.function.spec();
        let is_external = matches!(spec.kind, Kind::NewComm(Making::Spawn | Making::Connect));
        let Some(number) = call.number().filter(|_| self.shared_comms.contains_key(&comm.id) && !is_comm_free(call))
        else {
            return if is_external { self.beyond(call) } else { self.local(call) };
        };
        if !is_external && self.shared_comms.get(&comm.id).is_some_and(|shared_comm| !shared_comm.is_numbered) {
            let (peers, _) = self.any_peer(at, comm);
            return self.wait(call, Need::Progress, self.everyone, peers);
        }
        let start = request.filter(|_| spec.persistent).map(|request| request.ordinal);
        let meeting = self.meeting(comm, number, start);
        let root = at.books().peer(&call.transfer);
        let is_root =
            root == Some(if comm.remote.is_some() { Peer::Root } else { Peer::Rank(at.books().rank_in(comm)) });
        let required = match (spec.kind, root) {
            _ if !self.is_in_step(comm) => None,
            (Kind::Collective(Flow::All), _) if call.transfer.count.is_none() => meeting.missing_peers,
            _ if !moves_data(at, call) => None,
            (Kind::Collective(Flow::All), _) => meeting.missing_peers,
            (Kind::Collective(Flow::ToRoot), _) if is_root => meeting.missing_peers,
            (Kind::Collective(Flow::FromRoot), Some(Peer::Rank(root))) => {
                let root =
                    self.job.peer(comm, root).filter(|root| has_entered(*root, comm.id, number, start) == Some(false));
                root.map(|root| Vertex::new(root.position))
            }
            _ => None,
        };
        let (need, blame) = match required.or(meeting.missing) {
            _ if meeting.is_mismatched => (Need::Agreement, meeting.members),
            Some(missing) => (Need::Members, missing),
            None if is_external => return self.beyond(call),
            None => (Need::Progress, meeting.members),
        };
        let vertex = required.map_or(meeting.loose, |required| self.graph.all(&[required, meeting.loose]));
        self.wait(call, need, vertex, blame)
    }

    pub(super) fn add_neighborhood(
        &mut self,
        at: Located,
        call: &'a Call,
        comm: &'a Communicator,
        request: Option<&Request>,
    ) -> Vertex {
        let (Some(number), Some(neighbors), true) = (call.number(), neighbors(at, comm), self.is_in_step(comm)) else {
            return self.add_collective(at, call, comm, request);
        };
        let start = request.filter(|_| call.function.spec().persistent).map(|request| request.ordinal);
        let [sources, destinations] = neighbors.map(|ranks| {
            let members = ranks.into_iter().map(|rank| self.job.peer(comm, rank));
            members
                .map(|member| match member.and_then(|it| has_entered(it, comm.id, number, start)) {
                    None => (self.stranger(member, comm), None),
                    entered => (self.vertex_of(member), entered),
                })
                .collect::<Vec<_>>()
        });
        let all = || sources.iter().chain(&destinations);
        let helpers: Vec<Vertex> = all().map(|(vertex, _)| *vertex).collect();
        let missing: Vec<Vertex> =
            all().filter(|(_, entered)| *entered != Some(true)).map(|(vertex, _)| *vertex).collect();
        if missing.is_empty() {
            let vertex = self.graph.any(Hold::Underway, helpers);
            return self.wait(call, Need::Progress, vertex, vertex);
        }
        let required = sources.iter().filter(|(_, entered)| *entered == Some(false) && moves_data(at, call));
        let parts: Vec<Vertex> = required.map(|(vertex, _)| *vertex).chain([self.soft(at, &helpers)]).collect();
        let (vertex, blame) = (self.graph.all(&parts), self.graph.all(&missing));
        self.wait(call, Need::Members, vertex, blame)
    }

    /// A leader in `MPI_Intercomm_create` waits for the other.
    pub(super) fn add_leader(&mut self, at: Located, call: &'a Call, comm: &Communicator) -> Vertex {
        let Some(rank) = at.books().peer_rank(call.sent_half()) else { return self.local(call) };
        let other = self.job.peer(comm, rank);
        let answers = |other: Located, theirs: &Call| {
            theirs.function == call.function
                && (other.books().peer_rank(theirs.sent_half()), theirs.sent_half().tag)
                    == (Some(at.books().rank_in(comm)), call.sent_half().tag)
        };
        if other.is_some_and(|other| other.books().current_calls().any(|theirs| answers(other, theirs))) {
            return self.wait(call, Need::Progress, self.everyone, self.everyone);
        }
        let other = self.vertex_of(other);
        let vertex = self.soft(at, &[other]);
        self.wait(call, Need::Partner, vertex, other)
    }
}
