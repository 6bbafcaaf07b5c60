//! Describes each new communicator, window and file, and gives it an id on which all its members agree
//! without communicating.
//!
//! Members call a parent's constructors in the same order, so the parent's id and the number of its
//! earlier children name the call. The groups then tell apart what one call made, such as the halves of
//! a split. A constructor without a common parent is numbered among those with the same groups and tag.

use std::ffi::c_int;

use mpitask_protocol::calls::{Kind, Making, Role};
use mpitask_protocol::communicator::{CommKind, Communicator, Members};
use mpitask_protocol::fingerprint;
use mpitask_protocol::group::Group;
use mpitask_protocol::ids::{CommId, CommRank};
use mpitask_protocol::snapshot::Loss;
use mpitask_shm::Object;

use super::arguments::comm_handle;
use super::{SUCCESS, objects};
use crate::handles::{self, look_up};
use crate::invocation::Invocation;
use crate::queries::OwnedGroup;
use crate::rank::Rank;

/// Open MPI searches the whole world for each member that it translates. This many steps are allowed.
const TRANSLATION_STEPS: u32 = 1 << 20;
/// How many members, evenly spaced, go into a group's signature.
const SAMPLES: u32 = 16;
/// Past this many combinations of groups and tag, new ones are not numbered and may share an id.
const NAMESAKES: usize = 4096;

pub fn make(rank: &Rank, call: &Invocation, run: impl FnOnce() -> c_int) -> c_int {
    let kind = call.spec().kind;
    let parent_id = comm_handle(rank.format, call).map(|handle| look_up(handle).id());
    let parent = match parent_id.and_then(|id| rank.region.object(id)) {
        Some(Object::Communicator(parent)) => Some(parent),
        _ => None,
    };
    // Counted even where the result is `MPI_COMM_NULL`, and when a nonblocking call is made.
    let birth = parent_id.zip(parent.as_ref()).filter(|_| call.spec().is_collective()).map(|(id, parent)| {
        let mut objects = rank.objects();
        let earlier = objects.children.entry(id.0).or_default();
        *earlier += 1;
        fingerprint((parent.id, *earlier))
    });

    let code = run();
    let made = call.get(Role::New).filter(|_| code == SUCCESS);
    let handle = made.and_then(|made| made.handle_at(0, kind == Kind::NewFile || rank.format.wide()));
    if let Some(handle) = handle.filter(|handle| *handle != rank.comm_null) {
        let described = describe(rank, call, handle, parent, birth);
        add(rank, handle, described.map(|new| Communicator { name: None, origin: Some(objects::origin(call)), ..new }));
    }
    code
}

fn describe(
    rank: &Rank,
    call: &Invocation,
    handle: u64,
    parent: Option<Communicator>,
    birth: Option<u64>,
) -> Option<Communicator> {
    // Nothing is asked of these: the result of `MPI_Comm_idup` may not be used yet.
    let like_parent = |kind| Some(Communicator { id: CommId(birth?), kind, ..parent? });
    let making = match call.spec().kind {
        Kind::NewComm(Making::Dup) => return like_parent(CommKind::Derived),
        Kind::NewComm(making) => making,
        kind => {
            let path = call.get(Role::Name).and_then(|name| name.text()).unwrap_or_default();
            let kind = if kind == Kind::NewFile { CommKind::File { path } } else { CommKind::Window };
            return like_parent(kind).map(|new| Communicator { topology: None, ..new });
        }
    };
    let mut new = inspect(rank, handle, CommKind::Derived)?;
    let lineage = match making {
        Making::FromGroup | Making::Bridge => None,
        _ => birth,
    };
    new.id = CommId(fingerprint((new.id, lineage.unwrap_or_else(|| namesake(rank, call, new.id)))));
    new.topology = match making {
        Making::Cartesian => rank.queries.cartesian(handle),
        Making::Graph => rank.queries.graph(handle, new.rank),
        Making::DistGraph => rank.queries.dist_graph(handle),
        _ => None,
    };
    Some(new)
}

fn namesake(rank: &Rank, call: &Invocation, groups: CommId) -> u64 {
    let tags = (call.get(Role::Key).map(|tag| tag.int()), call.get(Role::Name).and_then(|tag| tag.text()));
    let key = fingerprint((groups, tags));
    let namesakes = &mut rank.objects().namesakes;
    if namesakes.len() < NAMESAKES || namesakes.contains_key(&key) {
        *namesakes.entry(key).or_default() += 1;
    }
    fingerprint((key, namesakes.get(&key)))
}

pub fn add_predefined(rank: &Rank) {
    let parent = rank.queries.parent().filter(|parent| *parent != rank.comm_null);
    rank.objects().change_identity(|identity| identity.spawned = parent.is_some());
    let predefined = [(rank.comm_world, CommKind::World), (rank.comm_self, CommKind::OwnProcess)];
    for (number, (handle, kind)) in
        predefined.into_iter().chain(parent.map(|parent| (parent, CommKind::Parent))).enumerate()
    {
        let new = inspect(rank, handle, kind);
        add(rank, handle, new.map(|new| Communicator { id: CommId(fingerprint((new.id, number))), ..new }));
    }
}

fn add(rank: &Rank, handle: u64, communicator: Option<Communicator>) {
    let Some(communicator) = communicator else { return rank.region.count_loss(Loss::Objects) };
    let own_rank = if communicator.remote.is_none() { communicator.rank.0.into() } else { -1 };
    let store = &mut rank.objects().store;
    let id = store.insert(&Object::Communicator(communicator));
    handles::bind(store, handle, id, own_rank);
}

/// Asks the library about `handle`. The id is that of its groups alone.
fn inspect(rank: &Rank, handle: u64, kind: CommKind) -> Option<Communicator> {
    let (world, group) = (rank.world()?, rank.queries.group(handle)?);
    let local = if kind == CommKind::World {
        let size = world.size()?;
        Members { size, signature: size.into(), group: Some(Group::world(size)) }
    } else {
        members(rank, &group, &world)?
    };
    let remote = match rank.queries.remote_group(handle) {
        Some(remote) => Some(members(rank, &remote, &world)?),
        None => None,
    };
    let mut sides = [Some(local.signature), remote.as_ref().map(|remote| remote.signature)];
    sides.sort_unstable();
    let (id, own) = (CommId(fingerprint(sides)), CommRank(group.own_rank()?));
    Some(Communicator {
        id,
        kind,
        name: None,
        origin: None,
        rank: own,
        local,
        remote,
        topology: None,
        exposed_to: None,
        accessing: None,
    })
}

pub fn members(rank: &Rank, group: &OwnedGroup, world: &OwnedGroup) -> Option<Members> {
    let size = group.size()?;
    let limit = rank.group_limit.unwrap_or((TRANSLATION_STEPS / world.size()?.max(1)).max(SAMPLES));
    let spacing = size.div_ceil(SAMPLES).max(1) as usize;
    let whole = size <= limit;
    let asked: Vec<u32> = (0..size).step_by(if whole { 1 } else { spacing }).collect();
    let found = group.translate(&asked, world)?;
    let samples: Vec<_> = found.iter().step_by(if whole { spacing } else { 1 }).collect();
    Some(Members { size, signature: fingerprint((size, samples)), group: whole.then(|| found.into_iter().collect()) })
}
