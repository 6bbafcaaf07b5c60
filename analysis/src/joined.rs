//! Makes one job of the worlds that share communicators, so that a wait for a rank of another world can be followed.
//!
//! Neither world can name the other's members, so the two sides of a meeting are paired by what they do know: the launcher or
//! the port, the sizes of the groups, and the time. Where that leaves a choice, the worlds are left apart. The ranks of joined
//! worlds are numbered in turn, and each process keeps a [`World`] that tells its own number.

use std::borrow::Cow;
use std::collections::BTreeMap;

use mpitask_protocol::communicator::{Bridge, Communicator, Meeting, Members};
use mpitask_protocol::fingerprint;
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommId, JobId, WorldRank};
use mpitask_protocol::snapshot::{Node, Process, SilentNode, World};
use petgraph::unionfind::UnionFind;

/// In seconds: how far the clocks of two hosts may be apart.
const CLOCK_SKEW: f64 = 0.25;
/// A meeting's candidates are compared pairwise, so with more sides than this no worlds are joined.
const MOST_SIDES: usize = 4096;

/// A world, and its id for the intercommunicator of a meeting.
type SideId = (JobId, CommId);

/// One world's side of a meeting, from all its members' records.
struct MeetingSide<'a> {
    id: SideId,
    bridge: Bridge,
    family: Option<u64>,
    /// `None` if the members are on several.
    host: Option<&'a str>,
}

impl MeetingSide<'_> {
    fn may_have_met(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.bridge, &other.bridge);
        let is_same_meeting = match (ours.meeting, theirs.meeting) {
            (Meeting::Spawning, Meeting::Spawned) | (Meeting::Spawned, Meeting::Spawning) => {
                self.family.is_some() && self.family == other.family
            }
            (Meeting::AtPort(Some(port)), Meeting::AtPort(Some(other_port))) => port == other_port,
            _ => false,
        };
        let skew = if self.host.is_some() && self.host == other.host { 0.0 } else { CLOCK_SKEW };
        is_same_meeting
            && self.id.0 != other.id.0
            && ours.sizes == [theirs.sizes[1], theirs.sizes[0]]
            && ours.began <= theirs.ended + skew
            && theirs.began <= ours.ended + skew
    }
}

fn meeting_sides(nodes: &[Node]) -> Vec<MeetingSide<'_>> {
    let mut sides: BTreeMap<SideId, MeetingSide> = BTreeMap::new();
    for snapshot in nodes.iter().map(|node| &node.snapshot) {
        for process in snapshot.processes.iter().filter(|process| process.identity.knows_other_worlds) {
            for bridge in process.books.all_communicators().filter_map(|comm| comm.bridge.as_deref()) {
                let (id, host) = ((snapshot.job, bridge.first), Some(snapshot.host.as_str()));
                let side = sides.entry(id).or_insert(MeetingSide {
                    id,
                    bridge: *bridge,
                    family: process.identity.family,
                    host,
                });
                side.host = side.host.filter(|_| side.host == host);
                (side.bridge.began, side.bridge.ended) =
                    (side.bridge.began.min(bridge.began), side.bridge.ended.max(bridge.ended));
                if let Meeting::AtPort(Some(_)) = bridge.meeting {
                    side.bridge.meeting = bridge.meeting;
                }
            }
        }
    }
    sides.into_values().collect()
}

/// For each side that has just one possible partner, which has no other: that partner.
fn partners(sides: &[MeetingSide]) -> BTreeMap<SideId, SideId> {
    let only_partner = |side: &MeetingSide| {
        let mut candidates = sides.iter().filter(|other| side.may_have_met(other));
        Some((side.id, candidates.next().filter(|_| candidates.next().is_none())?.id))
    };
    let chosen: BTreeMap<SideId, SideId> =
        sides.iter().filter(|_| sides.len() <= MOST_SIDES).filter_map(only_partner).collect();
    chosen
        .iter()
        .filter(|(side, partner)| chosen.get(partner) == Some(side))
        .map(|(side, partner)| (*side, *partner))
        .collect()
}

/// Where a world's ranks go in the joined job.
#[derive(Clone, Copy)]
struct Seat {
    /// The world that the job is known by: the oldest.
    lead: JobId,
    world: World,
    /// Of all the joined worlds.
    total: u32,
}

fn seats(nodes: &[Node], partners: &BTreeMap<SideId, SideId>) -> BTreeMap<JobId, Seat> {
    let mut worlds: BTreeMap<JobId, (bool, f64, u32)> = BTreeMap::new();
    for snapshot in nodes.iter().map(|node| &node.snapshot) {
        for identity in snapshot.processes.iter().map(|process| &process.identity) {
            let (_, started, size) = worlds.entry(snapshot.job).or_insert((identity.spawned, identity.started, 0));
            (*started, *size) = (started.min(identity.started), (*size).max(identity.world_size.unwrap_or(0)));
        }
    }
    let mut worlds: Vec<_> = worlds.into_iter().collect();
    worlds.sort_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let positions: BTreeMap<JobId, usize> = worlds.iter().map(|(job, _)| *job).zip(0..).collect();
    let mut connected = UnionFind::new(worlds.len());
    partners.iter().for_each(|((ours, _), (theirs, _))| _ = connected.union(positions[ours], positions[theirs]));
    let systems = crate::grouped(&worlds, |(job, _)| connected.find(positions[job]));
    let mut seats = BTreeMap::new();
    for system in systems.into_iter().filter(|system| system.len() > 1) {
        let (lead, mut first) = (system[0].0, 0u32);
        let total = system.iter().fold(0u32, |sum, (_, (.., size))| sum.saturating_add(*size));
        for (job, (.., size)) in system {
            seats.insert(*job, Seat { lead, world: World { first, job: *job }, total });
            first = first.saturating_add(*size);
        }
    }
    seats
}

/// `nodes`, with each set of connected worlds as one job. A world that has a silent node is left alone.
pub fn join_worlds<'a>(nodes: &'a [Node], silent: &[SilentNode]) -> Cow<'a, [Node]> {
    let mut partners = partners(&meeting_sides(nodes));
    partners.retain(|(ours, _), (theirs, _)| silent.iter().all(|node| node.job != *ours && node.job != *theirs));
    if partners.is_empty() {
        return Cow::Borrowed(nodes);
    }
    let (seats, mut nodes) = (seats(nodes, &partners), nodes.to_vec());
    let mut shared_groups = BTreeMap::new();
    for snapshot in nodes.iter_mut().map(|node| &mut node.snapshot) {
        let Some(seat) = seats.get(&snapshot.job) else { continue };
        snapshot.job = seat.lead;
        for process in &mut snapshot.processes {
            renumber(process, seat);
            for (_, comm) in process.books.communicators.iter_mut() {
                rename(comm, seat.world.job, &partners, &mut shared_groups);
            }
        }
    }
    let joined = nodes.iter_mut().flat_map(|node| &mut node.snapshot.processes).filter(|it| it.world.is_some());
    for (_, comm) in joined.flat_map(|process| process.books.communicators.iter_mut()) {
        let comm = &mut **comm;
        for side in [&mut comm.local].into_iter().chain(&mut comm.remote) {
            shared_groups
                .get(&side.signature)
                .into_iter()
                .for_each(|whole: &SharedGroup| side.group.clone_from(&whole.group));
        }
    }
    Cow::Owned(nodes)
}

fn renumber(process: &mut Process, seat: &Seat) {
    let (identity, first) = (&mut process.identity, seat.world.first);
    process.world = Some(seat.world);
    identity.rank = identity.rank.map(|rank| WorldRank(rank.0.saturating_add(first)));
    identity.world_size = Some(seat.total);
    let forming = process.books.forming.iter_mut().map(|forming| &mut forming.members);
    forming.for_each(|members| members.signature = fingerprint((seat.world.job, members.signature)));
    let of_comms = process.books.communicators.iter_mut().flat_map(|(_, comm)| {
        let comm = &mut **comm;
        let remote = comm.remote.as_mut().map(|remote| &mut remote.group);
        [&mut comm.local.group, &mut comm.exposed_to, &mut comm.accessing].into_iter().chain(remote)
    });
    let of_forming = process.books.common.forming.iter_mut().map(|forming| &mut forming.members.group);
    of_comms.chain(of_forming).flatten().for_each(|group| group.shift(first));
}

/// One group of a communicator that two worlds share, as far as it has been put together from what each knows.
struct SharedGroup {
    /// `None` if a world has not looked its members up.
    group: Option<Group>,
    told_by: Vec<JobId>,
}

/// Gives `comm` an id that is the same in each world that has it, and in no other.
fn rename(
    comm: &mut Communicator,
    job: JobId,
    partners: &BTreeMap<SideId, SideId>,
    shared_groups: &mut BTreeMap<u64, SharedGroup>,
) {
    let is_foreign = |side: &Members| side.group.as_ref().is_none_or(Group::has_unknown);
    let bridge = comm.bridge.as_deref().filter(|_| is_foreign(&comm.local) || is_foreign(comm.peers()));
    let meeting = bridge.and_then(|it| Some(((job, it.first), *partners.get(&(job, it.first))?, it.descent)));
    let Some((ours, theirs, descent)) = meeting else {
        comm.id = CommId(fingerprint((job, comm.id)));
        return;
    };
    comm.id = CommId(fingerprint((ours.min(theirs), descent)));
    let (id, owner) = (comm.id, comm.remote.as_ref().map(|_| ours.0));
    for (side, owner) in
        [(&mut comm.local, owner)].into_iter().chain(comm.remote.as_mut().map(|it| (it, Some(theirs.0))))
    {
        side.signature = fingerprint((id, owner));
        let shared = shared_groups
            .entry(side.signature)
            .or_insert_with(|| SharedGroup { group: side.group.clone(), told_by: vec![job] });
        if !shared.told_by.contains(&job) {
            shared.told_by.push(job);
            let both = shared.group.as_ref().zip(side.group.as_ref());
            shared.group = both.map(|(a, b)| a.members().zip(b.members()).map(|(a, b)| a.or(b)).collect());
        }
    }
}
